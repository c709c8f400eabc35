//! The programs under test, as processes that can be killed, frozen and replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use plumb_local::Controllers;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::function::SHORT_DEADLINE;
use super::invariants::{Breach, tells_a_secret};
use super::lab::Lab;
use super::schedule::{Harm, Round};
use super::weather::Weather;
use crate::wait::PATIENCE;
use crate::{aws, block_on};

const SYSTEM: &str = "crossplane-system";
/// With no periodic pass, a missed wake-up shows.
const NEVER: &str = "8760h";

/// What is to be tested.
#[derive(Clone, Debug)]
pub struct Programs {
    /// `plumb`.
    pub plumb: PathBuf,
    /// An older `plumb`, which rounds with an upgrade start on. Without one, they upgrade to the same.
    pub previous: Option<PathBuf>,
    /// `plumb-aws`. Without it, its workloads are left out.
    pub aws: Option<PathBuf>,
}

/// How a round needs the programs to be run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mode {
    pub(super) with_aws: bool,
    pub(super) elects: bool,
    /// Whether a function's call soon times out.
    pub(super) is_impatient: bool,
    pub(super) is_outdated: bool,
}

impl Mode {
    pub(super) fn of(round: &Round) -> Self {
        let has = |wanted| round.weather.iter().any(|(_, weather)| *weather == wanted);
        let mut faults = round.schedules.iter().flat_map(|schedule| &schedule.faults);
        Self {
            with_aws: round.schedules.iter().any(|schedule| schedule.workload.needs_aws()),
            elects: has(Weather::Freeze) || has(Weather::Upgrade),
            // Hogs that time out would make room for others whatever the engine does.
            is_impatient: !round.has_hogs && faults.any(|fault| fault.harm == Harm::Hang),
            is_outdated: has(Weather::Upgrade),
        }
    }
}

/// One replica of each program.
pub(super) struct Engines {
    pub(super) mode: Mode,
    /// `plumb run`, and then any `plumb-aws`.
    pub(super) running: Vec<Controllers>,
    logs: Vec<PathBuf>,
    deaths: Vec<String>,
}

impl Engines {
    pub(super) fn start(lab: &Lab, mode: Mode) -> Self {
        let mut engines = Self { mode, running: Vec::new(), logs: Vec::new(), deaths: Vec::new() };
        engines.restart(lab, || {});
        engines
    }

    /// Kills the replicas, runs `meanwhile`, and starts others.
    pub(super) fn restart(&mut self, lab: &Lab, meanwhile: impl FnOnce()) {
        self.running.clear();
        *lab.relay.killed_at.lock() = Some(Instant::now());
        // Waiting for the leases to expire is left to the weather that is about that.
        if self.mode.elects {
            let _ = block_on(lab.relay.admin.delete(&leases(), "Background"));
        }
        meanwhile();
        self.running = self.launch(lab);
        lab.new_process();
    }

    /// Starts replicas beside any that run.
    pub(super) fn launch(&mut self, lab: &Lab) -> Vec<Controllers> {
        *lab.relay.process.lock() = None;
        let (kubeconfig, programs) = (lab.engine_kubeconfig(), &lab.programs);
        let plumb = programs.previous.as_ref().filter(|_| self.mode.is_outdated).unwrap_or(&programs.plumb);
        let (flags, log) = (self.plumb_flags(lab), self.new_log(lab, "plumb"));
        let aws = programs.aws.as_ref().filter(|_| self.mode.with_aws);
        let aws = aws.map(|program| (self.aws_command(program, lab), self.new_log(lab, "plumb-aws")));
        let (plumb, aws) = block_on(async {
            let aws =
                async { Some(aws.map(|(command, log)| Controllers::start_aws(command, &kubeconfig, log))?.await) };
            tokio::join!(Controllers::start(plumb, &kubeconfig, log, &flags), aws)
        });
        [plumb].into_iter().chain(aws).map(|started| started.unwrap_or_else(|error| panic!("{error}"))).collect()
    }

    fn new_log(&mut self, lab: &Lab, program: &str) -> PathBuf {
        self.logs.push(lab.scratch.join(format!("{program}-{}.log", self.logs.len())));
        self.logs.last().unwrap().clone()
    }

    fn plumb_flags(&self, lab: &Lab) -> Vec<String> {
        let deadline = self.mode.is_impatient.then(|| format!("--function-timeout={}s", SHORT_DEADLINE.as_secs()));
        let usual = [
            "--debug".to_owned(),
            // The cluster has no nodes, so the harness stands in for what runs Providers and Functions.
            "--package-runtime=External".to_owned(),
            format!("--sync-interval={NEVER}"),
            format!("--poll={NEVER}"),
            format!("--xpkg-cache-dir={}", lab.scratch.join("packages").display()),
            format!("--leader-election={}", self.mode.elects),
            format!("--tls-client-certs-dir={}", lab.function_credentials.folder().display()),
        ];
        usual.into_iter().chain(deadline).collect()
    }

    /// Its periodic pass comes after ten hours.
    fn aws_command(&self, program: &Path, lab: &Lab) -> Command {
        let mut command = Command::new(program);
        aws::isolate(&mut command).args(aws::flags(lab.aws_url())).args([
            "--log-level=debug".to_owned(),
            "--reconcile-resources=Queue,Topic,Role,Table".to_owned(),
            format!("--enable-leader-election={}", self.mode.elects),
            format!("--leader-election-namespace={SYSTEM}"),
        ]);
        command
    }

    /// Whether a program has ended. Only one that has lost its lease has reason to.
    pub(super) fn has_ended(&mut self) -> bool {
        let Some(death) = self.running.iter_mut().find_map(|it| it.process.check().err()) else { return false };
        self.deaths.extend(Some(death.to_string()).filter(|death| !self.mode.elects || !death.contains("lease")));
        true
    }

    /// Returns once each program has answered a request, which takes long on a machine that starves them.
    pub(super) fn await_answers(&self, http: &reqwest::Client) {
        for replica in &self.running {
            let _ =
                block_on(async { http.get(format!("{}/healthz", replica.probes_url)).timeout(PATIENCE).send().await });
        }
    }

    /// Hands over all that was logged since the last time, with what is wrong in it.
    pub(super) fn testify(&mut self) -> (String, Vec<Breach>) {
        let read = |log: &PathBuf| format!("==> {}\n{}", log.display(), fs::read_to_string(log).unwrap_or_default());
        let all: String = self.logs.iter().map(read).collect();
        let mut breaches: Vec<Breach> = self.deaths.drain(..).map(|death| Breach::new(0, death)).collect();
        breaches.extend(all.lines().find(|line| line.contains("panicked at")).map(|line| Breach::new(0, line)));
        breaches.extend(tells_a_secret(&all).then(|| Breach::new(11, "the log holds a Secret's value")));
        (all, breaches)
    }
}

pub(super) fn signal(replicas: &[Controllers], signal: Signal) {
    for replica in replicas {
        let _ = kill_process(Pid::from_raw(replica.process.id().cast_signed()).unwrap(), signal);
    }
}

/// Asks replicas to stop, and kills those that do not.
pub(super) fn retire(replicas: Vec<Controllers>) {
    for mut replica in replicas {
        block_on(replica.process.stop(Duration::from_secs(30)));
    }
}

/// Who holds each lease.
pub(super) fn leaders(lab: &Lab) -> Vec<Value> {
    let all = block_on(lab.relay.admin.read(&leases())).unwrap_or_default();
    crate::object::items(&all["items"]).iter().map(|lease| lease["spec"]["holderIdentity"].clone()).collect()
}

fn leases() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases")
}
