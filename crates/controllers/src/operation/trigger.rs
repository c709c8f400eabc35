//! What the controllers for CronOperations and WatchOperations have in common.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::names::annotation;
use plumb_api::operation::{Operation, Trigger, TriggerStatus};
use plumb_client::{Api, Key, Object, Propagation, Selector};
use plumb_engine::in_parallel;
use plumb_engine::operation::{Effects, History, Run, is_named_after, trigger_label};
use plumb_object::{Kind, OwnerReference, TypeRef, check_labels};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde_json::{Value, json};

pub(super) const CREATE_OPERATION: &str = "CreateOperation";
const OPERATIONS: WatchSpec = WatchSpec { role: "Operation", predicate: Predicate::Everything };

/// The condition that says whether a trigger is at work, and its reasons.
pub(super) struct TriggerCondition {
    pub(super) r#type: &'static str,
    pub(super) active: &'static str,
    pub(super) paused: &'static str,
    pub(super) failed: &'static str,
}

impl TriggerCondition {
    /// The report on a trigger that must create nothing. The runtime's report of a pause would leave the
    /// condition True.
    pub(super) fn paused_or_deleting(&self, trigger: &Object) -> Option<Report> {
        if trigger.metadata().is_paused() {
            let why = format!("It creates no Operation while it has the annotation {}", annotation::PAUSED);
            return Some(Report::paused(&why).with(Condition::new(self.r#type, false, self.paused)));
        }
        trigger.is_deleting().then(|| Report::deleting("waiting for its finalizers"))
    }

    /// The report on a template from which no Operation could be created.
    pub(super) fn invalid_template(&self, trigger: &Trigger) -> Option<Report> {
        let why = check_labels(&trigger.operation_template.metadata.labels).err()?;
        Some(self.failed(Report::stalled("InvalidTemplate", &format!("spec.operationTemplate.metadata.labels: {why}"))))
    }

    pub(super) fn active(&self) -> Condition {
        Condition::new(self.r#type, true, self.active)
    }

    pub(super) fn failed(&self, failure: Report) -> Report {
        let why = failure.error().unwrap_or_default().to_owned();
        failure.unusable().with(Condition::new(self.r#type, false, self.failed).because(why))
    }
}

/// The Operations that one trigger has created.
pub(super) struct OwnedOperations {
    api: Api,
    by_name: HashMap<String, Arc<Object>>,
    pub(super) history: History,
}

impl OwnedOperations {
    /// Reads the Operations of the `K` that is being reconciled, and adopts any that have lost their owner.
    pub(super) async fn read<K: Kind>(
        ctx: &ReconcileContext,
        label: &str,
        status: &TriggerStatus,
    ) -> Result<Self, ReconcileError> {
        let api = ctx.cluster().api_of::<Operation>().await?;
        let trigger = ctx.object().metadata();
        let mut objects = ctx.select(&api, Selector::label(label, &trigger_label(&trigger.name)), OPERATIONS).await?;
        // `kubectl replace` takes the label too, from an Operation that the concurrency policy must still count.
        for running in &status.running_operation_refs {
            let key = Key::named(&running.name);
            if key.is_addressable() && objects.iter().all(|object| *object.key() != key) {
                objects.extend(ctx.get(&api, &key, OPERATIONS).await?);
            }
        }
        let mut by_name = HashMap::new();
        let mut history = History::default();
        for mut object in objects {
            match object.metadata().controller() {
                Some(owner) if owner.uid == trigger.uid => {}
                None if is_named_after(&trigger.name, object.key().name()) && !object.is_deleting() => {
                    object = adopt::<K>(ctx, &api, &object, label).await?;
                }
                _ => continue,
            }
            let run = Run::of(&*object.json()?);
            // One that is deleted before it has finished never will, and must not hold up the next.
            if run.ending.is_some() || !object.is_deleting() {
                by_name.insert(run.name.clone(), object);
                history.0.push(run);
            }
        }
        Ok(Self { api, by_name, history })
    }

    /// Deletes the running Operations that are to be replaced, and creates the new ones.
    pub(super) async fn start(&self, ctx: &ReconcileContext, effects: &Effects) -> Result<(), ReconcileError> {
        self.delete(&effects.replace).await?;
        for name in &effects.replace {
            ctx.record(Event::normal("ReplaceRunningOperation", format!("Deleted {name} to make way for a newer run")));
        }
        let creations = effects.create.iter().map(|operation| self.create(operation));
        in_parallel(creations.collect()).await.into_iter().collect()
    }

    /// Deletes what is beyond the history limits.
    pub(super) async fn prune_history(&self, ctx: &ReconcileContext, effects: &Effects) -> Result<(), ReconcileError> {
        if effects.unfinished {
            ctx.run_again_within(std::time::Duration::ZERO);
        }
        self.delete(&effects.expire).await
    }

    /// An Operation is named after what triggered it, so a conflict means that it was created earlier.
    async fn create(&self, operation: &Value) -> Result<(), ReconcileError> {
        match self.api.create(operation).await {
            Err(error) if !error.is_conflict() => {
                Err(ReconcileError::from(error).while_trying_to("create an Operation"))
            }
            _ => Ok(()),
        }
    }

    async fn delete(&self, names: &[String]) -> Result<(), ReconcileError> {
        let objects = names.iter().filter_map(|name| self.by_name.get(name)).filter(|object| !object.is_deleting());
        let deletions = objects.map(|object| self.api.delete(object, Propagation::Background));
        let deleted: Result<(), _> = in_parallel(deletions.collect()).await.into_iter().collect();
        deleted.map_err(|error| ReconcileError::from(error).while_trying_to("delete an Operation"))
    }
}

/// Gives an Operation the owner reference and the label that a restore or `kubectl replace` has taken from it.
async fn adopt<K: Kind>(
    ctx: &ReconcileContext,
    api: &Api,
    operation: &Object,
    label: &str,
) -> Result<Arc<Object>, ReconcileError> {
    // The reference may be missing because the trigger is being deleted with `--cascade=orphan`.
    ctx.confirm_object().await?;
    let trigger = ctx.object().metadata();
    let mut owners = operation.metadata().owner_references.clone();
    owners.push(OwnerReference::controlled_by(TypeRef::of::<K>(), &trigger));
    let metadata = json!({"labels": {label: trigger_label(&trigger.name)}, "ownerReferences": owners});
    match api.merge(operation, json!({"metadata": metadata})).await {
        Err(error) if error.is_conflict() || error.is_not_found() => Err(ReconcileError::Stale),
        adopted => adopted.map_err(|error| ReconcileError::from(error).while_trying_to("take back an Operation")),
    }
}
