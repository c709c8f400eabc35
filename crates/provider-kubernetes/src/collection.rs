//! Keeps one observe-only Object, a member, for each object that an ObservedObjectCollection selects.

mod members;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use plumb_client::{Api, Object, Propagation, Selector};
use plumb_managed::{Failure, acknowledge, poll_interval};
use plumb_object::ObjectExt;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::readiness::{self, Readiness};
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, ConditionStatus, Report, reasons};
use serde_json::{Value, json};

use self::members::MEMBERSHIP;
use crate::Context;
use crate::access::{Client, Connection};
use crate::api::collection::Spec;
use crate::api::{Family, OBJECT};
use crate::object::{spec_of, why_unwatched};

const MANAGER: &str = "kubernetes.crossplane.io/observed-object-collection-controller";
const MATCHES: WatchSpec = WatchSpec { role: "ExternalResource", predicate: Predicate::SpecOrMetadata };
const MEMBERS: WatchSpec = WatchSpec { role: OBJECT, predicate: Predicate::Everything };

pub(crate) struct Collections(pub(crate) Arc<Context>);

impl Reconciler for Collections {
    type Memory = Option<Client>;

    async fn reconcile(&self, ctx: &ReconcileContext, client: &mut Self::Memory) -> Result<Report, ReconcileError> {
        if ctx.object().is_deleting() {
            return Ok(Report::deleting("waiting for other finalizers"));
        }
        let collection = ctx.object().content()?;
        let mut report =
            match ctx.await_cancellable(|| "its cluster".into(), self.wanted(ctx, &collection, client)).await? {
                Ok(wanted) => {
                    let waiting = ctx.await_writes("its members", sync_members(ctx, &wanted)).await?;
                    let membership = json!({MEMBERSHIP: ctx.object().key().name()});
                    let fields = [("membershipLabel".to_owned(), membership)].into_iter().collect();
                    Report { fields: Some(fields), may_wait: true, ..report_on(&collection, &waiting) }
                }
                Err(failure) => {
                    let unknown = Condition::new(READY, ConditionStatus::Unknown, reasons::UNOBSERVED);
                    failure.report().with(unknown.because("cannot be evaluated: see Synced"))
                }
            };
        ctx.run_again_within(poll_interval(ctx, self.0.settings.poll));
        acknowledge(ctx, &collection, &mut report);
        Ok(report)
    }
}

impl Collections {
    /// The manifests of the members that there should be.
    async fn wanted(
        &self,
        ctx: &ReconcileContext,
        collection: &Value,
        client: &mut Option<Client>,
    ) -> Result<Vec<Value>, Failure> {
        let spec: Spec = spec_of(collection)?;
        let (r#type, selector) = members::selection(&spec.observe_objects)?;
        let connection = Connection::open(&self.0, ctx, &(&spec.provider_config_ref).into()).await?;
        *client = Some(connection.client.clone());
        let api = connection.api(ctx, &r#type).await?;
        why_unwatched(ctx, &api, MATCHES).await;
        let found = ctx.select(&api, selector, MATCHES).await;
        let found = found.map_err(|error| connection.failure(error).while_trying_to(format_args!("list {type}")))?;
        let found: Vec<_> = found.iter().map(|object| object.metadata()).collect();
        Ok(members::manifests(&ctx.object().metadata(), Family::of(ctx), &spec, &found))
    }
}

/// Makes the members those that are wanted. Returns those that are not Ready yet, by name.
async fn sync_members<'a>(
    ctx: &ReconcileContext,
    wanted: &'a [Value],
) -> Result<Vec<(&'a str, Readiness)>, ReconcileError> {
    let collection = ctx.object();
    let api = ctx.cluster().api(&Family::of(ctx).kind(OBJECT)).await?;
    let namespace = collection.key().namespace().map(Into::into);
    let labelled = Selector { namespace, ..Selector::label(MEMBERSHIP, collection.key().name()) };
    let present = ctx.select(&api, labelled, MEMBERS).await?;
    let states = try_join_all(wanted.iter().map(|member| sync_member(ctx, &api, member))).await?;

    let names: HashSet<&str> = wanted.iter().map(ObjectExt::name).collect();
    let is_surplus = |object: &&Arc<Object>| {
        !names.contains(object.key().name())
            && !object.is_deleting()
            && (is_member(ctx, object) || is_restored_member(ctx, object))
    };
    let pruned = present.iter().filter(is_surplus).map(|member| api.delete(member, Propagation::Background));
    try_join_all(pruned)
        .await
        .map_err(|error| ReconcileError::from(error).while_trying_to("delete a former member"))?;
    Ok(wanted.iter().map(ObjectExt::name).zip(states).filter(|(_, state)| *state != Readiness::Ready).collect())
}

/// Applies one member unless it is up to date, and returns its readiness.
async fn sync_member(ctx: &ReconcileContext, api: &Api, member: &Value) -> Result<Readiness, ReconcileError> {
    let key = api.key(ctx.object().key().namespace(), member.name());
    let pending = || Readiness::CatchingUp("it has not looked yet".into());
    if let Some(live) = ctx.get(api, &key, MEMBERS).await? {
        if !is_member(ctx, &live) && !members::may_adopt(&*live.content()?, member) {
            return Err(ReconcileError::Failed(format!("Object {key} exists and is not a member")));
        }
        if !ctx.would_change(api, MANAGER, member, &live).await? {
            let live = live.json()?;
            let has_observed = Condition::of(&live, READY).is_some_and(|ready| ready.reason != reasons::PENDING);
            return Ok(if has_observed { readiness::derive(&live) } else { pending() });
        }
    }
    let applied = ctx.apply(api, MANAGER, member).await;
    applied
        .map(|_| pending())
        .map_err(|error| ReconcileError::from(error).while_trying_to(format_args!("apply Object {key}")))
}

/// The collection's report. A new member is no outage, so a `Ready` that was True goes unstated and stays.
fn report_on(collection: &Value, waiting: &[(&str, Readiness)]) -> Report {
    let Some((name, worst)) = waiting.iter().min_by_key(|(_, state)| state.is_usable()) else {
        return Report::ready();
    };
    let others = if waiting.len() > 1 { format!(" (and {} more)", waiting.len() - 1) } else { String::new() };
    let message = format!("Object {name}: {}{others}", worst.why().unwrap_or_default());
    if worst.is_usable() && Condition::of(collection, READY).is_some_and(|ready| ready.is_true()) {
        let lag = Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(&message);
        return Report::synced().with(lag).with_activity(Activity::progressing(message));
    }
    Report::waiting(&message)
}

fn is_member(ctx: &ReconcileContext, object: &Object) -> bool {
    object.metadata().owner_references.iter().any(|owner| owner.uid == ctx.object().uid())
}

/// Whether an Object with the collection's label is a member that has lost its owner reference in a restore.
fn is_restored_member(ctx: &ReconcileContext, object: &Object) -> bool {
    let collection = ctx.object();
    object.key().name().starts_with(&format!("{}-", collection.key().name()))
        && object.content().is_ok_and(|object| members::is_ownerless_observer(&object, collection.key().name()))
}
