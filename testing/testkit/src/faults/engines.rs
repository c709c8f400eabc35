//! The programs under test, as processes that can be killed, frozen and replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use plumb_local::Controllers;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::constants::SHORT_DEADLINE;
use super::harness::Harness;
use super::invariants::{Violation, contains_secret};
use super::neighbours::Neighbour;
use super::schedule::{FaultEffect, GlobalFault, Round};
use crate::wait::TIMEOUT;
use crate::{aws, block_on};

const SYSTEM: &str = "crossplane-system";
/// With no periodic reconcile, a missed wake-up shows.
const NEVER: &str = "8760h";

/// How a round needs the programs to be run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mode {
    pub(super) with_aws: bool,
    pub(super) elects: bool,
    /// Whether some fault of the round is reason enough to lose a lease.
    pub(super) may_lose_lease: bool,
    /// Whether a function's call soon times out.
    pub(super) has_short_function_timeout: bool,
    pub(super) runs_previous_release: bool,
}

impl Mode {
    pub(super) fn of(round: &Round) -> Self {
        let has = |wanted| round.global_faults.iter().any(|(_, fault)| *fault == wanted);
        let changes_leader = has(GlobalFault::Freeze) || has(GlobalFault::Upgrade);
        let mut faults = round.schedules.iter().flat_map(|schedule| &schedule.faults);
        Self {
            with_aws: round.schedules.iter().any(|schedule| schedule.workload.needs_aws()),
            elects: changes_leader || round.neighbours == Some(Neighbour::SlowWebhook),
            may_lose_lease: changes_leader || has(GlobalFault::RestartApiServer),
            // Noisy neighbours that time out would make room for others whatever the engine does.
            has_short_function_timeout: round.neighbours.is_none()
                && faults.any(|fault| fault.effect == FaultEffect::Hang),
            runs_previous_release: has(GlobalFault::Upgrade),
        }
    }
}

/// One replica of each program.
pub(super) struct Engines {
    pub(super) mode: Mode,
    /// `plumb run`, and then any `plumb-aws`.
    pub(super) running: Vec<Controllers>,
    logs: Vec<PathBuf>,
    deaths: Vec<Violation>,
}

impl Engines {
    pub(super) fn start(harness: &Harness, mode: Mode) -> Self {
        let mut engines = Self { mode, running: Vec::new(), logs: Vec::new(), deaths: Vec::new() };
        engines.restart(harness, || {});
        engines
    }

    /// Kills the replicas, runs `meanwhile`, and starts others.
    pub(super) fn restart(&mut self, harness: &Harness, meanwhile: impl FnOnce()) {
        self.running.clear();
        *harness.relay.killed_at.lock() = Some(Instant::now());
        // Waiting for the leases to expire is left to the global faults that test elections.
        if self.mode.elects {
            let _ = block_on(harness.relay.admin.delete(&leases(), "Background"));
        }
        meanwhile();
        self.running = self.launch(harness);
        harness.new_process();
    }

    /// Starts replicas beside any that run.
    pub(super) fn launch(&mut self, harness: &Harness) -> Vec<Controllers> {
        *harness.relay.process.lock() = None;
        let (kubeconfig, programs) = (harness.engine_kubeconfig(), &harness.programs);
        let plumb = programs.previous.as_ref().filter(|_| self.mode.runs_previous_release).unwrap_or(&programs.plumb);
        let (flags, log) = (self.plumb_flags(harness), self.new_log(harness, "plumb"));
        let aws = programs.aws.as_ref().filter(|_| self.mode.with_aws);
        let aws = aws.map(|program| (self.aws_command(program, harness), self.new_log(harness, "plumb-aws")));
        let start_aws = async {
            let (command, log) = aws?;
            Some(Controllers::start_aws(command, &kubeconfig, log).await)
        };
        let (plumb, aws) =
            block_on(async { tokio::join!(Controllers::start(plumb, &kubeconfig, log, &flags), start_aws) });
        [plumb].into_iter().chain(aws).map(|started| started.unwrap_or_else(|error| panic!("{error}"))).collect()
    }

    fn new_log(&mut self, harness: &Harness, program: &str) -> PathBuf {
        self.logs.push(harness.scratch.join(format!("{program}-{}.log", self.logs.len())));
        self.logs.last().unwrap().clone()
    }

    fn plumb_flags(&self, harness: &Harness) -> Vec<String> {
        let mut flags = vec![
            "--debug".to_owned(),
            // The cluster has no nodes, so the harness stands in for what runs Providers and Functions.
            "--package-runtime=External".to_owned(),
            format!("--sync-interval={NEVER}"),
            format!("--poll={NEVER}"),
            format!("--xpkg-cache-dir={}", harness.scratch.join("packages").display()),
            format!("--leader-election={}", self.mode.elects),
            format!("--tls-client-certs-dir={}", harness.function_credentials.folder().display()),
        ];
        if self.mode.has_short_function_timeout {
            flags.push(format!("--function-timeout={}s", SHORT_DEADLINE.as_secs()));
        }
        flags
    }

    /// `plumb-aws` reconciles periodically only after ten hours, so it needs no flag against that.
    fn aws_command(&self, program: &Path, harness: &Harness) -> Command {
        let mut command = Command::new(program);
        aws::isolate(&mut command).args(aws::flags(harness.aws_url())).args([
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
        let death = death.to_string();
        if !self.mode.elects || !death.contains("lease") {
            self.deaths.push(Violation::new(0, death));
        } else if !self.mode.may_lose_lease {
            self.deaths.push(Violation::new(17, death));
        }
        true
    }

    /// Returns once each program has answered a request, which takes long on a machine that starves them.
    pub(super) fn await_answers(&self, http: &reqwest::Client) {
        for replica in &self.running {
            let _ =
                block_on(async { http.get(format!("{}/healthz", replica.probes_url)).timeout(TIMEOUT).send().await });
        }
    }

    /// Hands over all that was logged since the last time, with what is wrong in it.
    pub(super) fn collect_logs(&mut self) -> (String, Vec<Violation>) {
        let read = |log: &PathBuf| format!("==> {}\n{}", log.display(), fs::read_to_string(log).unwrap_or_default());
        let all: String = self.logs.iter().map(read).collect();
        let mut violations = std::mem::take(&mut self.deaths);
        if let Some(line) = all.lines().find(|line| line.contains("panicked at")) {
            violations.push(Violation::new(0, line));
        }
        if contains_secret(&all) {
            violations.push(Violation::new(11, "the log holds a Secret's value"));
        }
        (all, violations)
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
pub(super) fn leaders(harness: &Harness) -> Vec<Value> {
    let all = block_on(harness.relay.admin.read(&leases())).unwrap_or_default();
    crate::object::items(&all["items"]).iter().map(|lease| lease["spec"]["holderIdentity"].clone()).collect()
}

fn leases() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases")
}
