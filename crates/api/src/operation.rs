//! Operations, which run a pipeline once, and the two kinds that create them.

mod triggers;

use std::sync::Arc;

use plumb_object::{Kind, Metadata};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::triggers::{
    ConcurrencyPolicy, CronOperation, CronOperationSpec, Template, TemplateMetadata, Trigger, TriggerStatus,
    WatchOperation, WatchOperationSpec, WatchOperationStatus, WatchTarget,
};
use crate::composition::{Mode, PipelineStep};
use crate::crd::{Column, Crd};
use crate::meta::is_default;

const API_VERSION: &str = "ops.crossplane.io/v1alpha1";
const DEFAULT_RETRY_LIMIT: i64 = 5;

/// Runs a pipeline of functions once, and applies the resources that it returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What to run.
    pub spec: OperationSpec,
    /// What came of it.
    #[serde(default)]
    pub status: OperationStatus,
}

impl Kind for Operation {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "Operation";
    const PLURAL: &str = "operations";
}

/// What an Operation runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationSpec {
    /// How the work is done. Pipeline is the only way.
    #[serde(default)]
    pub mode: Mode,
    /// The functions to run, in order. Each receives what the one before it desired.
    #[schemars(length(min = 1, max = 99))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["step"]))]
    pub pipeline: Vec<PipelineStep>,
    /// How many attempts may fail before the Operation has failed for good. It is 5 unless set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_limit: Option<i64>,
}

impl OperationSpec {
    /// The number of failed attempts that ends the Operation.
    pub fn retry_limit(&self) -> i64 {
        self.retry_limit.unwrap_or(DEFAULT_RETRY_LIMIT)
    }
}

/// What an Operation has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    /// What is known about the Operation. Succeeded is Unknown until it has finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many attempts have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: i64,
    /// The outputs of the steps that returned one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipeline: Vec<StepOutput>,
    /// The resources that were applied, in any attempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_resource_refs: Vec<plumb_object::ObjectRef>,
}

/// What one step reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepOutput {
    /// The step's name.
    pub step: String,
    /// Its output, in a shape that the function defines.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub output: Option<Arc<Value>>,
}

pub(crate) fn crds() -> [Crd; 3] {
    let synced = || Column::condition("SYNCED", "Synced");
    let date = |name, path: &str| Column { r#type: "date".into(), ..Column::text(name, path) };
    let times = || {
        let last_success = date("LAST SUCCESS", ".status.lastSuccessfulTime");
        [date("LAST SCHEDULE", ".status.lastScheduleTime"), last_success, Column::age()]
    };
    let count = Column { r#type: "integer".into(), ..Column::text("COUNT", ".status.watchingResources") };
    [
        Crd::of::<Operation>().short_names(&["ops"]).columns([
            synced(),
            Column::condition("SUCCEEDED", "Succeeded"),
            Column::age(),
        ]),
        Crd::of::<CronOperation>()
            .short_names(&["cronops"])
            .columns([Column::text("SCHEDULE", ".spec.schedule"), synced()])
            .columns([Column::condition("SCHEDULING", "Scheduling")])
            .columns(times()),
        Crd::of::<WatchOperation>()
            .short_names(&["watchops"])
            .columns([Column::text("KIND", ".spec.watch.kind"), count, synced()])
            .columns([Column::condition("WATCHING", "Watching")])
            .columns(times()),
    ]
    .map(|crd| crd.categories(&["crossplane"]).reconciled())
}
