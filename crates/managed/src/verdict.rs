//! Turns the end of a pass into a report. Nothing here does I/O.

use plumb_status::readiness::Readiness;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, Report, Truth, reasons};

use crate::decision::Standing;
use crate::observation::name_fields;
use crate::{Failure, Observation, Phase, Stage};

/// What a pass knows of the thing.
#[derive(Debug, Default)]
pub(crate) enum Sight {
    #[default]
    Unseen,
    Absent,
    Present(Observation),
}

/// What a report is made from.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// What to call the thing.
    pub(crate) name: String,
    pub(crate) sight: Sight,
    pub(crate) was_ready: bool,
    /// Whether this pass has tried to change it.
    pub(crate) was_updated: bool,
    pub(crate) deleting: bool,
    /// The deletion that waits for a person's decision, if any.
    pub(crate) held: Option<String>,
}

impl Evidence {
    pub(crate) fn found(&self) -> Option<&Observation> {
        match &self.sight {
            Sight::Present(found) => Some(found),
            Sight::Unseen | Sight::Absent => None,
        }
    }

    /// The standings that are failures.
    pub(crate) fn objection(&self, standing: Standing) -> Option<Failure> {
        let name = &self.name;
        match standing {
            Standing::Missing => {
                let message = format!("{name} does not exist, and the policy does not allow creating it");
                Some(Failure::retryable(message).at(Stage::Observe))
            }
            Standing::Unchangeable => {
                let fields = name_fields(self.found()?.differences.iter().filter(|difference| difference.create_only));
                let message = format!("{name} differs in {fields}, which can be set only at creation");
                Some(Failure::terminal("CreateOnlyField", message).at(Stage::Update))
            }
            _ => None,
        }
    }

    /// The report of a pass that did all it could.
    pub(crate) fn rested(self, standing: Standing) -> Report {
        let name = &self.name;
        let mut report = match (standing, self.found()) {
            (Standing::Paused, _) => {
                Report::paused("Reconciliation (including deletion) is paused, as spec.managementPolicies is empty")
            }
            (Standing::AwaitingOtherFinalizers, _) => Report::deleting("waiting for other finalizers to go first"),
            _ if self.deleting => Report::deleting(&format!("waiting for {name} to be deleted")),
            (_, None) => Report::waiting(&format!("waiting for {name} to appear")),
            (Standing::AwaitingChange, Some(found)) => self.changing(found),
            (Standing::Tolerated, Some(found)) => self.tolerated(found),
            (_, Some(found)) => self.judged(&found.readiness),
        };
        if let Some(message) = &self.held
            && !matches!(report.activity, Activity::Stalled { .. })
        {
            report = report
                .with(Condition::new(UP_TO_DATE, false, reasons::PRUNE_HELD).because(message))
                .with_activity(Activity::Stalled { reason: reasons::PRUNE_HELD.into(), message: message.clone() });
        }
        self.with_fields(report)
    }

    /// The report of a pass that broke off. What it saw before that still counts, but never in favour of `Ready`.
    pub(crate) fn failed(self, failure: &Failure) -> Report {
        let blind = matches!(failure.stage, Some(Stage::Connect | Stage::Observe));
        let absence = if blind { reasons::UNAVAILABLE } else { reasons::CREATING };
        // A reference can break without an edit, and keeps the thing out of sight for as long as it is broken.
        let outdated = self.was_ready && failure.stage == Some(Stage::References);
        let ready = match &self.sight {
            _ if self.deleting => Some(Condition::new(READY, false, reasons::DELETING)),
            Sight::Absent => {
                Some(Condition::new(READY, false, absence).because(format!("{} does not exist", self.name)))
            }
            Sight::Present(found) => self.unusable(&found.readiness),
            Sight::Unseen => (blind || outdated).then(|| {
                Condition::new(READY, Truth::Unknown, reasons::UNOBSERVED).because("cannot be evaluated: see Synced")
            }),
        };
        self.with_fields(ready.into_iter().fold(failure.report(), Report::with))
    }

    fn judged(&self, readiness: &Readiness) -> Report {
        let report = match readiness {
            Readiness::Ready => Report::ready(),
            Readiness::CatchingUp(why) | Readiness::NotReady(why) => {
                self.under_way(reasons::CATCHING_UP, &self.of(why))
            }
            Readiness::Failed(why) => {
                let (reason, message) = (reasons::RESOURCE_FAILING, self.of(why));
                Report::synced()
                    .with(Condition::new(UP_TO_DATE, false, reason).because(&message))
                    .with_activity(Activity::Stalled { reason: reason.into(), message })
            }
        };
        self.unusable(readiness).into_iter().fold(report, Report::with)
    }

    fn tolerated(&self, found: &Observation) -> Report {
        let report = self.judged(&found.readiness);
        if found.readiness != Readiness::Ready {
            return report;
        }
        let fields = name_fields(&found.differences);
        let message = format!("{} differs in {fields}, and the policy does not allow updating it", self.name);
        report.with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_RESTRICTED).because(message))
    }

    fn changing(&self, found: &Observation) -> Report {
        let message = match &found.phase {
            Phase::Changing(what) => self.of(what),
            Phase::Deleting => self.of("it is being deleted"),
            Phase::Steady => format!("{} still differs in {}", self.name, name_fields(&found.differences)),
        };
        let report = self.under_way(reasons::UPDATE_REQUESTED, &message);
        self.unusable(&found.readiness).into_iter().fold(report, Report::with)
    }

    /// An update is not an outage: a `Ready` that was True goes unstated, and so stays under its older generation.
    fn under_way(&self, reason: &str, message: &str) -> Report {
        let report = if self.was_ready { Report::synced() } else { Report::waiting(message) };
        report
            .with(Condition::new(UP_TO_DATE, false, reason).because(message))
            .with_activity(Activity::progressing(message))
    }

    fn unusable(&self, readiness: &Readiness) -> Option<Condition> {
        let why = readiness.why().filter(|_| !readiness.is_usable())?;
        Some(Condition::new(READY, false, reasons::UNAVAILABLE).because(self.of(why)))
    }

    fn of(&self, what: &str) -> String {
        format!("{}: {what}", self.name)
    }

    /// What was last seen of a thing stays in the status until it is seen again, as it may be needed to find it.
    fn with_fields(self, report: Report) -> Report {
        match self.sight {
            Sight::Present(found) => Report { fields: Some(found.fields), ..report },
            Sight::Unseen | Sight::Absent => report,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Difference;

    fn seen(readiness: Readiness, differences: usize) -> Evidence {
        let differences = (0..differences).map(|n| Difference::at(format!("f{n}"))).collect();
        let sight = Sight::Present(Observation { readiness, differences, ..Observation::default() });
        Evidence { name: "Job a".into(), sight, was_ready: true, ..Evidence::default() }
    }

    fn ready(report: &Report) -> Option<Truth> {
        report.condition(READY).map(|ready| ready.status)
    }

    #[test]
    fn a_rollout_neither_advances_ready_nor_withdraws_it() {
        let rolling = || seen(Readiness::CatchingUp("1 of 2".into()), 0);
        assert_eq!(ready(&rolling().rested(Standing::Matching)), None);
        assert_eq!(ready(&Evidence { was_ready: false, ..rolling() }.rested(Standing::Matching)), Some(Truth::False));
    }

    #[test]
    fn a_difference_that_must_stay_is_named_and_settled() {
        let report = seen(Readiness::Ready, 7).rested(Standing::Tolerated);
        assert_eq!((ready(&report), &report.activity), (Some(Truth::True), &Activity::Settled));
        assert!(report.condition(UP_TO_DATE).unwrap().message.contains("f0, f1, f2, f3, f4 and 2 more"));
    }

    #[test]
    fn a_thing_that_has_failed_is_stalled_though_the_pass_did_its_work() {
        let report = seen(Readiness::Failed("DeadlineExceeded".into()), 0).rested(Standing::Matching);
        assert_eq!((ready(&report), report.error()), (Some(Truth::False), None));
        assert!(matches!(report.activity, Activity::Stalled { message, .. } if message == "Job a: DeadlineExceeded"));
    }

    #[test]
    fn a_held_deletion_stalls_a_thing_that_stays_ready() {
        let report = Evidence { held: Some("decide".into()), ..seen(Readiness::Ready, 0) }.rested(Standing::Matching);
        assert_eq!((ready(&report), report.error()), (Some(Truth::True), None));
        assert_eq!(report.activity, Activity::Stalled { reason: reasons::PRUNE_HELD.into(), message: "decide".into() });
    }

    #[test]
    fn after_a_failure_ready_says_only_what_was_seen() {
        let after = |evidence: Evidence, stage| ready(&evidence.failed(&Failure::retryable("no").at(stage)));
        assert_eq!(after(seen(Readiness::Ready, 1), Stage::Update), None);
        assert_eq!(after(seen(Readiness::NotReady("down".into()), 1), Stage::Update), Some(Truth::False));
        assert_eq!(after(Evidence { sight: Sight::Absent, ..Evidence::default() }, Stage::Create), Some(Truth::False));
        assert_eq!(after(Evidence::default(), Stage::Observe), Some(Truth::Unknown));
        assert_eq!(after(Evidence::default(), Stage::References), None);
        assert_eq!(after(Evidence { was_ready: true, ..Evidence::default() }, Stage::References), Some(Truth::Unknown));
    }
}
