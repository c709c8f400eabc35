//! What is special about a Usage that a composite has composed: it must not stand in that composite's way.

use plumb_api::names::annotation;
use plumb_api::usage::{Party, Usage};
use plumb_client::Object;
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde_json::Value;

use super::resolve::{self, Resource};

const COMPOSITE: WatchSpec = WatchSpec { role: "UsageComposite", predicate: Predicate::SpecOrMetadata };
/// Owner references can form a cycle.
const MAX_ANCESTORS: usize = 32;

/// Moves the saved choice of a selector to another child of the composite, if the composite has replaced the chosen
/// one. Otherwise the old child could never be pruned, and the new one would have no protection.
pub(super) async fn follow_replacements(ctx: &ReconcileContext, usage: &mut Usage) -> Result<(), ReconcileError> {
    if let Some(new) = replacement(ctx, usage, "of", &usage.spec.of, usage.used()).await? {
        usage.spec.of.resource_ref = Some(new.reference_from(usage));
    }
    if let Some(mut by) = usage.spec.by.clone()
        && let Some(new) = replacement(ctx, usage, "by", &by, usage.user()).await?
    {
        by.resource_ref = Some(new.reference_from(usage));
        usage.spec.by = Some(by);
    }
    Ok(())
}

async fn replacement(
    ctx: &ReconcileContext,
    usage: &Usage,
    field: &str,
    party: &Party,
    chosen: Option<ObjectRef>,
) -> Result<Option<Resource>, ReconcileError> {
    let (Some(chosen), Some(selector), Some(_)) = (chosen, &party.resource_selector, usage.metadata.controller())
    else {
        return Ok(None);
    };
    // Whatever keeps the kind from being read is reported by the search that follows.
    let Ok(old) = resolve::find(ctx, &chosen).await else { return Ok(None) };
    let is_refused = |object: &Object| object.metadata().annotations.contains_key(annotation::DELETION_ATTEMPT);
    if old.as_ref().is_some_and(|old| !is_refused(&old.object) || !resolve::is_sibling(usage, &old.object)) {
        return Ok(None);
    }
    if is_applied(&*ctx.object().json()?, field) {
        return Ok(None);
    }
    let Some(composite) = resolve::controller_of(ctx, &ctx.object(), COMPOSITE).await? else { return Ok(None) };
    let json = composite.object.content()?;
    let is_replaced = match &old {
        // Anybody may have tried to delete it. Only the composite's own attempt says that it is no longer wanted.
        Some(old) => old.object.metadata().annotations.contains_key(annotation::PRUNING),
        // One that the composite still names is about to be made again, or restored.
        None => !has_reference(&json, &chosen),
    };
    if !is_replaced || composite.object.is_deleting() {
        return Ok(None);
    }
    let Ok(Some(api)) = ctx.cluster().api_in_any_version(&party.r#type()).await else { return Ok(None) };
    let mut candidates = resolve::candidates(ctx, &api, usage, selector).await?.into_iter();
    let new = candidates.find(|object| resolve::is_sibling(usage, object) && !is_refused(object));
    Ok(new.map(|object| Resource { api, object }))
}

/// Whether the composition states the reference itself, and would only put it back.
fn is_applied(usage: &Value, field: &str) -> bool {
    let pointer = format!("/fieldsV1/f:spec/f:{field}/f:resourceRef");
    usage.managed_fields().iter().any(|entry| entry["operation"] == "Apply" && entry.pointer(&pointer).is_some())
}

fn has_reference(composite: &Value, child: &ObjectRef) -> bool {
    let spec = &composite["spec"];
    let mut references = items(&spec["crossplane"]["resourceRefs"]).iter().chain(items(&spec["resourceRefs"]));
    references.any(|reference| reference["kind"] == *child.r#type.kind && reference["name"] == *child.name)
}

/// Whether the user is a composite above the Usage, or its claim, and a deletion on the way up to it has begun. That
/// deletion may wait for the Usage, which therefore must not wait for its user.
pub(super) async fn is_awaited_by(
    ctx: &ReconcileContext,
    usage: &Object,
    user: &Resource,
) -> Result<bool, ReconcileError> {
    let mut is_deleting = user.object.is_deleting();
    let mut ancestor = resolve::controller_of(ctx, usage, resolve::RESOURCES).await?;
    for _ in 0..MAX_ANCESTORS {
        let Some(Resource { object, .. }) = ancestor else { break };
        is_deleting |= object.is_deleting();
        if object.uid() == user.object.uid() || is_claimed_by(&*object.content()?, &user.reference()) {
            return Ok(is_deleting);
        }
        ancestor = resolve::controller_of(ctx, &object, resolve::RESOURCES).await?;
    }
    Ok(false)
}

fn is_claimed_by(composite: &Value, claim: &ObjectRef) -> bool {
    plumb_api::decode::<ObjectRef>(&composite["spec"]["claimRef"]).is_ok_and(|bound| bound.is_same_as(claim))
}
