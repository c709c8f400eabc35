//! Objects, as a provider of the managed lifecycle.
//!
//! Each reconcile connects to a `Target`. That is a `LiveTarget`, which applies the manifest, or `DeletingTargets` once
//! the Object is being deleted. `record` has what the Object must clean up, `deletion_rules` what it may delete, and
//! `sharing` what follows when other Objects have the same target.

mod accessors;
mod at_provider;
mod commands;
mod connection_details;
mod deleting_targets;
mod deletion;
mod deletion_rules;
mod difference;
mod field_manager;
mod job;
mod job_finalizer;
mod live_target;
mod manifest;
mod other_objects;
mod readiness;
mod record;
mod references;
mod referents;
mod restore;
mod secrecy;
mod sharing;
mod target;

use std::sync::Arc;

use plumb_client::Api;
use plumb_managed::{Failure, Intent, Policy, Provider};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use plumb_status::types::UP_TO_DATE;
use plumb_status::{Event, Report, reasons};
use serde_json::{Value, json};

pub use self::accessors::observed_target;
use self::accessors::policy_of;
pub(crate) use self::accessors::{invalid, spec_of};
use self::deleting_targets::DeletingTargets;
pub use self::deletion_rules::{ReplacedTarget, TargetAction, is_target, replaced_target, targets_on_deletion};
use self::field_manager::FieldManager;
use self::live_target::LiveTarget;
use self::record::Record;
pub(crate) use self::referents::ReferentLocks;
use self::target::Target;
use crate::Context;
use crate::access::Client;
use crate::api::object::Spec;

const TARGETS: WatchSpec = WatchSpec { role: "ExternalResource", predicate: Predicate::Everything };

pub(crate) struct Objects(pub(crate) Arc<Context>);

/// What is remembered about one Object.
#[derive(Default)]
pub(crate) struct Memory {
    /// Keeps the client shared, and so its connections open.
    client: Option<Client>,
    query: Option<readiness::CachedQuery>,
    /// Why the target is polled, if it is.
    unwatched: Option<String>,
    /// What this reconcile reports in place of the stored `status.atProvider`, unless it sees the target.
    redacted: Option<Value>,
}

impl Provider for Objects {
    type Memory = Memory;
    type External = Target;

    async fn policy(&self, ctx: &ReconcileContext) -> Result<Policy, Failure> {
        policy_of(&*ctx.object().content()?)
    }

    fn lost_intent(&self, ctx: &ReconcileContext) -> Option<Intent> {
        let object = ctx.object().content().ok()?;
        Some(Record::lost(&object, &spec_of(&object).ok()?)?.intent())
    }

    async fn connect(&self, ctx: &ReconcileContext, policy: Policy, memory: &mut Memory) -> Result<Target, Failure> {
        let spec: Spec = spec_of(&*ctx.object().content()?)?;
        if ctx.object().is_deleting() {
            return Ok(Target::Deleting(Box::new(DeletingTargets::new(&self.0, ctx, spec, policy).await?)));
        }
        memory.redacted = at_provider::hide_in_stored(&self.0, ctx, &spec).await?;
        Ok(Target::Live(Box::new(LiveTarget::new(&self.0, ctx, spec, policy, memory).await?)))
    }

    async fn release(&self, ctx: &ReconcileContext) -> Result<(), Failure> {
        let object = ctx.object().content()?;
        let record = Record::of(&object, &spec_of(&object)?);
        for job in &record.jobs {
            job_finalizer::release(&self.0, ctx, job, None).await?;
        }
        for referent in &record.referents {
            referents::release(&self.0, ctx, referent).await?;
        }
        Ok(())
    }

    /// Adds no condition of its own, as a False one would keep an Object that wraps this one from being `AllTrue`.
    fn finish(
        &self,
        ctx: &ReconcileContext,
        memory: &mut Memory,
        _failure: Option<&Failure>,
        mut report: Report,
    ) -> Report {
        if let Some(redacted) = memory.redacted.take()
            && report.fields.is_none()
        {
            report.amendments.insert("atProvider".into(), redacted);
        }
        if let Ok(object) = ctx.object().content() {
            // This is not done in `connect`, which is not called while the Object waits for other finalizers.
            if ctx.object().is_deleting()
                && let Some(redacted) = at_provider::drop_from_stored(&self.0, &object)
            {
                report.fields.as_mut().unwrap_or(&mut report.amendments).insert("atProvider".into(), redacted);
            }
            if let Some(record) = Record::last_saved(&object) {
                report.amendments.insert(record::STATUS_FIELD.into(), json!(record));
            }
        }
        if let Some(cause) = fight_for_target(ctx, &report) {
            ctx.record(Event::warning(reasons::FIELD_CONFLICT, &cause));
            report = report.contested(&cause);
        }
        if let Some(why) = &memory.unwatched
            && let Some(up_to_date) = report.condition(UP_TO_DATE).cloned()
            && up_to_date.is_true()
        {
            return report.with(up_to_date.because(why));
        }
        report
    }
}

/// Who keeps changing which fields of the target that a report shows, if anyone does.
fn fight_for_target(ctx: &ReconcileContext, report: &Report) -> Option<String> {
    let target = &report.fields.as_ref().filter(|_| !ctx.object().is_deleting())?.get("atProvider")?["manifest"];
    let fight = ctx.fight(&FieldManager::new(ctx.object().key().name(), &[]).name, target.uid())?;
    Some(format!("{}: {}", ObjectRef::to(target), fight.cause))
}

/// Why changes to a kind are found only by polling, if they are. An event says so too.
pub(crate) async fn why_unwatched(ctx: &ReconcileContext, api: &Api, watch: WatchSpec) -> Option<String> {
    let refusal = ctx.watch_refusal(api, watch).await?;
    let message = format!("{} is polled, as it cannot be watched: {refusal}", api.r#type());
    ctx.record(Event::warning("CannotWatch", &message));
    Some(message)
}

/// Whether an Object's target is a Job with a TTL, or was one and has finished.
pub fn has_expiring_job(object: &Value) -> bool {
    Record::last_saved(object).is_some_and(|record| !record.jobs.is_empty() || !record.finished_jobs.is_empty())
}
