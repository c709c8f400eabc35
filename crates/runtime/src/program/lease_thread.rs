//! The thread that renews the Lease and answers probes. No reconcile, watch or webhook call ever runs on it.

use std::future::pending;
use std::thread;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Handle};

/// Starts it, for the rest of the process's life, and returns its runtime.
pub(super) fn start() -> Result<Handle> {
    let started = Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let handle = runtime.handle().clone();
        thread::Builder::new().name("lease".into()).spawn(move || runtime.block_on(pending::<()>()))?;
        Ok(handle)
    });
    started.context("cannot start the thread for the Lease and the probes")
}
