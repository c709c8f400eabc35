//! Creates the Operations of a WatchOperation.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::operation::{WatchOperation, WatchTarget};
use plumb_client::{Api, Key, Object, Selector};
use plumb_engine::operation::{AlreadyHandled, Run, WatchedObject, plan_watch};
use plumb_object::{TypeRef, check_labels};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::types::UP_TO_DATE;
use plumb_status::{Activity, Condition, Report, reasons};
use serde_json::json;

use super::trigger::{OwnedOperations, TriggerCondition};
use crate::backend::api_or_wait;

const WATCHING: TriggerCondition =
    TriggerCondition { r#type: "Watching", active: "WatchActive", paused: "WatchPaused", failed: "WatchFailed" };
const WATCHED: WatchSpec = WatchSpec { role: "WatchOperationResource", predicate: Predicate::Everything };

pub(super) struct WatchOperations;

impl Reconciler for WatchOperations {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        // Crossplane leaves a finalizer. Nothing here needs it, since a watch ends with its last reader.
        if ctx.object().is_deleting() {
            ctx.remove_finalizer(finalizer::WATCH_OPERATION).await?;
        }
        if let Some(report) = WATCHING.paused_or_deleting(&ctx.object()) {
            return Ok(report);
        }
        let watch = ctx.object().view::<WatchOperation>()?;
        if let Some(report) = WATCHING.invalid_template(&watch.spec.trigger) {
            return Ok(report);
        }
        let invalid = |why: String| Ok(WATCHING.failed(Report::stalled("InvalidWatch", &why)));
        if let Err(why) = check_labels(&watch.spec.watch.match_labels) {
            return invalid(format!("spec.watch.matchLabels: {why}"));
        }
        let WatchedObjects { matching, unmatched, watch_error } = match WatchedObjects::read(ctx, &watch).await {
            Ok(watched) => watched,
            Err(error) => return Ok(WATCHING.failed(Report::failed(&format!("spec.watch: {error}")))),
        };
        let operations =
            OwnedOperations::read::<WatchOperation>(ctx, label::WATCH_OPERATION, &watch.status.trigger).await?;
        let now = Timestamp::now();
        let handled = AlreadyHandled::of(&watch, now.duration_since(Run::of(&*ctx.object().content()?).created));
        let plan = match plan_watch(&handled.put_on_record(&matching), &matching, &unmatched, &operations.history, now)
        {
            Ok(plan) => plan,
            Err(why) => return invalid(why),
        };
        let record = &plan.status.handled_versions;
        let saved = handled.annotation_before(record);
        if watch.metadata.annotations.get(annotation::HANDLED) != saved.as_ref() {
            ctx.patch_object(json!({"metadata": {"annotations": {annotation::HANDLED: saved}}})).await?;
        }
        // A new object enters the annotation once the status has it.
        if record.keys().any(|key| !watch.status.handled_versions.contains_key(key)) {
            ctx.run_again_within(Duration::ZERO);
        }
        if let Err(error) = operations.start(ctx, &plan.effects).await {
            return Ok(WATCHING.failed(Report::failed(&error.to_string())));
        }
        operations.prune_history(ctx, &plan.effects).await?;
        Ok(Report { fields: json!(plan.status).as_object().cloned(), ..report_on(plan.waiting, watch_error) })
    }
}

fn report_on(waiting: usize, watch_error: Option<String>) -> Report {
    let watching = match watch_error {
        None => WATCHING.active(),
        Some(why) => Condition::new(WATCHING.r#type, false, WATCHING.failed).because(format!("polling instead: {why}")),
    };
    let report = Report::ready().with(watching);
    if waiting == 0 {
        return report;
    }
    let why = format!("changes that wait for an Operation to finish: {waiting}");
    let behind = Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(&why);
    report.with(behind).with_activity(Activity::progressing(why))
}

/// The watched objects as they are now.
struct WatchedObjects {
    matching: Vec<WatchedObject>,
    /// The objects in `status.handledVersions` that exist, and no longer match.
    unmatched: Vec<WatchedObject>,
    /// Why the kind can be read but not watched.
    watch_error: Option<String>,
}

impl WatchedObjects {
    async fn read(ctx: &ReconcileContext, watch: &WatchOperation) -> Result<Self, ReconcileError> {
        let WatchTarget { api_version, kind, match_labels, namespace } = &watch.spec.watch;
        let api = api_or_wait(ctx, &TypeRef::new(api_version, kind)).await?;
        let selector = Selector { namespace: namespace.clone(), labels: match_labels.clone() };
        let matching = ctx.select(&api, selector, WATCHED).await?;
        let present: HashSet<&Key> = matching.iter().map(|object| object.key()).collect();
        let mut unmatched = Vec::new();
        for recorded in watch.status.handled_versions.keys() {
            let key = key_in(&api, recorded);
            if !present.contains(&key)
                && key.is_addressable()
                && let Some(object) = ctx.get(&api, &key, WATCHED).await?
            {
                unmatched.push(watched_object(&object));
            }
        }
        let watch_error = ctx.watch_refusal(&api, WATCHED).await;
        Ok(Self { matching: matching.iter().map(|object| watched_object(object)).collect(), unmatched, watch_error })
    }
}

fn key_in(api: &Api, recorded: &str) -> Key {
    let (namespace, name) = WatchedObject::split_key(recorded);
    api.key(namespace, name)
}

fn watched_object(object: &Object) -> WatchedObject {
    let key = object.key();
    WatchedObject {
        namespace: key.namespace().map(str::to_owned),
        name: key.name().to_owned(),
        uid: object.uid().to_owned(),
        version: object.resource_version().to_owned(),
        deleting_since: if object.is_deleting() { object.metadata().deletion_timestamp.clone() } else { None },
    }
}
