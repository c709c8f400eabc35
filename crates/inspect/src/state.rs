//! Derives one object's state from its status, by the conventions of Crossplane, ACK, kstatus or its built-in kind.

pub(crate) mod pod;

use jiff::Timestamp;
use plumb_api::names::annotation::PAUSED;
use plumb_api::wording::some_of;
use plumb_client::Resource;
use plumb_object::ObjectExt;
use plumb_status::readiness::{self, Readiness};
use plumb_status::types::{READY, RECONCILING, STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, ConditionStatus, Dialect, Lag, Severity, change, reasons};
use serde::Serialize;
use serde_json::Value;

use self::pod::PodFault;
use crate::session::ResourceExt;
use crate::timestamp::{last_spec_write, parse_time};

/// The reason of an object on which no controller has said anything.
pub(crate) const NO_STATUS: &str = "NoStatus";
/// The reason of an object whose only fault is that its status is about an older spec.
pub(crate) const STALE: &str = "Stale";
/// The reason of a workload whose pods the API server refuses, as its controller gives it.
pub(crate) const FAILED_CREATE: &str = "FailedCreate";
const PACKAGES: &str = "pkg.crossplane.io/";

/// How an object is doing, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    /// Nothing is known against it.
    #[default]
    Ready,
    /// It could not be read.
    Unknown,
    /// It is not ready or not caught up, and reports no error.
    Pending,
    /// Its deletion has begun.
    Deleting,
    /// Its controller has been told to leave it alone.
    Paused,
    /// Something refers to it, and it does not exist.
    Missing,
    /// It reports an error, and is being retried.
    Failing,
    /// Nothing will happen until a person acts.
    Stalled,
}

impl Health {
    /// Follows "it is".
    pub fn adjective(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Unknown => "unreadable",
            Self::Pending => "pending",
            Self::Deleting => "being deleted",
            Self::Paused => "paused",
            Self::Missing => "missing",
            Self::Failing => "failing",
            Self::Stalled => "stalled",
        }
    }
}

/// An object's status, reduced to a health and the most informative reason and message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// How it is doing.
    pub health: Health,
    /// Why it has that health, in one word.
    pub reason: String,
    /// Why it has that health, for people.
    pub message: String,
    /// Since when it has had that health.
    pub since: Option<Timestamp>,
    /// What it says on `Synced`, or on what stands for that in its kind.
    pub synced: Option<ConditionStatus>,
    /// What it says on `Ready`, or what its kind's rule makes of it.
    pub ready: Option<ConditionStatus>,
    /// Whether it is Ready for its current spec, whatever lags below it. `why --wait` waits for this.
    pub is_settled: bool,
    /// Whether it is paused.
    pub is_paused: bool,
    /// Which part of the status is about an older spec, if one is.
    pub stale: Option<String>,
    /// Whether the problem may only reflect that of a descendant.
    #[serde(skip)]
    pub(crate) may_be_inherited: bool,
    /// What is wrong, if it is a pod.
    #[serde(skip)]
    pub(crate) pod_fault: Option<PodFault>,
}

impl State {
    /// The state of an object. Its `resource` is unknown if the object lives in another cluster.
    pub fn of(object: &Value, resource: Option<&Resource>) -> Self {
        let view = StatusView::new(object, resource);
        let ready = view.ready();
        let synced = view.synced().map(|condition| condition.status);
        let state = view.state();
        let is_settled = ready.is_none_or(|ready| ready == ConditionStatus::True)
            && view.stale.is_none()
            && view.true_condition(RECONCILING).is_none()
            && (state.health == Health::Ready || view.lagging().is_some_and(|lag| lag == state));
        Self { ready, synced, is_settled, is_paused: view.is_paused(), stale: view.stale, ..state }
    }

    pub(crate) fn new(health: Health, reason: &str, message: impl Into<String>) -> Self {
        Self { health, reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    /// The state of a workload whose pods cannot be created. `health` is what it would have without that.
    pub(crate) fn refused(health: Health, why: &str) -> Self {
        Self::new(health.max(Health::Failing), FAILED_CREATE, format!("its pods are refused: {why}"))
    }

    /// `Reason: message`, or whichever of the two there is.
    pub fn summary(&self) -> String {
        let parts = [self.reason.as_str(), self.message.as_str()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    /// Whether it is known to be other than it should be.
    pub(crate) fn is_unhealthy(&self) -> bool {
        self.health > Health::Unknown
    }

    fn from_condition(health: Health, condition: &Condition) -> Self {
        // ACK puts whole sentences where the reason belongs, or nothing.
        let is_word = !condition.reason.is_empty() && !condition.reason.contains(' ');
        let (reason, message) = match condition.message.as_str() {
            message if is_word => (&condition.reason, message.to_owned()),
            "" => (&condition.r#type, condition.reason.clone()),
            message if condition.reason.is_empty() => (&condition.r#type, message.to_owned()),
            message => (&condition.r#type, format!("{message}: {}", condition.reason)),
        };
        Self::new(health, reason, message).since(&condition.last_transition_time)
    }

    fn since(self, moment: &str) -> Self {
        Self { since: parse_time(moment), ..self }
    }

    fn inherited_if(self, may_be_inherited: bool) -> Self {
        Self { may_be_inherited, ..self }
    }
}

/// An object with its parsed conditions. Each method that returns an `Option<State>` is one rule.
struct StatusView<'a> {
    object: &'a Value,
    conditions: Vec<Condition>,
    builtin: Option<Readiness>,
    /// Nothing without a status subresource, where every status write raises the generation.
    generation: Option<i64>,
    expects_report: bool,
    stale: Option<String>,
}

impl<'a> StatusView<'a> {
    fn new(object: &'a Value, resource: Option<&Resource>) -> Self {
        let mut view = Self {
            object,
            conditions: Condition::all_of(object),
            builtin: readiness::of_builtin(object),
            generation: object.generation().filter(|_| resource.is_none_or(|resource| resource.has_status)),
            expects_report: resource.is_some_and(Resource::expects_report),
            stale: None,
        };
        view.stale = view.staleness();
        view
    }

    /// The result of the first rule that applies.
    fn state(&self) -> State {
        let rules = [
            Self::paused,
            Self::troubled_pod,
            Self::refused_pods,
            Self::stalled,
            Self::failing,
            Self::deleting,
            Self::broken_package,
            Self::unready,
            Self::lagging,
            Self::behind,
            Self::busy,
        ];
        rules.iter().find_map(|rule| rule(self)).unwrap_or_else(|| match self.ready_condition() {
            Some(ready) => State { message: String::new(), ..State::from_condition(Health::Ready, ready) },
            None => State::new(Health::Ready, "Exists", ""),
        })
    }

    fn first_of(&self, types: &[&str]) -> Option<&Condition> {
        types.iter().find_map(|r#type| self.conditions.iter().find(|condition| condition.r#type == *r#type))
    }

    fn true_condition(&self, r#type: &str) -> Option<&Condition> {
        self.first_of(&[r#type]).filter(|condition| condition.is_true())
    }

    fn is_package(&self) -> bool {
        self.object.api_version().starts_with(PACKAGES)
    }

    fn synced(&self) -> Option<&Condition> {
        self.first_of(if self.is_package() { &["Installed"] } else { &[SYNCED, Dialect::ACK.synced] })
    }

    /// `Ready`, or what stands for it in this kind. ACK had no `Ready` before November 2025.
    fn ready_condition(&self) -> Option<&Condition> {
        if self.is_package() {
            let parts = ["Healthy", "RevisionHealthy", "RuntimeHealthy"].map(|r#type| self.first_of(&[r#type]));
            return parts.into_iter().flatten().min_by_key(|condition| condition.is_true());
        }
        self.first_of(&[READY, Dialect::ACK.synced, "Established"]).filter(|_| self.builtin.is_none())
    }

    fn ready(&self) -> Option<ConditionStatus> {
        match &self.builtin {
            Some(readiness) => Some(readiness.is_usable().into()),
            None => self.ready_condition().map(|condition| condition.status),
        }
    }

    fn is_paused(&self) -> bool {
        self.object.is_paused() && self.builtin.is_none()
            || self.synced().is_some_and(|synced| synced.reason == reasons::RECONCILE_PAUSED)
    }

    /// The reported generation, if it is older than the object's. Go leaves 0 where it has none to report.
    fn older(&self, reported: Option<i64>) -> Option<i64> {
        reported.filter(|reported| *reported != 0 && self.generation.is_some_and(|current| *reported < current))
    }

    fn staleness(&self) -> Option<String> {
        let current = self.generation?;
        let mut reports = Vec::new();
        for condition in [self.ready_condition(), self.synced()].into_iter().flatten() {
            reports.push((condition.r#type.as_str(), condition.observed_generation));
        }
        reports.push(("the status", self.object["status"]["observedGeneration"].as_i64()));
        for (what, reported) in reports {
            if let Some(about) = self.older(reported)
                && about > 0
            {
                return Some(format!("{what} is about generation {about}, not {current}"));
            }
        }
        None
    }

    /// An error about an older spec is not final: the edit may be its cure.
    fn error(&self, health: Health, condition: &Condition) -> State {
        let is_old = self.older(condition.observed_generation).is_some();
        State::from_condition(if is_old { Health::Pending } else { health }, condition)
    }

    fn paused(&self) -> Option<State> {
        if !self.is_paused() {
            return None;
        }
        Some(match self.synced() {
            Some(synced) if synced.reason == reasons::RECONCILE_PAUSED => State::from_condition(Health::Paused, synced),
            _ => State::new(Health::Paused, reasons::RECONCILE_PAUSED, format!("{PAUSED} is true")),
        })
    }

    fn troubled_pod(&self) -> Option<State> {
        self.builtin.as_ref()?.why().filter(|_| self.object.kind() == "Pod")?;
        pod::state_of(self.object, &[])
    }

    /// A failure under an older spec does not count: the edit may be its cure.
    fn refused_pods(&self) -> Option<State> {
        let verdict = self.builtin.as_ref().filter(|verdict| verdict.why().is_some())?;
        let is_current = self.stale.is_none() && !self.object.is_deleting();
        let refusal = self.true_condition("ReplicaFailure").filter(|it| is_current && it.reason == FAILED_CREATE)?;
        let health = if matches!(verdict, Readiness::Failed(_)) { Health::Stalled } else { Health::Failing };
        Some(State::refused(health, &refusal.message).since(&refusal.last_transition_time))
    }

    fn stalled(&self) -> Option<State> {
        if let Some(Readiness::Failed(why)) = &self.builtin {
            return Some(self.derived(Health::Stalled, "Failed", why));
        }
        let stalled = self.true_condition("ACK.Terminal").or_else(|| self.true_condition(STALLED))?;
        Some(self.error(Health::Stalled, stalled).inherited_if(stalled.reason == reasons::RESOURCE_FAILING))
    }

    fn failing(&self) -> Option<State> {
        let false_condition = |r#type| self.first_of(&[r#type]).filter(|condition| condition.is_false());
        let retried =
            || self.first_of(&[Dialect::ACK.synced]).filter(|synced| synced.reason == reasons::RECONCILE_ERROR);
        let async_failure = change::async_failure(self.object);
        let failed =
            false_condition(SYNCED).or(async_failure.as_ref()).or_else(|| self.true_condition("ACK.Recoverable"));
        // ACK's own message says no more than that a reference is not resolved, and then why.
        let waits = self.first_of(&["ACK.ReferencesResolved"]).is_some_and(|resolved| !resolved.is_true());
        Some(self.error(Health::Failing, failed.or_else(retried)?).inherited_if(waits))
    }

    fn deleting(&self) -> Option<State> {
        let began = self.object.deletion_timestamp()?;
        let finalizers = some_of(self.object.finalizers());
        let message = if finalizers.is_empty() { finalizers } else { format!("waits for the finalizers {finalizers}") };

        Some(State::new(Health::Deleting, reasons::DELETING, message).since(began).inherited_if(true))
    }

    /// A package has no `Synced`. An error shows as words beside a False that could otherwise mean "not yet".
    fn broken_package(&self) -> Option<State> {
        if !self.is_package() {
            return None;
        }
        let is_error = |condition: &&Condition| {
            condition.is_false() && !condition.message.is_empty() && !condition.message.starts_with("Waiting")
        };
        let error = [self.synced(), self.ready_condition()].into_iter().flatten().find(is_error)?;
        Some(self.error(Health::Failing, error).inherited_if(error.r#type == "Healthy"))
    }

    fn unready(&self) -> Option<State> {
        if let Some(verdict) = &self.builtin {
            let reason = if verdict.is_usable() { reasons::CATCHING_UP } else { reasons::UNAVAILABLE };
            return Some(self.derived(Health::Pending, reason, verdict.why()?));
        }
        let unmet = [self.first_of(&["ACK.ReferencesResolved"]), self.ready_condition(), self.synced()];
        if let Some(unmet) = unmet.into_iter().flatten().find(|condition| !condition.is_true()) {
            let is_failing = self.lagging().is_some_and(|lag| lag.health == Health::Failing);
            return Some(
                State::from_condition(if is_failing { Health::Failing } else { Health::Pending }, unmet)
                    .inherited_if(true),
            );
        }
        let is_unseen = self.expects_report || self.object["status"]["observedGeneration"] == -1;
        let no_status = State::new(Health::Pending, NO_STATUS, "no controller has said whether it is ready");
        (is_unseen && self.ready_condition().is_none()).then(|| no_status.since(self.created()))
    }

    /// Ready, while something below it has not caught up.
    fn lagging(&self) -> Option<State> {
        let behind =
            self.first_of(&[UP_TO_DATE]).filter(|lag| lag.is_false() && reasons::LAGGING.contains(&&*lag.reason));
        let lag = behind.or_else(|| self.true_condition(RECONCILING))?;
        let is_failing = matches!(&*lag.reason, reasons::RESOURCE_FAILING | reasons::UPDATE_FAILED);
        Some(self.error(if is_failing { Health::Failing } else { Health::Pending }, lag).inherited_if(true))
    }

    fn behind(&self) -> Option<State> {
        self.stale.as_ref()?;
        let pending = State::new(Health::Pending, STALE, "it has not acted on its latest spec");
        Some(State { since: last_spec_write(self.object), ..pending })
    }

    /// Whatever else a composite would wait for. Generations are left to [`Self::behind`].
    fn busy(&self) -> Option<State> {
        let Lag { severity, cause } = Lag::of(self.object, false)?;
        let health = if severity == Severity::Pending { Health::Pending } else { Health::Failing };
        Some(self.derived(health, reasons::CATCHING_UP, &cause))
    }

    /// A state that no condition gives. The time of the object's latest transition stands in for its own.
    fn derived(&self, health: Health, reason: &str, why: &str) -> State {
        let transitions = self.conditions.iter().map(|condition| condition.last_transition_time.as_str());
        State::new(health, reason, why).since(transitions.max().unwrap_or(self.created()))
    }

    fn created(&self) -> &str {
        self.object.creation_timestamp().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
