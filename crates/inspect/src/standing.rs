//! What one object says of itself, in whichever dialect its controller speaks.

use jiff::Timestamp;
use plumb_api::names::annotation::PAUSED;
use plumb_api::wording::some_of;
use plumb_object::json::{items, text};
use plumb_status::readiness::{self, Readiness};
use plumb_status::types::{READY, RECONCILING, STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, Dialect, Lag, Severity, Truth, reasons};
use serde::Serialize;
use serde_json::Value;

use crate::Resource;
use crate::timestamp::parse_time;

/// The reason of an object on which no controller has said anything.
pub(crate) const NO_STATUS: &str = "NoStatus";
/// The reason of an object whose only fault is that its status is about an older spec.
pub(crate) const STALE: &str = "Stale";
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

/// An object's own account, reduced to its most telling statement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// How it is doing.
    pub health: Health,
    /// The statement's reason.
    pub reason: String,
    /// The statement's message.
    pub message: String,
    /// Since when that has been so.
    pub since: Option<Timestamp>,
    /// What it says on `Synced`, or on what stands for that in its kind.
    pub synced: Option<Truth>,
    /// What it says on `Ready`, or what its kind's rule makes of it.
    pub ready: Option<Truth>,
    /// Whether it is Ready for its current spec, whatever lags below it. This is what waiting waits for.
    pub is_settled: bool,
    /// Whether it is paused.
    pub is_paused: bool,
    /// Which statement is about an older spec, if one is.
    pub stale: Option<String>,
    /// Whether the statement may be no more than an echo of trouble below it.
    #[serde(skip)]
    pub(crate) may_be_echo: bool,
}

impl Standing {
    /// Judges an object of a kind, which is unknown if the object lives in another cluster.
    pub fn of(object: &Value, resource: Option<&Resource>) -> Self {
        let account = Account::new(object, resource);
        let (ready, synced) = (account.ready(), account.synced().map(|it| it.status));
        let statement = account.statement();
        let is_settled = ready.is_none_or(|ready| ready == Truth::True)
            && account.stale.is_none()
            && account.holding(RECONCILING).is_none()
            && (statement.health == Health::Ready || account.lagging().is_some_and(|lag| lag == statement));
        Self { ready, synced, is_settled, is_paused: account.is_paused(), stale: account.stale, ..statement }
    }

    pub(crate) fn new(health: Health, reason: &str, message: impl Into<String>) -> Self {
        Self { health, reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    /// `Reason: message`, or whichever of the two there is.
    pub fn summary(&self) -> String {
        let parts = [self.reason.as_str(), self.message.as_str()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    /// Whether it is known to be other than it should be.
    pub(crate) fn is_troubled(&self) -> bool {
        self.health > Health::Unknown
    }

    fn told_by(health: Health, condition: &Condition) -> Self {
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

    fn echo_if(self, may_be_echo: bool) -> Self {
        Self { may_be_echo, ..self }
    }
}

struct Account<'a> {
    object: &'a Value,
    conditions: Vec<Condition>,
    builtin: Option<Readiness>,
    /// Nothing without a status subresource, where every status write raises the generation.
    generation: Option<i64>,
    expects_report: bool,
    stale: Option<String>,
}

impl<'a> Account<'a> {
    fn new(object: &'a Value, resource: Option<&Resource>) -> Self {
        let mut account = Self {
            object,
            conditions: Condition::all_of(object),
            builtin: readiness::of_builtin(object),
            generation: object["metadata"]["generation"].as_i64().filter(|_| resource.is_none_or(|it| it.has_status)),
            expects_report: resource.is_some_and(Resource::expects_report),
            stale: None,
        };
        account.stale = account.staleness();
        account
    }

    fn statement(&self) -> Standing {
        let rules = [
            Self::paused,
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
            Some(ready) => Standing { message: String::new(), ..Standing::told_by(Health::Ready, ready) },
            None => Standing::new(Health::Ready, "Exists", ""),
        })
    }

    fn first_of(&self, types: &[&str]) -> Option<&Condition> {
        types.iter().find_map(|r#type| self.conditions.iter().find(|condition| condition.r#type == *r#type))
    }

    fn holding(&self, r#type: &str) -> Option<&Condition> {
        self.first_of(&[r#type]).filter(|condition| condition.is_true())
    }

    fn is_package(&self) -> bool {
        text(&self.object["apiVersion"]).starts_with(PACKAGES)
    }

    fn synced(&self) -> Option<&Condition> {
        self.first_of(if self.is_package() { &["Installed"] } else { &[SYNCED, Dialect::ACK.synced] })
    }

    /// ACK had no `Ready` before November 2025.
    fn ready_condition(&self) -> Option<&Condition> {
        if self.is_package() {
            let parts = ["Healthy", "RevisionHealthy", "RuntimeHealthy"].map(|it| self.first_of(&[it]));
            return parts.into_iter().flatten().min_by_key(|condition| condition.is_true());
        }
        self.first_of(&[READY, Dialect::ACK.synced, "Established"]).filter(|_| self.builtin.is_none())
    }

    fn ready(&self) -> Option<Truth> {
        self.builtin.as_ref().map(|it| it.is_usable().into()).or(self.ready_condition().map(|it| it.status))
    }

    fn is_paused(&self) -> bool {
        self.object["metadata"]["annotations"][PAUSED] == "true" && self.builtin.is_none()
            || self.synced().is_some_and(|synced| synced.reason == reasons::RECONCILE_PAUSED)
    }

    /// Go leaves a generation of 0 where it has none to report.
    fn older(&self, reported: Option<i64>) -> Option<i64> {
        reported.filter(|reported| *reported != 0 && self.generation.is_some_and(|current| *reported < current))
    }

    fn staleness(&self) -> Option<String> {
        let current = self.generation?;
        let conditions = [self.ready_condition(), self.synced()].into_iter().flatten();
        let statements = conditions.map(|condition| (condition.r#type.as_str(), condition.observed_generation));
        let mut statements = statements.chain([("the status", self.object["status"]["observedGeneration"].as_i64())]);
        let (what, about) =
            statements.find_map(|(what, reported)| Some((what, self.older(reported).filter(|it| *it > 0)?)))?;
        Some(format!("{what} is about generation {about}, not {current}"))
    }

    /// An error about an older spec is not final: the edit may be its cure.
    fn error(&self, health: Health, condition: &Condition) -> Standing {
        let is_old = self.older(condition.observed_generation).is_some();
        Standing::told_by(if is_old { Health::Pending } else { health }, condition)
    }

    fn paused(&self) -> Option<Standing> {
        let said = self.synced().filter(|synced| synced.reason == reasons::RECONCILE_PAUSED);
        let unsaid = || Standing::new(Health::Paused, reasons::RECONCILE_PAUSED, format!("{PAUSED} is true"));
        self.is_paused().then(|| said.map_or_else(unsaid, |synced| Standing::told_by(Health::Paused, synced)))
    }

    fn stalled(&self) -> Option<Standing> {
        if let Some(Readiness::Failed(why)) = &self.builtin {
            return Some(self.by_rule(Health::Stalled, "Failed", why));
        }
        let stalled = self.holding("ACK.Terminal").or_else(|| self.holding(STALLED))?;
        Some(self.error(Health::Stalled, stalled).echo_if(stalled.reason == reasons::RESOURCE_FAILING))
    }

    fn failing(&self) -> Option<Standing> {
        let denied = |r#type| self.first_of(&[r#type]).filter(|condition| condition.is_false());
        let retried = || self.first_of(&[Dialect::ACK.synced]).filter(|it| it.reason == reasons::RECONCILE_ERROR);
        let failed =
            denied(SYNCED).or_else(|| denied("LastAsyncOperation")).or_else(|| self.holding("ACK.Recoverable"));
        // ACK's own message says no more than that a reference is not resolved, and then why.
        let waits = self.first_of(&["ACK.ReferencesResolved"]).is_some_and(|resolved| !resolved.is_true());
        Some(self.error(Health::Failing, failed.or_else(retried)?).echo_if(waits))
    }

    fn deleting(&self) -> Option<Standing> {
        let metadata = &self.object["metadata"];
        let finalizers = some_of(items(&metadata["finalizers"]).iter().map(text));
        let message = if finalizers.is_empty() { finalizers } else { format!("waits for the finalizers {finalizers}") };
        let began = metadata["deletionTimestamp"].as_str()?;
        Some(Standing::new(Health::Deleting, reasons::DELETING, message).since(began).echo_if(true))
    }

    /// A package has no `Synced`. An error shows as words beside a False that could otherwise mean "not yet".
    fn broken_package(&self) -> Option<Standing> {
        let is_error = |it: &&Condition| it.is_false() && !it.message.is_empty() && !it.message.starts_with("Waiting");
        let conditions = [self.synced(), self.ready_condition()];
        let error = conditions.into_iter().flatten().find(is_error).filter(|_| self.is_package())?;
        Some(self.error(Health::Failing, error).echo_if(error.r#type == "Healthy"))
    }

    fn unready(&self) -> Option<Standing> {
        if let Some(verdict) = &self.builtin {
            let reason = if verdict.is_usable() { reasons::CATCHING_UP } else { reasons::UNAVAILABLE };
            return Some(self.by_rule(Health::Pending, reason, verdict.why()?));
        }
        let unmet = [self.first_of(&["ACK.ReferencesResolved"]), self.ready_condition(), self.synced()];
        if let Some(unmet) = unmet.into_iter().flatten().find(|condition| !condition.is_true()) {
            let is_failing = self.lagging().is_some_and(|lag| lag.health == Health::Failing);
            return Some(
                Standing::told_by(if is_failing { Health::Failing } else { Health::Pending }, unmet).echo_if(true),
            );
        }
        let is_unseen = self.expects_report || self.object["status"]["observedGeneration"] == -1;
        let silence = Standing::new(Health::Pending, NO_STATUS, "no controller has said whether it is ready");
        (is_unseen && self.ready_condition().is_none()).then(|| silence.since(self.created()))
    }

    /// Ready, while something below it has not caught up.
    fn lagging(&self) -> Option<Standing> {
        let behind = self.first_of(&[UP_TO_DATE]).filter(|it| it.is_false() && reasons::LAGGING.contains(&&*it.reason));
        let lag = behind.or_else(|| self.holding(RECONCILING))?;
        let is_failing = matches!(&*lag.reason, reasons::RESOURCE_FAILING | reasons::UPDATE_FAILED);
        Some(self.error(if is_failing { Health::Failing } else { Health::Pending }, lag).echo_if(true))
    }

    fn behind(&self) -> Option<Standing> {
        let edits = items(&self.object["metadata"]["managedFields"]).iter().filter(|it| it["subresource"] != "status");
        let since = edits.filter_map(|entry| parse_time(text(&entry["time"]))).max();
        self.stale
            .as_ref()
            .map(|_| Standing { since, ..Standing::new(Health::Pending, STALE, "it has not acted on its latest spec") })
    }

    /// Whatever else a composite would wait for. Generations are left to [`Self::behind`].
    fn busy(&self) -> Option<Standing> {
        let Lag { severity, cause } = Lag::of(self.object, false)?;
        let health = if severity == Severity::Pending { Health::Pending } else { Health::Failing };
        Some(self.by_rule(health, reasons::CATCHING_UP, &cause))
    }

    /// A rule gives no time, so that of its latest transition stands in.
    fn by_rule(&self, health: Health, reason: &str, why: &str) -> Standing {
        let transitions = self.conditions.iter().map(|condition| condition.last_transition_time.as_str());
        Standing::new(health, reason, why).since(transitions.max().unwrap_or(self.created()))
    }

    fn created(&self) -> &str {
        text(&self.object["metadata"]["creationTimestamp"])
    }
}

#[cfg(test)]
mod tests;
