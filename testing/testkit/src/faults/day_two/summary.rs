//! The verdicts on day-two schedules, as lines of a journal and as counts.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde_json::{Value, json};

use super::seed::Seed;
use crate::faults::scenario::Scenario;
use crate::object::{items, text};

/// The verdicts so far.
#[derive(Debug, Default)]
pub struct DayTwoSummary(Vec<Verdict>);

/// How one seed went. It is one line of the journal, so an interrupted run leaves no seed half recorded.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    seed: u64,
    schedules: u64,
    /// How many objects and AWS resources had to stay.
    guarded: u64,
    /// The label of each operation and change that was carried out.
    operations: Vec<String>,
    /// Each fault that hit a request.
    faults: Vec<String>,
    /// A line for each schedule that broke an invariant.
    failures: Vec<String>,
}

impl Verdict {
    pub(super) fn of(seed: &Seed<'_>) -> Self {
        let injected =
            |scenario: &Scenario| scenario.read(|state| state.injected.iter().map(name_of).collect::<Vec<_>>());
        let plan = seed.platform.plan;
        let mut verdict = Self {
            seed: plan.seed,
            schedules: seed.schedules.len() as u64,
            guarded: 0,
            operations: seed.changes.clone(),
            faults: injected(&seed.platform.scenario),
            failures: Vec::new(),
        };
        if let Some((_, fault)) = plan.shared_fault {
            verdict.faults.push(name_of(&fault));
        }
        for schedule in &seed.schedules {
            verdict.guarded += schedule.guarded() as u64;
            verdict.operations.extend_from_slice(&schedule.done);
            verdict.faults.extend(injected(&schedule.scenario));
            if !schedule.violations.is_empty() {
                let violations: Vec<String> = schedule.violations.iter().map(ToString::to_string).collect();
                let script = schedule.script;
                verdict.failures.push(format!("{} ({:?}): {}", script.name, script.root_kind, violations.join(" | ")));
            }
        }
        verdict
    }

    fn line(&self) -> String {
        let Self { seed, schedules, guarded, operations, faults, failures } = self;
        let line = json!({
            "seed": seed, "schedules": schedules, "guarded": guarded,
            "operations": operations, "faults": faults, "failures": failures,
        });
        format!("{line}\n")
    }

    fn parse(line: &str) -> Option<Self> {
        let line: Value = serde_json::from_str(line).ok()?;
        let texts = |field: &str| items(&line[field]).iter().map(|item| text(item).to_owned()).collect();
        Some(Self {
            seed: line["seed"].as_u64()?,
            schedules: line["schedules"].as_u64()?,
            guarded: line["guarded"].as_u64()?,
            operations: texts("operations"),
            faults: texts("faults"),
            failures: texts("failures"),
        })
    }
}

/// A fault's name without its details.
fn name_of(fault: &impl fmt::Debug) -> String {
    format!("{fault:?}").split('(').next().unwrap_or_default().to_owned()
}

impl DayTwoSummary {
    pub(super) fn from_journal(lines: &str, seeds: &Range<u64>) -> Self {
        Self(lines.lines().filter_map(Verdict::parse).filter(|verdict| seeds.contains(&verdict.seed)).collect())
    }

    pub(super) fn has_seed(&self, seed: u64) -> bool {
        self.0.iter().any(|verdict| verdict.seed == seed)
    }

    /// Adds verdicts, and returns their lines for the journal.
    pub(super) fn add(&mut self, verdicts: Vec<Verdict>) -> String {
        let lines = verdicts.iter().map(Verdict::line).collect();
        self.0.extend(verdicts);
        lines
    }

    /// How many schedules have run.
    pub fn schedules(&self) -> u64 {
        self.0.iter().map(|verdict| verdict.schedules).sum()
    }

    /// How many schedules broke an invariant.
    pub fn failures(&self) -> usize {
        self.0.iter().map(|verdict| verdict.failures.len()).sum()
    }

    /// The headline, and then a line for each schedule that has failed.
    pub fn brief(&self) -> String {
        let mut brief = self.headline();
        for failure in self.0.iter().flat_map(|verdict| &verdict.failures) {
            brief.push_str(&format!("\n{failure}"));
        }
        brief
    }

    pub(super) fn headline(&self) -> String {
        let guarded: u64 = self.0.iter().map(|verdict| verdict.guarded).sum();
        let (schedules, failures) = (self.schedules(), self.failures());
        format!("{schedules} day-two schedules guarded {guarded} objects and AWS resources, and {failures} failed")
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>, title: &str, of: fn(&Verdict) -> &[String]) -> fmt::Result {
        let mut counts = BTreeMap::<&str, usize>::new();
        for label in self.0.iter().flat_map(of) {
            *counts.entry(label).or_default() += 1;
        }
        writeln!(f, "{title}: {}", counts.values().sum::<usize>())?;
        counts.iter().try_for_each(|(label, count)| writeln!(f, "{count:6}  {label}"))
    }
}

impl fmt::Display for DayTwoSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_counts(f, "Operations", |verdict| &verdict.operations)?;
        self.write_counts(f, "Faults", |verdict| &verdict.faults)?;
        for failure in self.0.iter().flat_map(|verdict| &verdict.failures) {
            writeln!(f, "FAILED {failure}")?;
        }
        f.write_str(&self.headline())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_resumes_with_the_whole_verdicts_on_its_own_seeds() {
        let verdict = |seed| Verdict {
            seed,
            schedules: 20,
            guarded: 70,
            operations: vec!["replace".into()],
            faults: vec!["Delay".into()],
            failures: vec!["two\nlines".into()],
        };
        let journal = DayTwoSummary::default().add(vec![verdict(1), verdict(9), verdict(2)]);
        let resumed = DayTwoSummary::from_journal(&journal[..journal.len() - 5], &(0..5));
        assert_eq!(resumed.0, [verdict(1)]);
        assert!(resumed.has_seed(1) && !resumed.has_seed(2));
    }
}
