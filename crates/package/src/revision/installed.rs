//! The objects that a revision has installed, known by its status alone. None of this needs the package.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::crd;
use plumb_api::managed::{Mrd, State};
use plumb_api::package::{InstalledObject, Revision};
use plumb_client::{Api, Key, Object};
use plumb_object::{Kind, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::types::{STALLED, SYNCED};
use plumb_status::{Condition, reasons};
use serde::Deserialize;

use super::establish::set_owners;
use super::objects::WEBHOOK_KINDS;
use crate::error::PackageError;
use crate::status::{find, holds};

pub(super) const OBJECT: WatchSpec = WatchSpec { role: "PackageObject", predicate: Predicate::Everything };
const XRD: &str = "CompositeResourceDefinition";

/// The generation that each object had when it was first seen, by UID.
pub(super) type Generations = HashMap<String, i64>;

/// A definition without its schemas.
#[derive(Deserialize)]
struct Definition {
    spec: DefinitionSpec,
    #[serde(default)]
    status: DefinitionStatus,
}

#[derive(Deserialize)]
struct DefinitionSpec {
    state: Option<State>,
}

#[derive(Default, Deserialize)]
struct DefinitionStatus {
    #[serde(default)]
    conditions: Vec<Condition>,
}

async fn api(ctx: &ReconcileContext, object: &InstalledObject) -> Result<Api, ReconcileError> {
    Ok(ctx.cluster().api(&TypeRef::new(&object.api_version, &object.kind)).await?)
}

/// The client for an object, which reads only the header if that is a CRD.
pub(super) async fn header_api(ctx: &ReconcileContext, object: &InstalledObject) -> Result<Api, ReconcileError> {
    if object.kind == crd::KIND { Ok(ctx.cluster().crd_changes().clone()) } else { api(ctx, object).await }
}

async fn watch(ctx: &ReconcileContext, object: &InstalledObject) -> Result<Option<Arc<Object>>, ReconcileError> {
    let api = header_api(ctx, object).await?;
    Ok(ctx.get_or_fetch(&api, &Key::named(&object.name), OBJECT).await?)
}

/// Whether all of a revision's objects still exist, are its own, and have not been edited.
pub(super) async fn are_intact(
    ctx: &ReconcileContext,
    revision: &Revision,
    seen: &mut Generations,
) -> Result<bool, ReconcileError> {
    for object in &revision.status.object_refs {
        let Some(live) = watch(ctx, object).await? else { return Ok(false) };
        let is_controlled = live.metadata().controller().is_some_and(|owner| owner.uid == revision.metadata.uid);
        // Policies activate definitions, and some platforms amend every webhook.
        let is_shared = object.kind == Mrd::KIND || WEBHOOK_KINDS.contains(&object.kind.as_str());
        let is_edited = !is_shared && *seen.entry(live.uid().into()).or_insert(live.generation()) != live.generation();
        // A CRD that has lost its owners, as `kubectl replace` leaves it, is taken back. One that is another's is not.
        let is_foreign_crd = object.kind == crd::KIND && !live.metadata().owner_references.is_empty();
        if is_edited || !is_controlled && !is_foreign_crd {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Starts watching objects that have just been written, and notes their generations.
pub(super) async fn record_generations(
    ctx: &ReconcileContext,
    objects: &[InstalledObject],
    seen: &mut Generations,
) -> Result<(), ReconcileError> {
    seen.clear();
    for object in objects {
        // The watch on CRDs does not hear of our own writes at once.
        if object.kind == crd::KIND {
            ctx.cluster().crd_changes().get(&Key::named(&object.name)).await?;
        }
        if let Some(live) = watch(ctx, object).await? {
            seen.insert(live.uid().to_owned(), live.generation());
        }
    }
    Ok(())
}

/// Whether a ManagedResourceDefinition exists and has not been activated.
pub(super) async fn is_inactive(ctx: &ReconcileContext, definition: &InstalledObject) -> Result<bool, ReconcileError> {
    let Some(live) = watch(ctx, definition).await? else { return Ok(false) };
    Ok(live.view::<Definition>()?.spec.state == Some(State::Inactive))
}

/// The first kind that should be served and is not. Once `was_ready`, only one that has failed counts.
pub(super) async fn unserved(
    ctx: &ReconcileContext,
    objects: &[InstalledObject],
    was_ready: bool,
) -> Result<Option<String>, ReconcileError> {
    for object in objects.iter().filter(|object| [Mrd::KIND, XRD].contains(&object.kind.as_str())) {
        let Some(live) = watch(ctx, object).await? else { continue };
        let Definition { spec, status } = &*live.view()?;
        // A definition whose edit is refused or held stays established, as it was before.
        let is_served = holds(&status.conditions, "Established") && !holds(&status.conditions, STALLED);
        if spec.state == Some(State::Inactive) || is_served {
            continue;
        }
        match find(&status.conditions, SYNCED).filter(|synced| synced.reason == reasons::RECONCILE_ERROR) {
            Some(failure) => return Ok(Some(format!("{} {}: {}", object.kind, object.name, failure.message))),
            None if was_ready => {}
            None => return Ok(Some("waiting for its kinds to be served".into())),
        }
    }
    Ok(None)
}

/// Gives up control. The revision stays an owner.
pub(super) async fn release(ctx: &ReconcileContext, revision: &Revision) -> Result<(), PackageError> {
    for object in &revision.status.object_refs {
        let api = api(ctx, object).await?;
        let Some(live) = api.get(&Key::named(&object.name)).await? else { continue };
        let mut owners = live.metadata().owner_references.clone();
        for owner in &mut owners {
            if owner.uid == revision.metadata.uid {
                owner.controller = false;
            }
        }
        set_owners(&api, &live, &owners).await?;
    }
    Ok(())
}
