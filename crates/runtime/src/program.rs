//! What every program that runs controllers does around them: flags, logs, ports, signals and leadership.

mod incumbent;
mod leader_elector;
mod lease_thread;
mod listen;

use std::pin::Pin;

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::incumbent::Incumbent;
use self::incumbent::Lookout;
pub use self::leader_elector::Election;
use self::leader_elector::LeaderElector;
pub use self::listen::listen;
pub use crate::executor::block_on;
use crate::server::Probes;
pub use crate::telemetry::{start_logging, start_logging_and_tracing};
use crate::{Runtime, telemetry};

/// A program that has begun to answer probes and to listen for signals.
pub struct Program {
    lease_thread: Handle,
    probes: Probes,
    stop: Pin<Box<dyn Future<Output = ()> + Send>>,
    incumbent: Option<Incumbent>,
}

impl Program {
    /// From here on, SIGINT and SIGTERM ask for an orderly end.
    pub fn new(probes: TcpListener) -> Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
        let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
        let stop = async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let lease_thread = lease_thread::start()?;
        let probes = Probes::serve(probes, &lease_thread).context("cannot serve the probes")?;
        Ok(Self { lease_thread, probes, stop: Box::pin(stop), incumbent: None })
    }

    /// Makes it stand by, with or without an election, for as long as another program runs or is meant to.
    #[must_use]
    pub fn succeeding(self, incumbent: Incumbent) -> Self {
        Self { incumbent: Some(incumbent), ..self }
    }

    /// Awaits `start`, keeps what it returns until asked to stop, and then awaits `shut_down`.
    ///
    /// Given an election, it does so only as the leader, and fails if it loses its Lease. A replica that stands by
    /// counts as ready, or a rolling update could never replace the leader.
    pub async fn run<T>(
        mut self,
        runtime: &Runtime,
        election: Option<impl Into<Election>>,
        start: impl Future<Output = Result<T>>,
        shut_down: impl Future<Output = ()>,
    ) -> Result<()> {
        let lookout = self.incumbent.take().map(|incumbent| Lookout::new(runtime, incumbent));
        let outcome = match election {
            Some(election) => {
                self.work_if_elected(LeaderElector::new(runtime, election.into(), lookout), start, shut_down).await
            }
            None => {
                let probes = self.probes.clone();
                let start = async {
                    if let Some(mut lookout) = lookout {
                        lookout.stand_by(|| probes.set_ready(true)).await?;
                    }
                    start.await
                };
                self.work(start, shut_down).await
            }
        };
        telemetry::flush().await;
        outcome
    }

    async fn work_if_elected<T>(
        &mut self,
        mut elector: LeaderElector,
        start: impl Future<Output = Result<T>>,
        shut_down: impl Future<Output = ()>,
    ) -> Result<()> {
        let own_connections = {
            let _entered = self.lease_thread.enter();
            elector.cluster().with_own_connections()?
        };
        let leads = tokio::select! {
            () = elector.stand_by(|| self.probes.set_ready(true)) => true,
            () = &mut self.stop => false,
        };
        if !leads {
            elector.release().await;
            return Ok(());
        }
        let lease = elector.lease().clone();
        let resign = CancellationToken::new();
        let mut term = self.lease_thread.spawn(elector.hold(own_connections, resign.clone()));
        let outcome = tokio::select! {
            outcome = self.work(start, shut_down) => outcome,
            _ = &mut term => bail!("lost the lease {lease}, and stopped at once"),
        };
        resign.cancel();
        term.await.context("cannot release the lease")?;
        outcome
    }

    async fn work<T>(
        &mut self,
        start: impl Future<Output = Result<T>>,
        shut_down: impl Future<Output = ()>,
    ) -> Result<()> {
        let _running = tokio::select! {
            started = start => started?,
            () = &mut self.stop => return Ok(()),
        };
        self.probes.set_ready(true);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");

        (&mut self.stop).await;
        self.probes.set_ready(false);
        shut_down.await;
        tracing::info!("stopped");
        Ok(())
    }
}

/// For clap's `mut_args`. Go's switches are written `--flag`, `--flag=true` or `--flag=false`.
pub fn switch_takes_a_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    optional_boolean(arg)
}

/// Lets a switch be written `--flag`, `--flag=true` or `--flag=false`, and gives it no default.
pub fn optional_boolean(arg: Arg) -> Arg {
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true");
    arg.value_parser(BoolishValueParser::new()).value_name("BOOL").hide_possible_values(true)
}
