//! Turns the end of a reconcile into a report. Nothing here does I/O.

use plumb_status::readiness::Readiness;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, ConditionStatus, Report, reasons};

use crate::decision::State;
use crate::observation::list_fields;
use crate::{Failure, Observation, Phase, Stage};

/// What a reconcile knows of the resource.
#[derive(Debug, Default)]
pub(crate) enum ObservedState {
    #[default]
    Unknown,
    Absent,
    Present(Observation),
}

/// Collects what a reconcile learns, and makes its report from that.
#[derive(Debug, Default)]
pub(crate) struct ReportBuilder {
    /// What to call the resource.
    pub(crate) name: String,
    pub(crate) observed: ObservedState,
    /// Whether the stored status has `Ready` True.
    pub(crate) was_ready: bool,
    /// Whether this reconcile has tried to update the resource.
    pub(crate) was_updated: bool,
    pub(crate) deleting: bool,
    /// The deletion that waits for a person's decision, if any.
    pub(crate) held_deletion: Option<String>,
}

impl ReportBuilder {
    pub(crate) fn found(&self) -> Option<&Observation> {
        match &self.observed {
            ObservedState::Present(found) => Some(found),
            ObservedState::Unknown | ObservedState::Absent => None,
        }
    }

    /// The failure that a reconcile reports for stopping in this state, if it is one.
    pub(crate) fn failure_for(&self, state: State) -> Option<Failure> {
        let name = &self.name;
        match state {
            State::Missing => {
                let message = format!("{name} does not exist, and the policy does not allow creating it");
                Some(Failure::retryable(message).at(Stage::Observe))
            }
            State::CreateOnlyFieldDiffers => {
                let fields = list_fields(self.found()?.differences.iter().filter(|difference| difference.create_only));
                let message = format!("{name} differs in {fields}, which can be set only at creation");
                Some(Failure::terminal("CreateOnlyField", message).at(Stage::Update))
            }
            _ => None,
        }
    }

    /// The report of a reconcile that did all it could.
    pub(crate) fn completed(self, state: State) -> Report {
        let name = &self.name;
        let mut report = match (state, self.found()) {
            (State::Paused, _) => {
                Report::paused("Reconciliation (including deletion) is paused, as spec.managementPolicies is empty")
            }
            (State::AwaitingOtherFinalizers, _) => Report::deleting("waiting for other finalizers to go first"),
            _ if self.deleting => Report::deleting(&format!("waiting for {name} to be deleted")),
            (_, None) => Report::waiting(&format!("waiting for {name} to appear")),
            (State::AwaitingChange, Some(found)) => self.changing(found),
            (State::UpdateNotAllowed, Some(found)) => self.update_not_allowed(found),
            (_, Some(found)) => self.of_readiness(&found.readiness),
        };
        if let Some(message) = &self.held_deletion
            && !matches!(report.activity, Activity::Stalled { .. })
        {
            report = report
                .with(Condition::new(UP_TO_DATE, false, reasons::PRUNE_HELD).because(message))
                .with_activity(Activity::Stalled { reason: reasons::PRUNE_HELD.into(), message: message.clone() });
        }
        self.with_fields(report)
    }

    /// The report of a reconcile that broke off. What it saw before that still counts, but never in favour of `Ready`.
    pub(crate) fn failed(self, failure: &Failure) -> Report {
        let cannot_observe = matches!(failure.stage, Some(Stage::Connect | Stage::Observe));
        let absence = if cannot_observe { reasons::UNAVAILABLE } else { reasons::CREATING };
        // A reference can break without an edit, and the resource is not observed for as long as it is broken.
        let outdated = self.was_ready && failure.stage == Some(Stage::References);
        let ready = match &self.observed {
            _ if self.deleting => Some(Condition::new(READY, false, reasons::DELETING)),
            ObservedState::Absent => {
                Some(Condition::new(READY, false, absence).because(format!("{} does not exist", self.name)))
            }
            ObservedState::Present(found) => self.not_ready_condition(&found.readiness),
            ObservedState::Unknown if cannot_observe || outdated => {
                let unknown = Condition::new(READY, ConditionStatus::Unknown, reasons::UNOBSERVED);
                Some(unknown.because("cannot be evaluated: see Synced"))
            }
            ObservedState::Unknown => None,
        };
        self.with_fields(with_optional(failure.report(), ready))
    }

    fn of_readiness(&self, readiness: &Readiness) -> Report {
        let report = match readiness {
            Readiness::Ready => Report::ready(),
            Readiness::CatchingUp(why) | Readiness::NotReady(why) => {
                self.progressing(reasons::CATCHING_UP, &self.about_resource(why))
            }
            Readiness::Failed(why) => {
                let reason = reasons::RESOURCE_FAILING;
                let message = self.about_resource(why);
                Report::synced()
                    .with(Condition::new(UP_TO_DATE, false, reason).because(&message))
                    .with_activity(Activity::Stalled { reason: reason.into(), message })
            }
        };
        with_optional(report, self.not_ready_condition(readiness))
    }

    fn update_not_allowed(&self, found: &Observation) -> Report {
        let report = self.of_readiness(&found.readiness);
        if found.readiness != Readiness::Ready {
            return report;
        }
        let fields = list_fields(&found.differences);
        let message = format!("{} differs in {fields}, and the policy does not allow updating it", self.name);
        report.with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_RESTRICTED).because(message))
    }

    fn changing(&self, found: &Observation) -> Report {
        let message = match &found.phase {
            Phase::Changing(what) => self.about_resource(what),
            Phase::Deleting => self.about_resource("it is being deleted"),
            Phase::Steady => format!("{} still differs in {}", self.name, list_fields(&found.differences)),
        };
        let report = self.progressing(reasons::UPDATE_REQUESTED, &message);
        with_optional(report, self.not_ready_condition(&found.readiness))
    }

    /// An update is not an outage: a `Ready` that was True goes unstated, and so stays under its older generation.
    fn progressing(&self, reason: &str, message: &str) -> Report {
        let report = if self.was_ready { Report::synced() } else { Report::waiting(message) };
        report
            .with(Condition::new(UP_TO_DATE, false, reason).because(message))
            .with_activity(Activity::progressing(message))
    }

    fn not_ready_condition(&self, readiness: &Readiness) -> Option<Condition> {
        if readiness.is_usable() {
            return None;
        }
        let why = readiness.why()?;
        Some(Condition::new(READY, false, reasons::UNAVAILABLE).because(self.about_resource(why)))
    }

    fn about_resource(&self, what: &str) -> String {
        format!("{}: {what}", self.name)
    }

    /// What was last seen of a resource stays in the status until it is seen again, as it may be needed to find it.
    fn with_fields(self, report: Report) -> Report {
        match self.observed {
            ObservedState::Present(found) => Report { fields: Some(found.fields), ..report },
            ObservedState::Unknown | ObservedState::Absent => report,
        }
    }
}

fn with_optional(report: Report, condition: Option<Condition>) -> Report {
    match condition {
        Some(condition) => report.with(condition),
        None => report,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Difference;

    fn seen(readiness: Readiness, differences: usize) -> ReportBuilder {
        let differences = (0..differences).map(|n| Difference::at(format!("f{n}"))).collect();
        let observed = ObservedState::Present(Observation { readiness, differences, ..Observation::default() });
        ReportBuilder { name: "Job a".into(), observed, was_ready: true, ..ReportBuilder::default() }
    }

    fn ready(report: &Report) -> Option<ConditionStatus> {
        report.condition(READY).map(|ready| ready.status)
    }

    #[test]
    fn a_rollout_neither_advances_ready_nor_withdraws_it() {
        let rolling = || seen(Readiness::CatchingUp("1 of 2".into()), 0);
        assert_eq!(ready(&rolling().completed(State::InSync)), None);
        assert_eq!(
            ready(&ReportBuilder { was_ready: false, ..rolling() }.completed(State::InSync)),
            Some(ConditionStatus::False)
        );
    }

    #[test]
    fn a_difference_that_must_stay_is_named_and_settled() {
        let report = seen(Readiness::Ready, 7).completed(State::UpdateNotAllowed);
        assert_eq!((ready(&report), &report.activity), (Some(ConditionStatus::True), &Activity::Settled));
        assert!(report.condition(UP_TO_DATE).unwrap().message.contains("f0, f1, f2, f3, f4 and 2 more"));
    }

    #[test]
    fn a_resource_that_has_failed_is_stalled_though_the_reconcile_did_its_work() {
        let report = seen(Readiness::Failed("DeadlineExceeded".into()), 0).completed(State::InSync);
        assert_eq!((ready(&report), report.error()), (Some(ConditionStatus::False), None));
        assert!(matches!(report.activity, Activity::Stalled { message, .. } if message == "Job a: DeadlineExceeded"));
    }

    #[test]
    fn a_held_deletion_stalls_a_resource_that_stays_ready() {
        let report = ReportBuilder { held_deletion: Some("decide".into()), ..seen(Readiness::Ready, 0) }
            .completed(State::InSync);
        assert_eq!((ready(&report), report.error()), (Some(ConditionStatus::True), None));
        assert_eq!(report.activity, Activity::Stalled { reason: reasons::PRUNE_HELD.into(), message: "decide".into() });
    }

    #[test]
    fn after_a_failure_ready_says_only_what_was_seen() {
        let after = |builder: ReportBuilder, stage| ready(&builder.failed(&Failure::retryable("no").at(stage)));
        assert_eq!(after(seen(Readiness::Ready, 1), Stage::Update), None);
        assert_eq!(after(seen(Readiness::NotReady("down".into()), 1), Stage::Update), Some(ConditionStatus::False));
        assert_eq!(
            after(ReportBuilder { observed: ObservedState::Absent, ..ReportBuilder::default() }, Stage::Create),
            Some(ConditionStatus::False)
        );
        assert_eq!(after(ReportBuilder::default(), Stage::Observe), Some(ConditionStatus::Unknown));
        assert_eq!(after(ReportBuilder::default(), Stage::References), None);
        assert_eq!(
            after(ReportBuilder { was_ready: true, ..ReportBuilder::default() }, Stage::References),
            Some(ConditionStatus::Unknown)
        );
    }
}
