//! From what a composite says of itself to what its claim says.

use plumb_api::names::{RECORD, finalizer};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::types::{READY, RECONCILING, STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Activity, Completion, Condition, Lag, Report, Severity, reasons};
use serde_json::{Map, Value};

use super::Claim;
use super::audience::{CLAIM_CONDITION_TYPES, condition_types};
use crate::composite::claim_of;
use crate::deletion::prune::deletion_lag;
use crate::deletion::teardown::waiting_for_parent;
use crate::results::is_allowed;

const CONNECTION_DETAILS: &str = "connectionDetails";
/// The fields of a composite's status that are about the composite itself.
const OWN_STATUS_FIELDS: [&str; 5] =
    ["conditions", "observedGeneration", CONNECTION_DETAILS, CLAIM_CONDITION_TYPES, RECORD];

impl Claim<'_> {
    /// Judges one reconcile. `composite` has what was applied, unless `error` says why that fell short.
    pub(crate) fn judge(&self, composite: &Value, error: Option<&str>) -> Report {
        let status = CompositeStatus::of(composite);
        let lag = status.lag();
        let mut report = error.map_or_else(|| status.progress(lag.as_ref()), Report::failed);
        let waiting = |why: &str| Condition::new(READY, false, reasons::WAITING).because(why);
        let why_not = lag.map(|lag| lag.cause).unwrap_or_default();
        match error {
            _ if !status.is_usable() => report = report.with(waiting(&why_not)),
            None if status.has_caught_up() => report = report.with(Condition::new(READY, true, reasons::AVAILABLE)),
            // It stays True under its older generation: an update is not an outage.
            _ if self.is_ready() => {}
            Some(_) => report = report.with(waiting("it is not in step with its composite: see Synced")),
            None => report = report.with(waiting(&why_not)),
        }
        if error.is_none() {
            report = status.with_shared_conditions(report);
        }
        report.fields = Some(self.status_fields(composite));
        report
    }

    /// Whether the report on a composite would only say that it has yet to answer, which it is about to.
    pub(crate) fn awaits_first_status(&self, composite: &Value) -> bool {
        let status = CompositeStatus::of(composite);
        let is_outage = self.is_ready() && !status.is_usable();
        !status.has_acted() && status.current(RECONCILING).is_none() && !is_outage
    }

    /// The report when the composite that it names is somebody else's. It tells nothing of that owner or composite.
    pub(crate) fn judge_taken(composite: &Value) -> Report {
        let whose =
            if claim_of(composite).is_some() { "is bound to another claim" } else { "is part of another resource" };
        let message = format!("{} {whose}: change spec.resourceRef", ObjectRef::to(composite));
        let stalled = Report::stalled(reasons::ALREADY_BOUND, &message);
        Report { completion: Completion::Complete, fields: Some(Map::new()), ..stalled }
            .with(Condition::new(READY, false, reasons::WAITING).because(message))
    }

    /// The report when its composite cannot be created or bound.
    pub(crate) fn judge_uncreated(error: &str) -> Report {
        Report { completion: Completion::Complete, fields: Some(Map::new()), ..Report::failed(error) }
            .with(Condition::new(READY, false, reasons::WAITING).because("it has no composite: see Synced"))
    }

    /// The report of a deleted claim that is itself composed, while its siblings still depend on it.
    pub(crate) fn judge_waiting_for_parent(&self) -> Option<Report> {
        self.object.has_finalizer(finalizer::DEPENDED_ON).then(waiting_for_parent)
    }

    /// The report while it waits for its composite to go.
    pub(crate) fn judge_deletion(composite: &Value) -> Report {
        let status = CompositeStatus::of(composite);
        let message = status.named(deletion_lag(composite)).cause;
        let report = Report::deleting(&message);
        match status.current(STALLED) {
            Some(_) => report.with_activity(Activity::Stalled { reason: reasons::DELETING.into(), message }),
            None => report,
        }
    }

    /// Whether its stored `Ready` is True. One for a generation that it has not reached came from a backup, and does
    /// not count.
    fn is_ready(&self) -> bool {
        Condition::of(self.object, READY)
            .is_some_and(|ready| ready.is_true() && ready.observed_generation <= Some(self.generation()))
    }

    fn status_fields(&self, composite: &Value) -> Map<String, Value> {
        let mut fields = composite["status"].as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !OWN_STATUS_FIELDS.contains(&name.as_str()));
        if let Some(own) = self.object["status"].get(CONNECTION_DETAILS) {
            fields.insert(CONNECTION_DETAILS.into(), own.clone());
        }
        fields
    }
}

/// What a composite says of itself.
struct CompositeStatus<'a> {
    composite: &'a Value,
    conditions: Vec<Condition>,
}

impl<'a> CompositeStatus<'a> {
    fn of(composite: &'a Value) -> Self {
        Self { composite, conditions: Condition::all_of(composite) }
    }

    fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// A condition, if it is about the present spec.
    fn current(&self, r#type: &str) -> Option<&Condition> {
        self.condition(r#type).filter(|condition| condition.observed_generation == self.composite.generation())
    }

    fn is_deleting(&self) -> bool {
        self.composite.is_deleting()
    }

    fn has_acted(&self) -> bool {
        self.current(SYNCED).is_some_and(|synced| synced.is_true() || synced.is_false())
    }

    fn is_usable(&self) -> bool {
        !self.is_deleting() && self.condition(READY).is_some_and(Condition::is_true)
    }

    fn has_caught_up(&self) -> bool {
        self.is_usable() && self.current(READY).is_some()
    }

    /// Why it has not caught up, if it has not. Only conditions are believed, because its functions may write
    /// `status.observedGeneration`.
    fn lag(&self) -> Option<Lag> {
        let lag = if self.is_deleting() {
            deletion_lag(self.composite)
        } else if self.has_acted() {
            Lag::of(self.composite, false).or_else(|| (!self.has_caught_up()).then(|| Lag::pending("is not ready")))?
        } else {
            Lag::pending(self.current(RECONCILING).map_or("has not acted on its latest spec", Condition::explanation))
        };
        Some(self.named(lag))
    }

    fn named(&self, lag: Lag) -> Lag {
        Lag { cause: format!("{}: {}", ObjectRef::to(self.composite), lag.cause), ..lag }
    }

    /// Everything but `Ready`. A claim is as busy as its composite, which knows what it has reason to wait for.
    fn progress(&self, lag: Option<&Lag>) -> Report {
        let because =
            |condition: &Condition| (condition.reason.clone(), self.named(Lag::pending(condition.explanation())).cause);
        let activity = match (self.current(STALLED).map(because), self.current(RECONCILING).map(because), lag) {
            (Some((reason, message)), ..) => Activity::Stalled { reason, message },
            (_, Some((reason, message)), _) => Activity::Reconciling { reason, message },
            (.., Some(lag)) if !self.has_caught_up() => Activity::progressing(&lag.cause),
            _ => Activity::Settled,
        };
        let up_to_date = match lag {
            None => Condition::new(UP_TO_DATE, true, reasons::OBSERVE_MATCHED),
            Some(lag) => Condition::new(UP_TO_DATE, false, self.reason_for(lag)).because(&lag.cause),
        };
        Report::synced().with(up_to_date).with_activity(activity)
    }

    fn reason_for(&self, lag: &Lag) -> &'static str {
        match self.current(UP_TO_DATE) {
            Some(condition) if condition.reason == reasons::PRUNE_HELD => reasons::PRUNE_HELD,
            _ if lag.severity == Severity::Pending => reasons::CATCHING_UP,
            _ => reasons::RESOURCE_FAILING,
        }
    }

    /// Adds the conditions that functions have aimed at the claim.
    fn with_shared_conditions(&self, mut report: Report) -> Report {
        let types = condition_types(&self.composite["status"][CLAIM_CONDITION_TYPES]);
        let shared = types.filter_map(|r#type| self.condition(r#type)).filter(|condition| is_allowed(condition));
        for condition in shared.filter(|condition| ![RECONCILING, STALLED].contains(&condition.r#type.as_str())) {
            match self.current(&condition.r#type) {
                Some(_) => {
                    report = report.with(
                        Condition::new(&condition.r#type, condition.status, &condition.reason)
                            .because(&condition.message),
                    )
                }
                // It is about an older spec, so the claim's copy stays under its older generation.
                None => report.completion = Completion::Failed,
            }
        }
        report
    }
}
