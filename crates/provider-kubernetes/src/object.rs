//! Objects, as a provider of the managed lifecycle.

mod cowriters;
mod details;
mod difference;
mod disposal;
mod former;
mod job;
mod kept;
mod leaving;
mod manifest;
mod namesakes;
mod others;
mod ownership;
mod readiness;
mod record;
mod references;
mod restore;
mod secrecy;
mod showing;
mod target;

use std::sync::Arc;

use plumb_api::decode;
use plumb_managed::{Failure, Intent, Policy, Provider, Stage};
use plumb_runtime::{Api, Object, Predicate, ReconcileContext, WatchSpec};
use plumb_status::types::UP_TO_DATE;
use plumb_status::{Event, Report};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::former::{Fate, replaced_target, targets_on_deletion};
use self::kept::Kept;
use self::leaving::Leaving;
use self::record::Record;
pub(crate) use self::references::Turns;
use self::target::Target;
use crate::Context;
use crate::access::Client;
use crate::api::object::{Policies, Spec};

const TARGETS: WatchSpec = WatchSpec { role: "ExternalResource", predicate: Predicate::Everything };

pub(crate) struct Objects(pub(crate) Arc<Context>);

/// What is remembered about one Object.
#[derive(Default)]
pub(crate) struct Memory {
    /// Keeps the client shared, and so its connections open.
    client: Option<Client>,
    query: Option<readiness::Compiled>,
    /// Why the target is polled, if it is.
    unwatched: Option<String>,
    /// What this pass reports in place of the stored `status.atProvider`, unless it sees the target.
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
        Ok(if ctx.object().is_deleting() {
            Target::Leaving(Box::new(Leaving::new(&self.0, ctx, spec, policy).await?))
        } else {
            memory.redacted = showing::hide_in_stored(&self.0, ctx, &spec).await?;
            Target::Kept(Box::new(Kept::new(&self.0, ctx, spec, policy, memory).await?))
        })
    }

    async fn release(&self, ctx: &ReconcileContext) -> Result<(), Failure> {
        let object = ctx.object().content()?;
        let record = Record::of(&object, &spec_of(&object)?);
        for held in &record.jobs {
            job::let_go(&self.0, ctx, held, None).await?;
        }
        for referent in &record.referents {
            references::let_go(&self.0, ctx, referent).await?;
        }
        Ok(())
    }

    /// No condition of its own, as a False one would keep an Object that wraps this one from being `AllTrue`.
    fn finish(
        &self,
        ctx: &ReconcileContext,
        memory: &mut Memory,
        _failure: Option<&Failure>,
        mut report: Report,
    ) -> Report {
        if let Some(redacted) = memory.redacted.take().filter(|_| report.fields.is_none()) {
            report.amendments.insert("atProvider".into(), redacted);
        }
        // Here and not on connecting, which an Object that waits for other finalizers does not get to.
        if ctx.object().is_deleting()
            && let Some(redacted) = ctx.object().content().ok().and_then(|it| showing::drop_from_stored(&self.0, &it))
        {
            report.fields.as_mut().unwrap_or(&mut report.amendments).insert("atProvider".into(), redacted);
        }
        if let Some(record) = ctx.object().content().ok().and_then(|object| Record::last_saved(&object)) {
            report.amendments.insert(record::STATUS_FIELD.into(), json!(record));
        }
        match (report.condition(UP_TO_DATE).filter(|it| it.is_true()).cloned(), &memory.unwatched) {
            (Some(up_to_date), Some(why)) => report.with(up_to_date.because(why)),
            _ => report,
        }
    }
}

/// Says so, in an event too, if changes to a kind are found only by polling.
pub(crate) async fn why_unwatched(ctx: &ReconcileContext, api: &Api, watch: WatchSpec) -> Option<String> {
    let refusal = ctx.watch_refusal(api, watch).await?;
    let message = format!("{} is polled, as it cannot be watched: {refusal}", api.r#type());
    ctx.record(Event::warning("CannotWatch", &message));
    Some(message)
}

/// Not a view, which would keep the manifest of every settled Object parsed.
pub(crate) fn spec_of<S: DeserializeOwned>(object: &Value) -> Result<S, Failure> {
    decode(&object["spec"]).map_err(|error| invalid(format!("spec.{error}")))
}

/// Whether an Object's target is a Job with a TTL, or was one and has finished.
pub fn has_expiring_job(object: &Value) -> bool {
    Record::last_saved(object).is_some_and(|record| !record.jobs.is_empty() || !record.finished_jobs.is_empty())
}

/// The target as an Object last saw it.
fn shown(object: &Value) -> &Value {
    &object["status"]["atProvider"]["manifest"]
}

fn shows(object: &Value, target: &Object) -> bool {
    shown(object)["metadata"]["uid"] == target.uid()
}

fn policy_of(object: &Value) -> Result<Policy, Failure> {
    let policies: Policies = spec_of(object)?;
    Policy::from_crossplane(&policies.actions(), policies.deletion_policy)
}

/// A mistake in the spec, which only an edit can mend.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::terminal("InvalidSpec", message).at(Stage::Initialize)
}
