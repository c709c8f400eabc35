//! Finds the two resources that a Usage is about.

use std::sync::Arc;

use plumb_api::usage::{Party, PartyRef, PartySelector, Usage};
use plumb_client::{Api, ApiError, Key, Object, Selector};
use plumb_object::{ObjectRef, TypeRef, check_labels};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::Report;
use serde_json::{Value, json};

use crate::backend::api_or_wait;
use crate::crd;

pub(super) const RESOURCES: WatchSpec = WatchSpec { role: "UsageParty", predicate: Predicate::SpecOrMetadata };

/// A resource, or the report that says why there is none.
pub(super) type Resolution = Result<Resource, Report>;

/// An object that a Usage is of or by, with the client for its kind.
pub(super) struct Resource {
    pub(super) api: Api,
    pub(super) object: Arc<Object>,
}

impl Resource {
    pub(super) fn reference(&self) -> ObjectRef {
        let key = self.object.key();
        ObjectRef::new(self.api.r#type().clone(), key.namespace(), key.name())
    }

    /// Its `resourceRef` in a Usage.
    pub(super) fn reference_from(&self, usage: &Usage) -> PartyRef {
        let ObjectRef { name, namespace, .. } = self.reference();
        PartyRef { name, namespace: namespace.filter(|namespace| Some(namespace) != usage.metadata.namespace.as_ref()) }
    }

    /// Patches its metadata. Its own controller writes it too, and that is no reason to report an error.
    pub(super) async fn patch(&self, metadata: Value) -> Result<(), ReconcileError> {
        Ok(self.api.merge_regardless(self.object.key(), self.object.uid(), json!({"metadata": metadata})).await?)
    }
}

/// The resource that `field` of a Usage names or selects.
pub(super) async fn resolve_party(
    ctx: &ReconcileContext,
    usage: &Usage,
    field: &str,
    party: &Party,
) -> Result<Resolution, ReconcileError> {
    let invalid = |why: String| Ok(Err(Report::stalled("InvalidUsage", &format!("{field}{why}")).unusable()));
    if party.api_version.is_empty() || party.kind.is_empty() {
        return invalid(" needs an apiVersion and a kind".into());
    }
    let api = match api_or_wait(ctx, &party.r#type()).await {
        // A Usage protects an object in every version, so it outlasts the one that it names.
        Err(unknown @ ApiError::UnknownKind { .. }) => match ctx.cluster().api_in_any_version(&party.r#type()).await {
            Ok(Some(api)) => api,
            _ => return Ok(Err(Report::failed(&format!("{field}: {unknown}")).unusable())),
        },
        api => api?,
    };
    let own_namespace = usage.metadata.namespace.as_deref();
    if api.is_namespaced() && own_namespace.is_none() {
        return invalid(format!(": {} is namespaced, so it needs a Usage of protection.crossplane.io", party.kind));
    }
    let found = match (party.resolved(), &party.resource_selector) {
        (Some(PartyRef { name, namespace }), _) => {
            let key = api.key(non_empty(namespace).or(own_namespace), name);
            get(ctx, &api, &key).await?.ok_or_else(|| format!("{} {key} does not exist", party.kind))
        }
        (None, Some(selector)) => match check_labels(&selector.match_labels) {
            Ok(()) => select(ctx, &api, usage, selector).await?.ok_or_else(|| no_match(&party.kind, selector)),
            Err(why) => return invalid(format!(".resourceSelector.matchLabels: {why}")),
        },
        (None, None) => return invalid(" needs a resourceRef with a name, or a resourceSelector".into()),
    };
    Ok(found.map(|object| Resource { api, object }).map_err(|why| Report::waiting(&format!("{field}: {why}"))))
}

/// The resource that a reference names, in whatever version its kind is still served.
pub(super) async fn find(ctx: &ReconcileContext, reference: &ObjectRef) -> Result<Option<Resource>, ReconcileError> {
    let Some(api) = ctx.cluster().api_in_any_version(&reference.r#type).await? else { return Ok(None) };
    let object = get(ctx, &api, &api.key(reference.namespace.as_deref(), &reference.name)).await?;
    Ok(object.map(|object| Resource { api, object }))
}

/// The owner that controls an object, if it has one and that still exists.
pub(super) async fn controller_of(
    ctx: &ReconcileContext,
    object: &Object,
    watch: WatchSpec,
) -> Result<Option<Resource>, ReconcileError> {
    let metadata = object.metadata();
    let Some(owner) = metadata.controller() else { return Ok(None) };
    let r#type = TypeRef::new(&owner.api_version, &owner.kind);
    let Some(api) = ctx.cluster().api_in_any_version(&r#type).await? else { return Ok(None) };
    let key = api.key(object.key().namespace(), &owner.name);
    if !key.is_addressable() {
        return Ok(None);
    }
    let found = match ctx.get(&api, &key, watch).await {
        // Plumbline may read every composite, so this is some other owner.
        Err(ApiError::Refused { code: 403, .. }) => None,
        found => found?,
    };
    Ok(found.filter(|found| found.uid() == owner.uid).map(|object| Resource { api, object }))
}

async fn get(ctx: &ReconcileContext, api: &Api, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
    // Such a name cannot even be asked for, and an error would keep the Usage from ever being deleted.
    if !key.is_addressable() {
        return Ok(None);
    }
    let is_crd = api.r#type() == ctx.cluster().crd_changes().r#type();
    if is_crd { crd::live(ctx, key).await } else { ctx.get_or_fetch(api, key, RESOURCES).await }
}

async fn select(
    ctx: &ReconcileContext,
    api: &Api,
    usage: &Usage,
    wanted: &PartySelector,
) -> Result<Option<Arc<Object>>, ReconcileError> {
    let mut candidates = candidates(ctx, api, usage, wanted).await?.into_iter();
    Ok(candidates.find(|object| wanted.match_controller_ref != Some(true) || is_sibling(usage, object)))
}

/// The objects with a selector's labels. The choice among them is saved, so those being deleted are left out.
pub(super) async fn candidates(
    ctx: &ReconcileContext,
    api: &Api,
    usage: &Usage,
    wanted: &PartySelector,
) -> Result<Vec<Arc<Object>>, ReconcileError> {
    let namespace = non_empty(&wanted.namespace).or(usage.metadata.namespace.as_deref()).map(str::to_owned);
    let mut matches = ctx.select(api, Selector { namespace, labels: wanted.match_labels.clone() }, RESOURCES).await?;
    matches.retain(|object| !object.is_deleting() && object.uid() != usage.metadata.uid);
    Ok(matches)
}

/// Whether an object has the same controller as the Usage.
pub(super) fn is_sibling(usage: &Usage, object: &Object) -> bool {
    match (usage.metadata.controller(), object.metadata().controller()) {
        (Some(ours), Some(theirs)) => ours.uid == theirs.uid,
        _ => false,
    }
}

fn no_match(kind: &str, selector: &PartySelector) -> String {
    let labels: Vec<String> = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let sibling = if selector.match_controller_ref == Some(true) { " and this Usage's controller" } else { "" };
    format!("no {kind} has the labels {{{}}}{sibling}", labels.join(","))
}

fn non_empty(namespace: &Option<String>) -> Option<&str> {
    namespace.as_deref().filter(|namespace| !namespace.is_empty())
}
