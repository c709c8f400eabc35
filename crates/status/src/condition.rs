//! A Kubernetes condition.

use plumb_object::json::{items, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The condition types that the contract defines.
pub mod types {
    /// The last reconcile could do its work.
    pub const SYNCED: &str = "Synced";
    /// The thing is usable.
    pub const READY: &str = "Ready";
    /// The whole tree has caught up.
    pub const UP_TO_DATE: &str = "UpToDate";
    /// Present while catching up or retrying.
    pub const RECONCILING: &str = "Reconciling";
    /// Present while nothing will be retried until a person acts.
    pub const STALLED: &str = "Stalled";
    /// False while the object uses a field that Plumbline does not act on, and otherwise absent.
    pub const SUPPORTED_FIELDS: &str = "SupportedFields";
    /// upjet's: False while an operation runs. Only its client for the Terraform CLI sets it.
    pub const ASYNC_OPERATION: &str = "AsyncOperation";
    /// upjet's: whether the last operation that ran in the background succeeded.
    pub const LAST_ASYNC_OPERATION: &str = "LastAsyncOperation";
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// There is no evidence either way.
    #[default]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One statement about an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the statement is about. An object has at most one condition of each type.
    pub r#type: String,
    /// Whether it holds: True, False or Unknown.
    #[schemars(with = "String")]
    pub status: ConditionStatus,
    /// Why, in one word that programs can rely on.
    pub reason: String,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The generation of the spec that the statement is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

impl Condition {
    /// A condition that the runtime has yet to stamp with a generation and a time.
    pub fn new(r#type: impl Into<String>, status: impl Into<ConditionStatus>, reason: impl Into<String>) -> Self {
        Self { r#type: r#type.into(), status: status.into(), reason: reason.into(), ..Self::default() }
    }

    /// Adds the message.
    #[must_use]
    pub fn because(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// The condition of one type on any object.
    pub fn of(object: &Value, r#type: &str) -> Option<Self> {
        entries(object).iter().find(|entry| entry["type"] == r#type).map(Self::read)
    }

    /// All conditions of any object, in its order.
    pub fn all_of(object: &Value) -> Vec<Self> {
        entries(object).iter().map(Self::read).collect()
    }

    /// Whether the status is True.
    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    /// Whether the status is False, which Unknown is not.
    pub fn is_false(&self) -> bool {
        self.status == ConditionStatus::False
    }

    /// The message or, without one, the reason.
    pub fn explanation(&self) -> &str {
        if self.message.is_empty() { &self.reason } else { &self.message }
    }

    /// Other controllers write all sorts of things, so a field of the wrong type counts as absent.
    fn read(entry: &Value) -> Self {
        let field = |name: &str| text(&entry[name]).to_owned();
        Self {
            r#type: field("type"),
            status: ConditionStatus::deserialize(&entry["status"]).unwrap_or_default(),
            reason: field("reason"),
            message: field("message"),
            observed_generation: entry["observedGeneration"].as_i64(),
            last_transition_time: field("lastTransitionTime"),
        }
    }
}

fn entries(object: &Value) -> &[Value] {
    items(&object["status"]["conditions"])
}
