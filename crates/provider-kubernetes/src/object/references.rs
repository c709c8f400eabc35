//! The objects that an Object refers to: reading them, and holding them with a finalizer.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use plumb_api::fieldpath::{FieldPath, Segment};
use plumb_managed::hidden::{self, Hidden};
use plumb_managed::{Failure, Stage};
use plumb_object::ObjectExt;
use plumb_object::redact::redacted_fields;
use plumb_object::{ObjectRef, TypeRef};
use plumb_runtime::{Api, ApiError, Cluster, Object, Predicate, ReconcileContext, WatchSpec};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use super::{invalid, others, why_unwatched};
use crate::Context;
use crate::api::object::Reference;
use crate::api::{Family, GROUP, NAMESPACED_GROUP, OBJECT};
use crate::settings::Liberty;

const HOLD_PREFIX: &str = "kubernetes.crossplane.io/referred-by-object-";
const DEPENDENCIES: WatchSpec = WatchSpec { role: "Referent", predicate: Predicate::SpecOrMetadata };
const SOURCES: WatchSpec = WatchSpec { role: "Referent", predicate: Predicate::Everything };
const MAX_CONFLICTS: usize = 5;

/// A reference that has been resolved.
pub(super) struct Referent {
    pub(super) place: ObjectRef,
    pub(super) patch: Option<Patch>,
    api: Api,
    live: Arc<Object>,
}

/// A value on its way into the manifest.
pub(super) struct Patch {
    /// Of its reference, in `spec.references`.
    pub(super) index: usize,
    pub(super) to: FieldPath,
    pub(super) value: Value,
    pub(super) is_secret: bool,
}

/// Objects that share a referent take turns at its finalizers, or all but one of their patches would conflict.
#[derive(Default)]
pub(crate) struct Turns {
    hasher: RandomState,
    locks: [Mutex<()>; 16],
}

impl Turns {
    async fn at(&self, referent: &Object) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(referent.uid()) as usize % self.locks.len()].lock().await
    }
}

/// What a reference names, if anything, for an Object in `namespace`.
pub(super) fn place_of(reference: &Reference, namespace: Option<&str>) -> Option<ObjectRef> {
    let named = reference.patches_from.as_ref().map(|source| &source.referent).or(reference.depends_on.as_ref())?;
    let family = if namespace.is_some() { Family::Namespaced } else { Family::Cluster };
    let (default, kind) = (family.kind(OBJECT), named.kind.as_deref().unwrap_or(OBJECT));
    let asked = TypeRef::new(named.api_version.as_deref().unwrap_or(&default.api_version), kind);
    // Both versions of the Object have one schema, so the watch on the stored one serves.
    let TypeRef { api_version, kind } =
        if asked.group() == default.group() && kind == OBJECT { default } else { asked };
    let namespace = named.namespace.as_deref().filter(|own| !own.is_empty()).or(namespace).map(Into::into);
    Some(ObjectRef { r#type: TypeRef { api_version, kind }, namespace, name: named.name.clone() })
}

/// Whether a reference could change which object the manifest describes.
pub(super) fn may_move_target(reference: &Reference) -> bool {
    let Some(Ok((_, to))) = paths(reference) else { return false };
    let is = |segment: &Segment, names: &[&str]| matches!(segment, Segment::Field(name) if names.contains(&&**name));
    match to.segments() {
        [only] => is(only, &["apiVersion", "kind", "metadata"]),
        [first, second] => is(first, &["metadata"]) && is(second, &["name", "namespace"]),
        _ => false,
    }
}

/// Where a reference puts a value that it takes straight from a Secret.
pub(super) fn secret_destination(reference: &Reference) -> Option<FieldPath> {
    let (from, to) = paths(reference)?.ok()?;
    let is_secret = reference.patches_from.as_ref()?.referent.kind.as_deref() == Some("Secret");
    (is_secret && !is_identity(&from)).then_some(to)
}

/// The name of the Object from which a reference takes a value, and where it puts that.
pub(super) fn relay(reference: &Reference) -> Option<(&str, FieldPath)> {
    let (from, to) = paths(reference)?.ok()?;
    let source = &reference.patches_from.as_ref()?.referent;
    let is_object = source.kind.as_deref().is_none_or(|kind| kind == OBJECT);
    (is_object && !is_identity(&from)).then_some((source.name.as_str(), to))
}

/// Where a patch reads and writes, or which of the two fields is wrong.
fn paths(reference: &Reference) -> Option<Result<(FieldPath, FieldPath), String>> {
    let from = &reference.patches_from.as_ref()?.field_path;
    let parse = |field: &str, text: &str| match text.parse::<FieldPath>() {
        Ok(path) if path.segments().is_empty() => Err(format!("{field} is empty")),
        parsed => parsed.map_err(|error| format!("{field}: {error}")),
    };
    let to = reference.to_field_path.as_ref().unwrap_or(from);
    Some(parse("patchesFrom.fieldPath", from).and_then(|from| Ok((from, parse("toFieldPath", to)?))))
}

pub(super) async fn resolve(
    context: &Context,
    ctx: &ReconcileContext,
    all: &[Reference],
) -> Result<Vec<Referent>, Failure> {
    let (subject, mut referents) = (ctx.object(), Vec::new());
    for (index, reference) in all.iter().enumerate() {
        let Some(place) = place_of(reference, subject.key().namespace()) else { continue };
        let paths = paths(reference).transpose().map_err(|why| invalid(format!("spec.references[{index}].{why}")))?;
        let resolved = async {
            let (api, live) = read(context, ctx, &place, if paths.is_some() { SOURCES } else { DEPENDENCIES }).await?;
            let patch = match paths {
                Some((from, to)) => Some(patch(ctx, index, &live, &from, to).await?),
                None => None,
            };
            Ok((api, live, patch))
        };
        let (api, live, patch) = resolved.await.map_err(|failure: Failure| {
            failure.at(Stage::References).while_trying_to(format_args!("use {place} for spec.references[{index}]"))
        })?;
        referents.push(Referent { place, patch, api, live });
    }
    Ok(referents)
}

async fn read(
    context: &Context,
    ctx: &ReconcileContext,
    place: &ObjectRef,
    watch: WatchSpec,
) -> Result<(Api, Arc<Object>), Failure> {
    let found = reader(context, ctx, place)?.api(&place.r#type).await;
    if let Err(ApiError::UnknownKind { .. }) = found {
        ctx.wake_on_crd_changes().await;
    }
    let (api, subject) = (found?, ctx.object());
    let (key, tenant) = (api.key(place.namespace.as_deref(), &place.name), subject.key().namespace());
    if key.namespace() != tenant {
        context.settings.permit(tenant, Liberty::References, "refer to anything outside it")?;
    }
    if api.is_namespaced() && key.namespace().is_none() {
        return Err(invalid("the reference needs a namespace"));
    }
    why_unwatched(ctx, &api, watch).await;
    match ctx.get(&api, &key, watch).await? {
        Some(live) if live.uid() == subject.uid() => Err(invalid("an Object cannot refer to itself")),
        Some(live) => Ok((api, live)),
        None => Err(Failure::retryable("it does not exist")),
    }
}

/// Every provider is granted Secrets, ConfigMaps and its own kinds. Any other takes a grant to its service account.
fn reader(context: &Context, ctx: &ReconcileContext, place: &ObjectRef) -> Result<Cluster, Failure> {
    match (place.r#type.group(), &*place.r#type.kind) {
        ("", "Secret" | "ConfigMap") | (GROUP | NAMESPACED_GROUP, _) => Ok(ctx.cluster().clone()),
        _ => Ok(context.clients.injected()?.cluster),
    }
}

async fn patch(
    ctx: &ReconcileContext,
    index: usize,
    source: &Object,
    from: &FieldPath,
    to: FieldPath,
) -> Result<Patch, Failure> {
    let read = |source: &Value| from.get(source).cloned().map_err(|error| Failure::retryable(error.to_string()));
    let source = source.json()?;
    let value = read(&source)?;
    if Hidden::of(&source).is_some() && !redacted_fields(&value).is_empty() {
        let value = read(&*hidden::reveal(ctx, source).await?)?;
        return Ok(Patch { index, to, value, is_secret: true });
    }
    let has_secret = [&*source, &source["spec"]["forProvider"]["manifest"]].into_iter().any(Value::is_secret);
    Ok(Patch { index, to, value, is_secret: has_secret && !is_identity(from) })
}

/// Whether a path leads to a name, a namespace or a UID, which are no secret even of a Secret.
fn is_identity(path: &FieldPath) -> bool {
    let [.., Segment::Field(parent), Segment::Field(field)] = path.segments() else { return false };
    parent == "metadata" && matches!(field.as_str(), "name" | "namespace" | "uid")
}

/// `previous_uid` is the one that the Object had before it was restored.
pub(super) async fn hold(
    context: &Context,
    ctx: &ReconcileContext,
    referent: &Referent,
    previous_uid: Option<&str>,
) -> Result<(), Failure> {
    let Referent { place, api, live, .. } = referent;
    if live.is_deleting() || live.metadata().finalizers.contains(&finalizer(ctx)) {
        return Ok(());
    }
    let held = async { in_turn(context, ctx, api, live, true, &abandoned(ctx, live, previous_uid).await?).await };
    held.await.map_err(|error| Failure::from(error).while_trying_to(format_args!("put its finalizer on {place}")))
}

pub(super) async fn let_go(context: &Context, ctx: &ReconcileContext, place: &ObjectRef) -> Result<(), Failure> {
    let cluster = reader(context, ctx, place)?;
    let released = async {
        // The provider's service account may not read CRDs, and so would take an unserved kind for one that is gone.
        let Some(served) = ctx.cluster().api_in_any_version(&place.r#type).await? else { return Ok(()) };
        let api = cluster.api(served.r#type()).await?;
        let Some(live) = api.get(&api.key(place.namespace.as_deref(), &place.name)).await? else { return Ok(()) };
        in_turn(context, ctx, &api, &live, false, &abandoned(ctx, &live, None).await?).await
    };
    released.await.map_err(|error| Failure::from(error).while_trying_to(format_args!("take its finalizer off {place}")))
}

/// The finalizers of Objects that no longer exist. A restored referent has them, and nobody else would take them off.
async fn abandoned(
    ctx: &ReconcileContext,
    referent: &Object,
    previous_uid: Option<&str>,
) -> Result<Vec<String>, ApiError> {
    let (subject, metadata) = (ctx.object(), referent.metadata());
    let mut holders: Vec<_> = metadata.finalizers.iter().filter_map(|it| it.strip_prefix(HOLD_PREFIX)).collect();
    holders.retain(|uid| *uid != subject.uid() && Some(*uid) != previous_uid);
    let vanished = others::vanished(ctx, holders).await?;
    Ok(vanished.into_iter().chain(previous_uid).map(|uid| format!("{HOLD_PREFIX}{uid}")).collect())
}

async fn in_turn(
    context: &Context,
    ctx: &ReconcileContext,
    api: &Api,
    seen: &Arc<Object>,
    held: bool,
    abandoned: &[String],
) -> Result<(), ApiError> {
    let _turn = context.turns.at(seen).await;
    // The cache has the answer to the patch of whoever went before.
    let latest = ctx.get(api, seen.key(), DEPENDENCIES).await?.unwrap_or_else(|| seen.clone());
    let has_it = |object: &Object| object.metadata().finalizers.contains(&finalizer(ctx));
    // A late cache must not be believed when it says that there is nothing to do.
    set_hold(ctx, api, if has_it(&latest) == held { seen.clone() } else { latest }, held, abandoned).await
}

/// Adds or removes the finalizer of the pass's subject, and removes the `abandoned` ones. An object that is being
/// deleted can take no new one.
pub(super) async fn set_hold(
    ctx: &ReconcileContext,
    api: &Api,
    mut live: Arc<Object>,
    held: bool,
    abandoned: &[String],
) -> Result<(), ApiError> {
    let (ours, mut conflicts) = (finalizer(ctx), 0);
    loop {
        let mut finalizers = live.metadata().finalizers.clone();
        finalizers.retain(|it| !abandoned.contains(it) && (held || *it != ours));
        if held && !finalizers.contains(&ours) {
            finalizers.push(ours.clone());
        }
        if finalizers == live.metadata().finalizers || (held && live.is_deleting()) {
            return Ok(());
        }
        match api.merge(&live, json!({"metadata": {"finalizers": finalizers}})).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && conflicts < MAX_CONFLICTS => conflicts += 1,
            outcome => return outcome.map(drop),
        }
        let Some(newer) = api.get(live.key()).await? else { return Ok(()) };
        live = newer;
    }
}

fn finalizer(ctx: &ReconcileContext) -> String {
    format!("{HOLD_PREFIX}{}", ctx.object().uid())
}
