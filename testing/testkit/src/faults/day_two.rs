//! Day-two schedules: what operators do to a platform that is in use, mixed with faults.
//!
//! A seed gives one *platform*, which is an API group with its definitions and packages, and the schedules that use it.
//! In each step every schedule does an *operation* to its own objects, and the platform undergoes a *change*.
//! Whatever holds data has a unique *token*, which may vanish or change only when the script has asked for that.

mod api;
mod aws;
mod backup;
mod changes;
mod clock;
mod goal;
mod manifests;
mod plan;
mod platform;
mod round;
mod schedule;
mod seed;
mod summary;
mod tokens;
mod watch;

use std::io::Write;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::Instant;

pub(super) use self::manifests::compose;
use self::plan::Plan;
pub use self::summary::DayTwoSummary;
use super::harness::Harness;

/// A choice of day-two schedules.
#[derive(Clone, Debug)]
pub struct DayTwo {
    /// Each gives one platform and its schedules.
    pub seeds: Range<u64>,
    /// How many seeds share a round, and so its restarts and its waits.
    pub side_by_side: NonZeroUsize,
}

impl Harness {
    /// Runs the seeds that the journal in the reports' folder does not yet hold for these very programs.
    pub fn day_two(&self, choice: &DayTwo) -> Result<DayTwoSummary, String> {
        let cannot_keep = |error| format!("cannot keep the journal: {error}");
        let (lines, mut journal) = self.open_journal("day-two-journal").map_err(cannot_keep)?;
        let mut summary = DayTwoSummary::from_journal(&lines, &choice.seeds);
        let due: Vec<Plan> =
            choice.seeds.clone().filter(|seed| !summary.has_seed(*seed)).map(|seed| self.plan(seed)).collect();
        let started = Instant::now();
        for plans in due.chunks(choice.side_by_side.get()) {
            let lines = summary.add(round::run(self, plans));
            journal.write_all(lines.as_bytes()).map_err(cannot_keep)?;
            eprintln!("after {} s: {}", started.elapsed().as_secs(), summary.headline());
        }
        Ok(summary)
    }

    /// Runs `day-two/SEED` again. The name of one of its schedules also runs them all, since they share a platform.
    pub fn replay_day_two(&self, name: &str) -> Result<DayTwoSummary, String> {
        let seed = name.strip_prefix("day-two/").and_then(|rest| rest.split('/').next()?.parse().ok());
        let seed = seed.ok_or_else(|| format!("no schedule is named {name:?}"))?;
        let mut summary = DayTwoSummary::default();
        summary.add(round::run(self, &[self.plan(seed)]));
        Ok(summary)
    }

    fn plan(&self, seed: u64) -> Plan {
        let mut plan = Plan::of(seed);
        if self.programs.aws.is_none() {
            plan.scripts.retain(|script| !script.root_kind.needs_aws());
        }
        plan
    }
}
