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

use super::trigger::{Created, Vitality};
use crate::backend::api_or_wait;

const WATCHING: Vitality =
    Vitality { r#type: "Watching", active: "WatchActive", paused: "WatchPaused", broken: "WatchFailed" };
const WATCHED: WatchSpec = WatchSpec { role: "WatchOperationResource", predicate: Predicate::Everything };

pub(super) struct WatchOperations;

impl Reconciler for WatchOperations {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        // Crossplane leaves one. Nothing here needs it, since a watch ends with its last reader.
        if ctx.object().is_deleting() {
            ctx.remove_finalizer(finalizer::WATCH_OPERATION).await?;
        }
        if let Some(report) = WATCHING.at_rest(&ctx.object()) {
            return Ok(report);
        }
        let watch = ctx.object().view::<WatchOperation>()?;
        if let Some(report) = WATCHING.bad_template(&watch.spec.trigger) {
            return Ok(report);
        }
        let invalid = |why: String| Ok(WATCHING.broken(Report::stalled("InvalidWatch", &why)));
        if let Err(why) = check_labels(&watch.spec.watch.match_labels) {
            return invalid(format!("spec.watch.matchLabels: {why}"));
        }
        let Seen { matching, outside, refusal } = match Seen::read(ctx, &watch).await {
            Ok(seen) => seen,
            Err(error) => return Ok(WATCHING.broken(Report::failed(&format!("spec.watch: {error}")))),
        };
        let created = Created::read::<WatchOperation>(ctx, label::WATCH_OPERATION, &watch.status.trigger).await?;
        let now = Timestamp::now();
        let handled = AlreadyHandled::of(&watch, now.duration_since(Run::of(&*ctx.object().content()?).created));
        let plan = match plan_watch(&handled.put_on_record(&matching), &matching, &outside, &created.history, now) {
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
        if let Err(error) = created.start(ctx, &plan.effects).await {
            return Ok(WATCHING.broken(Report::failed(&error.to_string())));
        }
        created.tidy(ctx, &plan.effects).await?;
        Ok(Report { fields: json!(plan.status).as_object().cloned(), ..judge(plan.waiting, refusal) })
    }
}

fn judge(waiting: usize, refusal: Option<String>) -> Report {
    let report = Report::ready().with(refusal.map_or_else(
        || WATCHING.active(),
        |why| Condition::new(WATCHING.r#type, false, WATCHING.broken).because(format!("polling instead: {why}")),
    ));
    if waiting == 0 {
        return report;
    }
    let why = format!("changes that wait for an Operation to finish: {waiting}");
    let behind = Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(&why);
    report.with(behind).with_activity(Activity::progressing(why))
}

/// The watched objects as they are now.
struct Seen {
    matching: Vec<WatchedObject>,
    /// Those on record that exist, and no longer match.
    outside: Vec<WatchedObject>,
    /// Why they can be read but not watched.
    refusal: Option<String>,
}

impl Seen {
    async fn read(ctx: &ReconcileContext, watch: &WatchOperation) -> Result<Self, ReconcileError> {
        let WatchTarget { api_version, kind, match_labels, namespace } = &watch.spec.watch;
        let api = api_or_wait(ctx, &TypeRef::new(api_version, kind)).await?;
        let selector = Selector { namespace: namespace.clone(), labels: match_labels.clone() };
        let matching = ctx.select(&api, selector, WATCHED).await?;
        let present: HashSet<&Key> = matching.iter().map(|object| object.key()).collect();
        let recorded = watch.status.handled_versions.keys().map(|key| key_in(&api, key));
        let mut outside = Vec::new();
        for key in recorded.filter(|key| !present.contains(key) && key.is_addressable()).collect::<Vec<_>>() {
            outside.extend(ctx.get(&api, &key, WATCHED).await?.as_deref().map(sighting));
        }
        let refusal = ctx.watch_refusal(&api, WATCHED).await;
        Ok(Self { matching: matching.iter().map(|object| sighting(object)).collect(), outside, refusal })
    }
}

fn key_in(api: &Api, recorded: &str) -> Key {
    let (namespace, name) = WatchedObject::split_key(recorded);
    api.key(namespace, name)
}

fn sighting(object: &Object) -> WatchedObject {
    let key = object.key();
    WatchedObject {
        namespace: key.namespace().map(str::to_owned),
        name: key.name().to_owned(),
        uid: object.uid().to_owned(),
        version: object.resource_version().to_owned(),
        deleting_since: object.is_deleting().then(|| object.metadata().deletion_timestamp.clone()).flatten(),
    }
}
