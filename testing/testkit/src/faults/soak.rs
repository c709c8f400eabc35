//! One life of the programs under round after round of churn and faults, to show what they leak.

use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::campaign::{Summary, only};
use super::engines::{Engines, Mode};
use super::harness::Harness;
use super::mix::mix;
use super::round::Recordings;
use super::schedule::{GlobalFault, Round};
use crate::block_on;

/// Rounds before the baseline is taken, in which connections open and the allocator's pools fill.
const WARM_UP: u64 = 3;
/// Longer than the engine keeps an unused watch, and than an idle connection to AWS stays open.
const DRAIN: Duration = Duration::from_secs(100);
/// An allocator does not give every freed page back.
const MEMORY_ALLOWANCE: f64 = 1.2;

/// What a soak came to.
#[derive(Debug)]
pub struct Soak {
    summary: Summary,
    lasted: Duration,
    before: Vec<Gauge>,
    after: Vec<Gauge>,
}

#[derive(Debug)]
struct Gauge {
    name: String,
    value: f64,
    /// By what factor it may grow.
    allowance: f64,
}

/// Runs the mixes from `first_seed` on for so long, without the faults that end a process.
pub fn soak(harness: &Harness, first_seed: u64, duration: Duration) -> Result<Soak, String> {
    let clean = harness.record(&harness.workloads(&[])?).map_err(|failed| failed.to_string())?;
    let mut engines = Engines::start(harness, Mode { with_aws: harness.programs.aws.is_some(), ..Mode::default() });
    let (mut summary, mut seeds) = (Summary::default(), first_seed..);
    let mut churn = |engines: &mut Engines| {
        let seed = seeds.next().unwrap();
        summary.add(harness.run_on(engines, &survivable(seed, &clean), &clean));
        eprintln!("seed {seed}: {} schedules, {} failed", summary.schedules(), summary.failures());
    };
    for _ in 0..WARM_UP {
        churn(&mut engines);
    }
    let (before, started) = (at_rest(harness, &engines), Instant::now());
    while started.elapsed() < duration {
        churn(&mut engines);
    }
    Ok(Soak { lasted: started.elapsed(), summary, before, after: at_rest(harness, &engines) })
}

/// A mix without the faults that end a process, and without stalled watches, which would stop the churn for minutes.
fn survivable(seed: u64, clean: &Recordings) -> Round {
    let mut round = only(mix(seed), clean);
    round.global_faults.retain(|(_, fault)| fault.is_survived() && !matches!(fault, GlobalFault::Stall(_)));
    for schedule in &mut round.schedules {
        schedule.faults.retain(|fault| !fault.effect.kills());
    }
    round
}

fn at_rest(harness: &Harness, engines: &Engines) -> Vec<Gauge> {
    sleep(DRAIN);
    let mut gauges =
        vec![Gauge { name: "watches".into(), value: harness.relay.watch_faults.open_watches() as f64, allowance: 1.0 }];
    for (program, replica) in ["plumb", "plumb-aws"].into_iter().zip(&engines.running) {
        let url = format!("{}/metrics", replica.metrics_url);
        let page = block_on(async { harness.http.get(url).send().await?.text().await }).unwrap();
        let wanted =
            [("plumbline_tasks", 1.0), ("process_open_fds", 1.0), ("process_resident_memory_bytes", MEMORY_ALLOWANCE)];
        for (metric, allowance) in wanted {
            let sample = page.lines().find_map(|line| line.strip_prefix(metric)?.strip_prefix(' ')?.parse().ok());
            let value = sample.unwrap_or_else(|| panic!("{program} has no metric {metric}"));
            gauges.push(Gauge { name: format!("{program} {metric}"), value, allowance });
        }
    }
    gauges
}

impl Soak {
    /// Whether every schedule passed, and everything is back at its baseline.
    pub fn has_passed(&self) -> bool {
        self.summary.failures() == 0
            && self.before.iter().zip(&self.after).all(|(before, after)| is_back(before, after))
    }
}

fn is_back(before: &Gauge, after: &Gauge) -> bool {
    after.value <= before.value * before.allowance
}

impl fmt::Display for Soak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\nBefore and after {} s of churn:", self.summary, self.lasted.as_secs())?;
        self.before.iter().zip(&self.after).try_for_each(|(before, after)| {
            let verdict = if is_back(before, after) { "" } else { "  FAILED invariant 16" };
            writeln!(f, "{:>12} {:>12}  {}{verdict}", before.value, after.value, before.name)
        })
    }
}
