//! The result of a reconcile, from which the status is derived.

use serde_json::{Map, Value};

use crate::types::{READY, SUPPORTED_FIELDS, SYNCED, UP_TO_DATE};
use crate::{Condition, reasons};

/// The one result of a reconcile, however it ended. [`Report::merge`] turns it into a status.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// How far the reconcile got, which decides what becomes of the conditions that it does not state.
    pub completion: Completion,
    /// Conditions about the evaluated generation. To leave `Ready` True under an older one, omit it.
    pub conditions: Vec<Condition>,
    /// What happens next.
    pub activity: Activity,
    /// The other status fields. Without them, the old ones stay.
    pub fields: Option<Map<String, Value>>,
    /// Status fields to set on top of `fields` or, without those, on top of the old ones.
    pub amendments: Map<String, Value>,
    /// Whether nothing is lost if this report waits briefly for a better one.
    pub may_wait: bool,
}

/// How far a reconcile got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It saw everything, so the writer's earlier conditions go unless they are restated or permanent.
    Complete,
    /// It acted on the spec and broke off. Earlier conditions stay.
    Failed,
    /// It broke off in the very work that its further conditions come from, so those turn Unknown.
    Aborted,
    /// It has not acted on the spec. Earlier conditions and `status.observedGeneration` stay.
    Deferred,
}

/// The `Reconciling` and `Stalled` conditions, of which at most one is present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Neither condition is present.
    Settled,
    /// Whichever condition was present stays.
    Unchanged,
    /// Catching up or retrying.
    Reconciling {
        /// Why, in one word.
        reason: String,
        /// Why, for people.
        message: String,
    },
    /// Waiting for a person.
    Stalled {
        /// Why, in one word.
        reason: String,
        /// What they should look at.
        message: String,
    },
}

impl Activity {
    /// Work is under way.
    pub fn progressing(message: impl Into<String>) -> Self {
        Self::Reconciling { reason: reasons::PROGRESSING.into(), message: message.into() }
    }
}

impl Report {
    /// The reconcile did its work, and has yet to say how things stand.
    pub fn synced() -> Self {
        Self::new(Completion::Complete, Activity::Settled).with(Condition::new(
            SYNCED,
            true,
            reasons::RECONCILE_SUCCESS,
        ))
    }

    /// The reconcile did its work, and all is well.
    pub fn ready() -> Self {
        Self::synced().with(Condition::new(READY, true, reasons::AVAILABLE)).with(Condition::new(
            UP_TO_DATE,
            true,
            reasons::OBSERVE_MATCHED,
        ))
    }

    /// The reconcile did its work, and the thing is not usable yet.
    pub fn waiting(message: &str) -> Self {
        Self::synced()
            .with(Condition::new(READY, false, reasons::CREATING).because(message))
            .with(Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(message))
            .with_activity(Activity::progressing(message))
    }

    /// The reconcile could not do its work, and will be retried.
    pub fn failed(message: &str) -> Self {
        let retrying =
            Activity::Reconciling { reason: reasons::PROGRESSING_WITH_RETRY.into(), message: message.into() };
        Self::new(Completion::Failed, retrying)
            .with(Condition::new(SYNCED, false, reasons::RECONCILE_ERROR).because(message))
            .with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_FAILED).because(message))
    }

    /// The reconcile could not do its work, and no retry would help.
    pub fn stalled(reason: &str, message: &str) -> Self {
        Self::failed(message).with_activity(Activity::Stalled { reason: reason.into(), message: message.into() })
    }

    /// The object is paused.
    pub fn paused(message: &str) -> Self {
        Self::new(Completion::Deferred, Activity::Unchanged)
            .with(Condition::new(SYNCED, false, reasons::RECONCILE_PAUSED).because(message))
    }

    /// The reconcile is still waiting for a slow call.
    pub fn slow(message: &str) -> Self {
        Self::new(Completion::Deferred, Activity::progressing(message))
    }

    /// The object is being deleted.
    pub fn deleting(message: &str) -> Self {
        Self::synced()
            .with(Condition::new(READY, false, reasons::DELETING).because(message))
            .with(Condition::new(UP_TO_DATE, false, reasons::DELETING).because(message))
            .with_activity(Activity::Reconciling { reason: reasons::DELETING.into(), message: message.into() })
    }

    /// Adds `Ready=False` to a failure that leaves the object unusable. An earlier `Ready=True` would otherwise stay.
    #[must_use]
    pub fn unusable(self) -> Self {
        let error = self.error().unwrap_or_default().to_owned();
        self.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(error))
    }

    /// Gives `Ready` and `UpToDate` the reason `Deleting`, for a failure of an object that is being deleted.
    #[must_use]
    pub fn while_deleting(self) -> Self {
        let error = self.error().unwrap_or_default().to_owned();
        let deleting = |r#type| Condition::new(r#type, false, reasons::DELETING).because(&error);
        self.with(deleting(READY)).with(deleting(UP_TO_DATE))
    }

    /// Adds that another writer fights for a field, unless the report has something worse to say.
    #[must_use]
    pub fn contested(self, cause: &str) -> Self {
        if self.error().is_some() || matches!(self.activity, Activity::Stalled { .. }) {
            return self;
        }
        self.with(Condition::new(UP_TO_DATE, false, reasons::FIELD_CONFLICT).because(cause))
    }

    /// What can still be said when this report is refused, or the work after it fails: the error, and any loss of readiness.
    #[must_use]
    pub fn refused(&self, message: &str) -> Self {
        let unready = self.condition(READY).filter(|ready| !ready.is_true());
        let mut report = Self::failed(message);
        for condition in [unready, self.condition(SUPPORTED_FIELDS)].into_iter().flatten() {
            report = report.with(condition.clone());
        }
        report
    }

    /// States a condition, in place of any earlier one of its type.
    #[must_use]
    pub fn with(mut self, condition: Condition) -> Self {
        match self.conditions.iter_mut().find(|stated| stated.r#type == condition.r#type) {
            Some(stated) => *stated = condition,
            None => self.conditions.push(condition),
        }
        self
    }

    /// Says what happens next.
    #[must_use]
    pub fn with_activity(mut self, activity: Activity) -> Self {
        self.activity = activity;
        self
    }

    /// The condition of one type, if the report states it.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// The error that kept the reconcile from its work.
    pub fn error(&self) -> Option<&str> {
        let synced = self.condition(SYNCED).filter(|synced| synced.reason == reasons::RECONCILE_ERROR)?;
        Some(&synced.message)
    }

    fn new(completion: Completion, activity: Activity) -> Self {
        Self { completion, conditions: Vec::new(), activity, fields: None, amendments: Map::new(), may_wait: false }
    }
}

/// Cuts text that would bloat the object which carries it.
pub(crate) fn shorten(mut text: String, max_bytes: usize) -> String {
    const ELLIPSIS: char = '…';
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - ELLIPSIS.len_utf8()));
        text.push(ELLIPSIS);
    }
    text
}
