//! The objects that an Object refers to: reading them, and keeping them from deletion with a finalizer.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use plumb_client::{Api, ApiError, Cluster, Object};
use plumb_managed::hidden::{self, Hidden};
use plumb_managed::{Failure, Stage};
use plumb_object::fieldpath::FieldPath;
use plumb_object::redact::redacted_fields;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use super::accessors::invalid;
use super::manifest::Patch;
use super::{other_objects, references, why_unwatched};
use crate::Context;
use crate::api::object::Reference;
use crate::api::{GROUP, NAMESPACED_GROUP};
use crate::settings::Permission;

/// An Object's finalizer on its referents is this, followed by its UID.
const FINALIZER_PREFIX: &str = "kubernetes.crossplane.io/referred-by-object-";
const DEPENDENCIES: WatchSpec = WatchSpec { role: "Referent", predicate: Predicate::SpecOrMetadata };
const SOURCES: WatchSpec = WatchSpec { role: "Referent", predicate: Predicate::Everything };
const MAX_CONFLICTS: usize = 5;

/// A reference that has been resolved.
pub(super) struct Referent {
    pub(super) object_ref: ObjectRef,
    patch: Option<Patch>,
    api: Api,
    live: Arc<Object>,
}

/// Objects that share a referent take turns at its finalizers, or all but one of their patches would conflict.
#[derive(Default)]
pub(crate) struct ReferentLocks {
    hasher: RandomState,
    locks: [Mutex<()>; 16],
}

impl ReferentLocks {
    async fn lock(&self, referent: &Object) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(referent.uid()) as usize % self.locks.len()].lock().await
    }
}

/// Reads what each reference names, and the value that it patches into the manifest.
pub(super) async fn resolve(
    context: &Context,
    ctx: &ReconcileContext,
    all: &[Reference],
) -> Result<Vec<Referent>, Failure> {
    let object = ctx.object();
    let mut referents = Vec::new();
    for (index, reference) in all.iter().enumerate() {
        let Some(object_ref) = references::referent_of(reference, object.key().namespace()) else { continue };
        let paths =
            references::patch_paths(reference).map_err(|why| invalid(format!("spec.references[{index}].{why}")))?;
        let with_context = |failure: Failure| {
            failure.at(Stage::References).while_trying_to(format_args!("use {object_ref} for spec.references[{index}]"))
        };
        let watch = if paths.is_some() { SOURCES } else { DEPENDENCIES };
        let (api, live) = read(context, ctx, &object_ref, watch).await.map_err(with_context)?;
        let patch = match paths {
            Some((from, to)) => Some(read_patch(ctx, index, &live, &from, to).await.map_err(with_context)?),
            None => None,
        };
        referents.push(Referent { object_ref, patch, api, live });
    }
    Ok(referents)
}

/// The values that the referents patch into the manifest, in the order of their references.
pub(super) fn patches(referents: &[Referent]) -> Vec<&Patch> {
    referents.iter().filter_map(|referent| referent.patch.as_ref()).collect()
}

async fn read(
    context: &Context,
    ctx: &ReconcileContext,
    referent: &ObjectRef,
    watch: WatchSpec,
) -> Result<(Api, Arc<Object>), Failure> {
    let found = client_for(context, ctx, referent)?.api(&referent.r#type).await;
    if let Err(ApiError::UnknownKind { .. }) = found {
        ctx.wake_on_crd_changes().await;
    }
    let api = found?;
    let object = ctx.object();
    let key = api.key(referent.namespace.as_deref(), &referent.name);
    let tenant = object.key().namespace();
    if key.namespace() != tenant {
        context.settings.permit(tenant, Permission::References, "refer to anything outside it")?;
    }
    if api.is_namespaced() && key.namespace().is_none() {
        return Err(invalid("the reference needs a namespace"));
    }
    why_unwatched(ctx, &api, watch).await;
    match ctx.get(&api, &key, watch).await? {
        Some(live) if live.uid() == object.uid() => Err(invalid("an Object cannot refer to itself")),
        Some(live) => Ok((api, live)),
        None => Err(Failure::retryable("it does not exist")),
    }
}

/// The client to read a referent with. Every provider is granted Secrets, ConfigMaps and its own kinds. Any other kind
/// takes a grant to the provider's service account.
fn client_for(context: &Context, ctx: &ReconcileContext, referent: &ObjectRef) -> Result<Cluster, Failure> {
    match (referent.r#type.group(), &*referent.r#type.kind) {
        ("", "Secret" | "ConfigMap") | (GROUP | NAMESPACED_GROUP, _) => Ok(ctx.cluster().clone()),
        _ => Ok(context.clients.injected()?.cluster),
    }
}

async fn read_patch(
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
    let has_secret = source.is_secret() || source["spec"]["forProvider"]["manifest"].is_secret();
    Ok(Patch { index, to, value, is_secret: has_secret && !references::is_identity(from) })
}

/// Puts the Object's finalizer on a referent. `previous_uid` is the UID that the Object had before it was restored.
pub(super) async fn acquire(
    context: &Context,
    ctx: &ReconcileContext,
    referent: &Referent,
    previous_uid: Option<&str>,
) -> Result<(), Failure> {
    let Referent { object_ref, api, live, .. } = referent;
    if live.is_deleting() || live.metadata().finalizers.contains(&finalizer(ctx)) {
        return Ok(());
    }
    let adding = async {
        let abandoned = abandoned_finalizers(ctx, live, previous_uid).await?;
        set_finalizer_locked(context, ctx, api, live, true, &abandoned).await
    };
    let added = adding.await;
    added.map_err(|error| Failure::from(error).while_trying_to(format_args!("put its finalizer on {object_ref}")))
}

/// Takes the Object's finalizer off a referent, if that still exists.
pub(super) async fn release(context: &Context, ctx: &ReconcileContext, referent: &ObjectRef) -> Result<(), Failure> {
    let cluster = client_for(context, ctx, referent)?;
    let removing = async {
        // The provider's service account may not read CRDs, and so would take an unserved kind for one that is gone.
        let Some(served) = ctx.cluster().api_in_any_version(&referent.r#type).await? else { return Ok(()) };
        let api = cluster.api(served.r#type()).await?;
        let key = api.key(referent.namespace.as_deref(), &referent.name);
        let Some(live) = api.get(&key).await? else { return Ok(()) };
        let abandoned = abandoned_finalizers(ctx, &live, None).await?;
        set_finalizer_locked(context, ctx, &api, &live, false, &abandoned).await
    };
    let removed = removing.await;
    removed.map_err(|error| Failure::from(error).while_trying_to(format_args!("take its finalizer off {referent}")))
}

/// The finalizers of Objects that no longer exist. A restored referent has them, and nobody else would take them off.
async fn abandoned_finalizers(
    ctx: &ReconcileContext,
    referent: &Object,
    previous_uid: Option<&str>,
) -> Result<Vec<String>, ApiError> {
    let object = ctx.object();
    let metadata = referent.metadata();
    let mut uids: Vec<_> = metadata.finalizers.iter().filter_map(|name| name.strip_prefix(FINALIZER_PREFIX)).collect();
    uids.retain(|uid| *uid != object.uid() && Some(*uid) != previous_uid);
    let missing = other_objects::missing(ctx, uids).await?;
    Ok(missing.into_iter().chain(previous_uid).map(|uid| format!("{FINALIZER_PREFIX}{uid}")).collect())
}

/// Calls [`set_finalizer`] under the referent's lock, on its latest known version.
async fn set_finalizer_locked(
    context: &Context,
    ctx: &ReconcileContext,
    api: &Api,
    seen: &Arc<Object>,
    present: bool,
    abandoned: &[String],
) -> Result<(), ApiError> {
    let _guard = context.referent_locks.lock(seen).await;
    // The cache has the answer to the patch of whoever had the lock before.
    let cached = ctx.get(api, seen.key(), DEPENDENCIES).await?.unwrap_or_else(|| seen.clone());
    // A late cache must not be believed when it says that there is nothing to do.
    let looks_done = cached.metadata().finalizers.contains(&finalizer(ctx)) == present;
    let live = if looks_done { seen.clone() } else { cached };
    set_finalizer(ctx, api, live, present, abandoned).await
}

/// Adds or removes the Object's finalizer on a referent, and removes the `abandoned` ones. A referent that is being
/// deleted can take no new one.
pub(super) async fn set_finalizer(
    ctx: &ReconcileContext,
    api: &Api,
    mut live: Arc<Object>,
    present: bool,
    abandoned: &[String],
) -> Result<(), ApiError> {
    let ours = finalizer(ctx);
    let mut conflicts = 0;
    loop {
        let mut finalizers = live.metadata().finalizers.clone();
        finalizers.retain(|name| !abandoned.contains(name) && (present || *name != ours));
        if present && !finalizers.contains(&ours) {
            finalizers.push(ours.clone());
        }
        if finalizers == live.metadata().finalizers || (present && live.is_deleting()) {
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
    format!("{FINALIZER_PREFIX}{}", ctx.object().uid())
}
