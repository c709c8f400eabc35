//! Requests to stop.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

/// Resolves at SIGINT or SIGTERM. From the call on, neither kills the process.
pub(crate) fn stop_requested() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
