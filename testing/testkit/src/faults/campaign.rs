//! Which schedules to run, and the journal that lets a long run be resumed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use super::harness::Harness;
use super::mix::mix;
use super::round::{Outcome, Recordings};
use super::schedule::{Round, Schedule};
use super::workload::Workload;

/// How many crash points share a round, and so its two starts of the engine.
const CRASHES_PER_ROUND: usize = 48;

/// A choice of schedules.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// The names of the workloads to run, or none for all.
    pub workloads: Vec<String>,
    /// Whether to crash at every write, and to restart whenever things are at rest.
    pub crashes: bool,
    /// The seeds of the rounds of mixed faults.
    pub seeds: Range<u64>,
}

/// The verdicts so far.
#[derive(Debug, Default)]
pub struct Summary(BTreeMap<String, Entry>);

#[derive(Debug)]
struct Entry {
    injected: Vec<String>,
    /// Empty if it passed.
    violations: String,
}

impl Harness {
    /// Runs what the journal in the reports' folder does not yet hold for these very programs.
    pub fn campaign(&self, campaign: &Campaign) -> Result<Summary, String> {
        let workloads = self.workloads(&campaign.workloads)?;
        let (lines, mut journal) =
            self.open_journal("journal").map_err(|error| format!("cannot keep the journal: {error}"))?;
        let mut summary = Summary(lines.lines().filter_map(Entry::parse).collect());
        let clean = match self.record(&workloads) {
            Ok(clean) => clean,
            Err(failed) => return Ok(failed),
        };
        let crashes = if campaign.crashes { crashes(&workloads, &clean, &summary) } else { Vec::new() };
        let mixes = campaign.seeds.clone().map(|seed| only(mix(seed), &clean));
        let is_due = |round: &Round| round.schedules.iter().any(|it| !summary.0.contains_key(&it.name));
        let rounds: Vec<Round> = crashes.into_iter().chain(mixes).filter(is_due).collect();
        for (index, round) in rounds.iter().enumerate() {
            let lines = summary.add(self.run(round, &clean));
            journal.write_all(lines.as_bytes()).map_err(|error| format!("cannot keep the journal: {error}"))?;
            eprintln!("round {} of {}: {}", index + 1, rounds.len(), summary.headline());
        }
        Ok(summary)
    }

    /// Runs a schedule again. One of a mix runs with its whole round, whose global faults it shared.
    pub fn replay(&self, name: &str) -> Result<Summary, String> {
        let seed = name.strip_prefix("mix/").and_then(|rest| rest.split('/').next()?.parse().ok());
        let round = seed.map(mix).or_else(|| Some(vec![Schedule::named(name)?].into()));
        let round = round.ok_or_else(|| format!("no schedule is named {name:?}"))?;
        let names: Vec<String> = round.schedules.iter().map(|it| it.workload.name.to_owned()).collect();
        Ok(match self.record(&self.workloads(if seed.is_some() { &[] } else { &names })?) {
            Ok(clean) => Summary::of(self.run(&only(round, &clean), &clean)),
            Err(failed) => failed,
        })
    }

    pub(super) fn workloads(&self, names: &[String]) -> Result<Vec<&'static Workload>, String> {
        let can_run = |workload: &&Workload| self.programs.aws.is_some() || !workload.needs_aws();
        let all: Vec<_> = Workload::all().iter().filter(can_run).collect();
        let find = |name: &String| {
            let known = || all.iter().map(|workload| workload.name).collect::<Vec<_>>().join(", ");
            Workload::named(name)
                .filter(can_run)
                .ok_or_else(|| format!("{name:?} is none of the workloads {}", known()))
        };
        if names.is_empty() { Ok(all.clone()) } else { names.iter().map(find).collect() }
    }

    /// Runs each workload without faults.
    pub(super) fn record(&self, workloads: &[&'static Workload]) -> Result<Recordings, Summary> {
        let schedules: Vec<_> = workloads.iter().map(|workload| Schedule::clean(workload)).collect();
        let outcomes = self.run(&schedules.into(), &Recordings::new());
        if outcomes.iter().any(|outcome| !outcome.violations.is_empty()) {
            return Err(Summary::of(outcomes));
        }
        Ok(workloads.iter().map(|it| it.name).zip(outcomes.into_iter().map(|it| it.recording)).collect())
    }

    /// Returns the lines that it has for these very builds, which its first line names, and the file to append to.
    pub(super) fn open_journal(&self, name: &str) -> std::io::Result<(String, File)> {
        let build = |program: &Path| fs::metadata(program).and_then(|it| Ok((it.len(), it.modified()?)));
        let programs = [&self.programs.plumb].into_iter().chain(&self.programs.previous).chain(&self.programs.aws);
        let heading = format!("{:?}\n", programs.map(|program| build(program)).collect::<Result<Vec<_>, _>>()?);
        let path = self.reports.join(name);
        let old = fs::read_to_string(&path).unwrap_or_default();
        let lines = old.strip_prefix(&heading).unwrap_or_default();
        if lines.is_empty() {
            fs::write(&path, heading)?;
        }
        Ok((lines.to_owned(), File::options().append(true).open(path)?))
    }
}

/// Kills have rounds of their own, so that a schedule with a lost reply meets no other fault.
fn crashes(workloads: &[&'static Workload], clean: &Recordings, done: &Summary) -> Vec<Round> {
    let at_writes = workloads
        .iter()
        .flat_map(|workload| clean[workload.name].points.iter().flat_map(|point| Schedule::crashes(workload, point)));
    let (kills, losses): (Vec<_>, Vec<_>) =
        at_writes.filter(|it| !done.0.contains_key(&it.name)).partition(Schedule::kills);
    let restarts: Vec<_> = workloads.iter().map(|workload| Schedule::restarts(workload)).collect();
    let batches = kills.chunks(CRASHES_PER_ROUND).chain(losses.chunks(CRASHES_PER_ROUND)).chain([&restarts[..]]);
    batches.map(|batch| batch.to_vec().into()).collect()
}

/// A round without the workloads that have no recording.
pub(super) fn only(mut round: Round, clean: &Recordings) -> Round {
    let planned = round.schedules.len();
    round.schedules.retain(|schedule| clean.contains_key(schedule.workload.name));
    for (due, _) in &mut round.global_faults {
        *due = *due * round.schedules.len() / planned;
    }
    round
}

impl Entry {
    fn parse(line: &str) -> Option<(String, Self)> {
        let [name, injected, violations] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
        Some((
            name.into(),
            Self { injected: injected.split_whitespace().map(Into::into).collect(), violations: violations.into() },
        ))
    }
}

impl Summary {
    pub(super) fn of(outcomes: Vec<Outcome>) -> Self {
        let mut summary = Self::default();
        summary.add(outcomes);
        summary
    }

    /// Adds outcomes, and returns their lines for the journal.
    pub(super) fn add(&mut self, outcomes: Vec<Outcome>) -> String {
        let line = |Outcome { name, injected, violations, .. }| {
            let violations =
                violations.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ").replace('\n', " ");
            format!("{name}\t{}\t{violations}\n", injected.join(" "))
        };
        let lines: String = outcomes.into_iter().map(line).collect();
        self.0.extend(lines.lines().filter_map(Entry::parse));
        lines
    }

    /// How many schedules met a fault. A write of the clean run that another run does not make is no crash point.
    pub fn schedules(&self) -> usize {
        self.0.values().filter(|entry| !entry.injected.is_empty()).count()
    }

    /// How many schedules broke an invariant.
    pub fn failures(&self) -> usize {
        self.0.values().filter(|entry| !entry.violations.is_empty()).count()
    }

    fn headline(&self) -> String {
        let missed = self.0.len() - self.schedules();
        format!("{} schedules met their faults, {missed} met none, {} failed", self.schedules(), self.failures())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tally = BTreeMap::<&str, usize>::new();
        for entry in self.0.values() {
            for fault in BTreeSet::from_iter(&entry.injected) {
                *tally.entry(fault).or_default() += 1;
            }
        }
        for (fault, count) in tally {
            writeln!(f, "{count:6}  {fault}")?;
        }
        for (name, entry) in self.0.iter().filter(|(_, entry)| !entry.violations.is_empty()) {
            writeln!(f, "FAILED {name}: {}", entry.violations)?;
        }
        f.write_str(&self.headline())
    }
}
