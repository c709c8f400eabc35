//! The life of one Deployment's pod: started, watched over, restarted and stopped.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use plumb_object::ObjectExt;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::api::core;
use crate::host::{UNPACKED, UnpackedImage};
use crate::program::{ImagePull, Launch, Program};
use crate::shared::Shared;
use crate::sources::Sources;
use crate::status::State;
use crate::volumes::{self, ApiAccess, Mount};
use crate::workload::Workload;
use crate::{container, files};

const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// How often volumes and routes are brought up to date.
const REFRESH: Duration = Duration::from_secs(2);
/// A provider need not listen on any port, so it counts as serving once it has stayed up this long.
const MIN_READY: Duration = Duration::from_secs(3);
const MIN_BACKOFF: Duration = Duration::from_secs(1);
/// The cap on the backoff. After a program has run for this long, its backoff is reset.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct Pod {
    node: Arc<Shared>,
    workload: Workload,
    running: Option<Running>,
    /// The UID of the ServiceAccount whose token it has.
    account_uid: Option<String>,
    /// The status as last written.
    status: Value,
    /// What the user was last told.
    last_logged: Option<State>,
}

struct Running {
    program: Program,
    since: Instant,
    address: Option<SocketAddr>,
}

impl Pod {
    pub(crate) fn new(node: Arc<Shared>, workload: Workload) -> Self {
        let status = workload.deployment["status"].clone();
        Self { node, workload, running: None, account_uid: None, status, last_logged: None }
    }

    /// Follows each new generation of its Deployment, and ends when there will be no more.
    pub(crate) async fn run(mut self, mut desired: watch::Receiver<Workload>) {
        loop {
            let changed = tokio::select! {
                        changed = desired.changed() => changed,
                        never = self.keep_running() => match never {},
            };
            if changed.is_err() {
                break;
            }
            let next = desired.borrow_and_update().clone();
            if next.template() != self.workload.template() || next.is_scaled_to_zero() {
                self.stop("it is being replaced").await;
            }
            self.workload = next;
        }
        self.stop("it has been stopped").await;
    }

    pub(crate) async fn report(&mut self, state: State) {
        if matches!(state, State::Serving(_) | State::Failing(_)) && self.last_logged.as_ref() != Some(&state) {
            (self.node.settings.log)(format!("{}: {}", self.workload.title(), state.message()));
            self.last_logged = Some(state.clone());
        }
        let status = state.status(&self.workload, &self.status, Timestamp::now());
        // Every state is reported over and over, which is the retry.
        if status != self.status && self.node.api.set_status(&self.workload.deployment, &status).await.is_ok() {
            self.status = status;
        }
    }

    /// Runs the program, and restarts it with backoff. Safe to cancel: the program stays.
    async fn keep_running(&mut self) -> Infallible {
        while self.workload.is_scaled_to_zero() {
            self.report(State::Idle).await;
            sleep(REFRESH).await;
        }
        if self.running.is_none() {
            self.report(State::Absent("it is being started")).await;
        }
        let mut backoff = MIN_BACKOFF;
        loop {
            let Err(failure) = self.run_until_failure().await;
            self.node.routes.deregister(&self.workload);
            if self.running.take().is_some_and(|ended| ended.since.elapsed() > MAX_BACKOFF) {
                backoff = MIN_BACKOFF;
            }
            let until = Instant::now() + backoff;
            while Instant::now() < until {
                self.report(State::Failing(format!("{failure:#}"))).await;
                sleep(MIN_BACKOFF).await;
            }
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    async fn run_until_failure(&mut self) -> Result<Infallible> {
        if self.running.is_none() {
            self.running = Some(Running { program: self.start().await?, since: Instant::now(), address: None });
        }
        let mut refreshed = Instant::now();
        loop {
            let is_due = refreshed.elapsed() > REFRESH;
            if is_due {
                // A program goes on with what it has, as it would under a kubelet.
                drop(self.write_volumes().await);
                refreshed = Instant::now();
            }
            let state = self.probe(is_due).await?;
            self.report(state).await;
            sleep(PROBE_INTERVAL).await;
        }
    }

    async fn start(&mut self) -> Result<Program> {
        self.workload.check()?;
        let node = self.node.clone();
        let folder = self.folder();
        let log = node.layout.log(self.workload.name());
        let engine = match node.settings.engine.find().await {
            Err(why) if !node.settings.allow_host_processes => bail!(
                "it cannot run without a container engine ({why}). Start Docker or Podman or, if you trust the \
                 package with all that you can do on this machine, pass --allow-host-processes to `plumb up`"
            ),
            engine => engine.ok(),
        };
        files::create(log.parent().unwrap_or(&log), files::READABLE)?;
        let (sources, mounts) = self.write_volumes().await?;
        let pull = ImagePull::of(&self.workload, &node.api).await?;
        let launch = || Launch::new(&self.workload, &sources, mounts, folder.clone(), log);
        match engine {
            Some(engine) => {
                container::obtain(&engine, &pull, &folder).await?;
                container::start(&engine, &pull, &launch()?, node.api_port)
            }
            None => UnpackedImage::obtain(&node.images, &pull, self.workload.uid(), &folder).await?.start(&launch()?),
        }
    }

    /// How the program is doing, unless it has ended. It is serving only once its Services are routed to it.
    async fn probe(&mut self, is_due: bool) -> Result<State> {
        let Self { node, workload, running, .. } = self;
        let Running { program, since, address } = running.as_mut().context("it is not running")?;
        let log = program.process.log().display().to_string();
        if let Some(status) = program.process.exit_status() {
            // What a program prints may hold secrets, so it stays out of conditions.
            let is_port_taken = program.process.tail().contains("address already in use");
            let hint = if is_port_taken { ", since a port that it insists on is in use on this machine" } else { "" };
            bail!("its program ended ({status}){hint}, and is restarted after a growing delay. Its log is {log}");
        }
        let has_stayed_up = since.elapsed() > MIN_READY;
        if (is_due || address.is_none() && !has_stayed_up)
            && let Some(found) = program.port.address(*address).await
            && let Ok(services) = node.api.services(workload.namespace()).await
        {
            node.routes.register(workload, &services, found)?;
            *address = Some(found);
        }
        if address.is_some() || has_stayed_up && !workload.is_function {
            Ok(State::Serving(format!("it runs {}. Its log is {log}", program.description)))
        } else {
            Ok(State::Starting(format!(
                "it has started {}, and does not serve yet. Its log is {log}",
                program.description
            )))
        }
    }

    async fn write_volumes(&mut self) -> Result<(Sources, Vec<Mount>)> {
        let Shared { api, url, authority, .. } = &*self.node;
        let folder = self.folder().join("volumes");
        let namespace = self.workload.namespace();
        let name = self.workload.service_account();
        let account = api.get(&core("ServiceAccount", namespace, name)).await?;
        let account = account.with_context(|| format!("it needs the ServiceAccount {name}, which does not exist"))?;
        if self.account_uid.as_deref() != Some(account.uid()) {
            ApiAccess { url, authority, namespace, token: &api.token(namespace, name).await? }.write(&folder)?;
            self.account_uid = Some(account.uid().to_owned());
        }
        let sources = Sources::read(api, &self.workload).await?;
        let mounts = volumes::write(&self.workload, &sources, &folder)?;
        Ok((sources, mounts))
    }

    /// Stops the program, and removes the pod's files except its unpacked image.
    async fn stop(&mut self, why: &'static str) {
        self.report(State::Absent(why)).await;
        self.node.routes.deregister(&self.workload);
        if let Some(mut running) = self.running.take() {
            running.program.process.stop(GRACE_PERIOD).await;
        }
        files::clear(&self.folder(), |name| name.starts_with(UNPACKED));
        self.account_uid = None;
        self.last_logged = None;
    }

    fn folder(&self) -> PathBuf {
        self.node.layout.pods().join(self.workload.uid())
    }
}
