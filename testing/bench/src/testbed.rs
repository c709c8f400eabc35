//! A cluster with `plumb run` on it, and the gauges that read that process.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use plumb_local::Controllers;
use plumb_testkit::manifests::object;
use plumb_testkit::{Client, OtherCluster, Scratch, block_on};
use serde_json::Value;

use crate::Setup;
use crate::platform::NAMESPACE;
use crate::table::{CPU, Cells, PEAK, SECONDS, WRITES};

/// Far beyond any scenario's need. It only keeps a broken run from hanging.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(1800);
const POLL: Duration = Duration::from_millis(100);
/// A leader never stops writing its Lease.
pub(crate) const ELECTED: &str = "--leader-election";
const RENEWAL: Duration = Duration::from_secs(3);
/// Work counts as over once so long has passed with hardly any CPU time used.
const QUIET: Duration = Duration::from_millis(500);
const HARDLY_ANY_CPU: f64 = 0.025;
/// Positions in `/proc/PID/stat`, counted from the field after the command's name.
const CPU_TICKS: std::ops::Range<usize> = 11..13;

/// A cluster with `plumb run`. It dereferences to an administrator's [`Client`].
pub(crate) struct Testbed {
    engine: Controllers,
    /// How the next process reaches the cluster.
    pub(crate) kubeconfig: Value,
    plumb: PathBuf,
    flags: Vec<String>,
    http: reqwest::Client,
    cluster: OtherCluster,
    scratch: Scratch,
}

impl Testbed {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self::with_flags(setup, &[])
    }

    pub(crate) fn with_flags(setup: &Setup, flags: &[&str]) -> Self {
        let (cluster, scratch, plumb) = (OtherCluster::start(), Scratch::default(), setup.plumb.clone());
        for namespace in [NAMESPACE, "crossplane-system"] {
            cluster.create(&object("v1", "Namespace", namespace));
        }
        let kubeconfig = serde_json::from_str(&cluster.kubeconfig()).unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let cache = format!("--xpkg-cache-dir={}", scratch.join("packages").display());
        let flags = Vec::from_iter(flags.iter().map(|flag| (*flag).to_owned()).chain([cache]));
        Self { engine: launch(&plumb, &kubeconfig, &flags, &scratch), kubeconfig, plumb, flags, http, cluster, scratch }
    }

    /// A second process, which is ready to take over if there is an election.
    pub(crate) fn standby(&self) -> Controllers {
        // The leader names the kinds to watch as it renews its Lease.
        sleep(RENEWAL);
        launch(&self.plumb, &self.kubeconfig, &self.flags, &self.scratch)
    }

    pub(crate) fn hand_over_to(&mut self, standby: Controllers) {
        block_on(std::mem::replace(&mut self.engine, standby).process.stop(TIMEOUT)).expect("plumb ends on SIGTERM");
    }

    /// Asks ever more seldom, so that asking costs little.
    pub(crate) fn wait(&self, what: &str, holds: impl Fn() -> bool) {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
            sleep(POLL.max(started.elapsed() / 20));
        }
    }

    pub(crate) fn stop(&mut self) {
        self.engine.process.kill();
    }

    /// Replaces the process, and waits until the new one has reconciled so many composites.
    pub(crate) fn restart(&mut self, composites: usize) -> Cells {
        self.stop();
        let started = Instant::now();
        self.engine = launch(&self.plumb, &self.kubeconfig, &self.flags, &self.scratch);
        let reconciles = || self.metric("controller_runtime_reconcile_total", &["\"composite/", "\"success\""]);
        self.wait("the restart has caught up", || reconciles() >= composites as f64 && self.is_idle());
        self.cost_since(started, 0.0, 0.0)
    }

    fn is_idle(&self) -> bool {
        ["workqueue_depth", "controller_runtime_active_workers"].iter().all(|gauge| self.metric(gauge, &[]) == 0.0)
    }

    /// What some work costs, with whatever trails after it.
    pub(crate) fn cost(&self, work: impl FnOnce()) -> Cells {
        let (writes, cpu, started) = (self.writes(), self.cpu_seconds(), Instant::now());
        work();
        self.cost_since(started, writes, cpu)
    }

    fn cost_since(&self, started: Instant, writes: f64, cpu: f64) -> Cells {
        let seconds = started.elapsed().as_secs_f64();
        let cpu = self.await_quiet() - cpu;
        vec![(SECONDS, seconds), (WRITES, self.writes() - writes), (CPU, cpu), (PEAK, self.peak_mib())]
    }

    /// Returns the CPU time used so far.
    pub(crate) fn await_quiet(&self) -> f64 {
        let started = Instant::now();
        loop {
            let (before, writes) = (self.cpu_seconds(), self.writes());
            sleep(QUIET);
            let after = self.cpu_seconds();
            if after - before < HARDLY_ANY_CPU && (self.writes() == writes || self.flags.iter().any(|it| it == ELECTED))
            {
                return after;
            }
            assert!(started.elapsed() < TIMEOUT, "plumb does not come to rest");
        }
    }

    /// The sum of the samples whose labels contain all of `words`.
    pub(crate) fn metric(&self, name: &str, words: &[&str]) -> f64 {
        let url = format!("{}/metrics", self.engine.metrics_url);
        let page = block_on(async { self.http.get(url).send().await?.text().await }).unwrap();
        let samples = page.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once(' '));
        let wanted = samples.filter(|(labels, _)| words.iter().all(|word| labels.contains(word)));
        wanted.fold(0.0, |sum, (_, value)| sum + value.parse::<f64>().unwrap())
    }

    /// Every request but reads, so dry runs count too.
    fn writes(&self) -> f64 {
        let requests = |words| self.metric("rest_client_requests_total", words);
        requests(&[]) - requests(&["\"GET\""])
    }

    fn cpu_seconds(&self) -> f64 {
        let stat = self.process_file("stat");
        let fields = Vec::from_iter(stat.rsplit(')').next().unwrap().split_whitespace());
        let ticks: f64 = fields[CPU_TICKS].iter().map(|field| field.parse::<f64>().unwrap()).sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    /// The most that has been resident, with the pages of the binary itself.
    pub(crate) fn peak_mib(&self) -> f64 {
        let status = self.process_file("status");
        let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        kib.expect("plumb has ended").parse::<f64>().unwrap() / 1024.0
    }

    fn process_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.engine.process.id())).unwrap()
    }
}

impl Deref for Testbed {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.cluster
    }
}

fn launch(plumb: &Path, kubeconfig: &Value, flags: &[String], scratch: &Scratch) -> Controllers {
    let kubeconfig = scratch.write("kubeconfig", kubeconfig.to_string());
    block_on(Controllers::start(plumb, &kubeconfig, scratch.join("plumb.log"), flags))
        .unwrap_or_else(|error| panic!("{error}"))
}
