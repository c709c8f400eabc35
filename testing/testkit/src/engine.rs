//! The program under test: a real `plumb run`.

mod replica;

use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use parking_lot::Mutex;
use plumb_local::Controllers;

pub use self::replica::Replica;
use crate::block_on;
use crate::wait::TIMEOUT;

/// A `plumb run` process.
#[derive(Debug)]
pub struct Engine {
    launch: Launch,
    running: Mutex<Controllers>,
    http: reqwest::Client,
}

/// How to start it.
#[derive(Debug)]
pub(crate) struct Launch {
    /// Whether `plumb` is `plumb-aws`.
    pub(crate) is_aws: bool,
    pub(crate) plumb: PathBuf,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) log: PathBuf,
    pub(crate) flags: Vec<String>,
}

impl Launch {
    fn start(&self) -> Controllers {
        let started = if self.is_aws {
            let mut command = Command::new(&self.plumb);
            crate::aws::isolate(&mut command).args(&self.flags);
            block_on(Controllers::start_aws(command, &self.kubeconfig, self.log.clone()))
        } else {
            block_on(Controllers::start(&self.plumb, &self.kubeconfig, self.log.clone(), &self.flags))
        };
        started.unwrap_or_else(|error| panic!("{error}"))
    }
}

impl Engine {
    pub(crate) fn start(launch: Launch) -> Self {
        let running = Mutex::new(launch.start());
        Self { launch, running, http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    /// Kills it, runs `meanwhile`, and starts it again. Only for a private world.
    pub fn restart_after(&self, meanwhile: impl FnOnce()) {
        self.kill();
        meanwhile();
        *self.running.lock() = self.launch.start();
    }

    pub(crate) fn is_aws(&self) -> bool {
        self.launch.is_aws
    }

    pub(crate) fn kill(&self) {
        self.running.lock().process.kill();
    }

    /// Sends SIGTERM, and returns how it ended. Only for a private world.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        block_on(self.running.lock().process.stop(TIMEOUT)).expect("the engine ends after SIGTERM")
    }

    /// The HTTP status of a probe, such as `/healthz`.
    pub fn probe(&self, path: &str) -> u16 {
        let url = format!("{}{path}", self.running.lock().probes_url);
        block_on(async { self.http.get(url).send().await }).unwrap().status().as_u16()
    }

    /// All that `/metrics` serves.
    pub fn metrics_page(&self) -> String {
        let url = format!("{}/metrics", self.running.lock().metrics_url);
        block_on(async { self.http.get(url).send().await?.text().await }).unwrap()
    }

    /// The sum of the samples of a metric whose labels contain all of `labels`, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.metrics_page();
        let samples = page.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let is_wanted = |set: &str| (set.is_empty() || set.starts_with('{')) && labels.iter().all(|l| set.contains(l));
        samples.filter(|(set, _)| is_wanted(set)).map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// Its log since the last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.launch.log).unwrap()).into_owned()
    }

    /// What is wrong with it, if it has failed or any of its tasks has panicked.
    pub(crate) fn trouble(&self) -> Option<String> {
        let process = &mut self.running.lock().process;
        if process.exit_status().is_some_and(|status| !status.success()) {
            return process.check().err().map(|error| error.to_string());
        }
        let log = self.log();
        Some(log[log.find("panicked at")?..].lines().take(3).collect::<Vec<_>>().join("\n"))
    }
}
