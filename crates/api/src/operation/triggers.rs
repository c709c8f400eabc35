//! CronOperations and WatchOperations, which differ only in when they create an Operation.

use std::collections::BTreeMap;

use plumb_object::{Kind, Metadata};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{API_VERSION, OperationSpec};
use crate::NameRef;
use crate::crd::immutable;
use crate::meta::is_default;

/// Creates an Operation on a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CronOperation {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What to run, and when.
    pub spec: CronOperationSpec,
    /// What has run.
    #[serde(default)]
    pub status: TriggerStatus,
}

impl Kind for CronOperation {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "CronOperation";
    const PLURAL: &str = "cronoperations";
}

/// What a CronOperation runs, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronOperationSpec {
    /// Five cron fields (minute, hour, day of month, month, day of week), a name such as @daily, or @every and a
    /// duration. Times are in UTC unless it starts with CRON_TZ= and a time zone.
    pub schedule: String,
    /// How many seconds late a run may still start. Without it, the last run that was missed starts however late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_deadline_seconds: Option<i64>,
    /// The Operations to create, and how many to keep.
    #[serde(flatten)]
    pub trigger: Trigger,
}

/// Creates an Operation whenever an object of some kind appears, changes or goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchOperation {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What to watch, and what to run.
    pub spec: WatchOperationSpec,
    /// What has run.
    #[serde(default)]
    pub status: WatchOperationStatus,
}

impl Kind for WatchOperation {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "WatchOperation";
    const PLURAL: &str = "watchoperations";
}

/// What a WatchOperation watches, and what it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchOperationSpec {
    /// The objects to watch. Each step receives the one that changed as the required resource
    /// ops.crossplane.io/watched-resource.
    pub watch: WatchTarget,
    /// The Operations to create, and how many to keep.
    #[serde(flatten)]
    pub trigger: Trigger,
}

/// Some objects of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchTarget {
    /// Their group and version. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub api_version: String,
    /// Their kind. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub kind: String,
    /// The labels that they must all have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// The only namespace to look in. A cluster-scoped kind ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// What CronOperations and WatchOperations both say about their Operations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trigger {
    /// The Operation to create.
    pub operation_template: Template,
    /// What happens when a run is due and an earlier one has not finished: Allow starts it, Forbid makes it wait, and
    /// Replace deletes the earlier one.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// How many Operations that succeeded are kept.
    #[serde(default = "limit::<3>")]
    pub successful_history_limit: i32,
    /// How many Operations that failed are kept.
    #[serde(default = "limit::<1>")]
    pub failed_history_limit: i32,
}

fn limit<const DEFAULT: i32>() -> i32 {
    DEFAULT
}

/// An Operation without a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Its labels and annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMetadata,
    /// What it runs.
    pub spec: OperationSpec,
}

/// Labels and annotations for the Operations that are created.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What happens when a run is due and an earlier one has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    /// Both run.
    #[default]
    Allow,
    /// The new one waits.
    Forbid,
    /// The earlier one is deleted.
    Replace,
}

/// What a CronOperation or WatchOperation has run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriggerStatus {
    /// What is known about the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the last Operation that was created became due.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_schedule_time: Option<String>,
    /// When an Operation last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub last_successful_time: Option<String>,
    /// The Operations that have not finished.
    #[serde(default)]
    #[schemars(skip_serializing_if = "Vec::is_empty")]
    pub running_operation_refs: Vec<NameRef>,
}

/// What a WatchOperation has run, and for which objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchOperationStatus {
    /// What has run.
    #[serde(flatten)]
    pub trigger: TriggerStatus,
    /// How many objects match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watching_resources: Option<i64>,
    /// The resourceVersion for which each object last got an Operation, by namespace/name. It is what keeps a restart
    /// from repeating or losing a run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub handled_versions: BTreeMap<String, String>,
}
