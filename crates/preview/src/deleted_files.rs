//! What deleting the objects in some files would do, as `kubectl delete -f` does it: in the background.
//!
//! First each deletion is followed to all that goes with it. Then the composites that are left are simulated on a view
//! without those objects, which shows the ones that would make a child again, or fail.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use plumb_api::composition::Composition;
use plumb_api::manifest::Manifest;
use plumb_api::package::{Configuration, Provider};
use plumb_api::xrd::Xrd;
use plumb_client::{ApiError, KubeContext};
use plumb_engine::is_managed;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_provider_kubernetes::is_target;
use plumb_schema::Schemas;
use serde_json::Value;

use crate::dry_run::lacks_rights;
use crate::effect::Effect;
use crate::files::{crds_of, default_namespace};
use crate::functions::Functions;
use crate::live::LiveCluster;
use crate::simulation::{self, PlannedRemoval};
use crate::view::{ClusterView, Deleted, is_crd, is_namespace, type_defined_by};
use crate::{Action, Context, Options, Preview, simulate_affected};

/// Works out what would follow from deleting the manifests' objects. `progress` hears how many of how many trees are
/// done.
pub async fn preview_deletion(
    session: &KubeContext,
    manifests: Vec<Manifest>,
    options: Options,
    progress: impl Fn(usize, usize),
) -> Result<Preview> {
    let live = LiveCluster::new(session.cluster().clone());
    let mut effects = Vec::new();
    let mut requests = Vec::new();
    for reference in references(manifests, session.namespace(), &live).await? {
        match live.get(&reference).await? {
            Some(object) => requests.push(request(object, &live).await?),
            None => effects.push(Effect::new(Action::Skip, &reference).noting("it does not exist")),
        }
    }
    let requested: HashSet<ObjectRef> = requests.iter().map(|request| request.reference.unversioned()).collect();

    let schemas = Schemas::default();
    let view = ClusterView::unchanged(&live, &schemas);
    let before = Context::new(view, Functions::new(options.function_options.clone())).await?;
    let (removals, gone) = simulation::delete(&before, requests).await;
    effects.extend(removals);

    let gone_uids: HashSet<&str> = gone.iter().map(|object| object.uid()).collect();
    let objects = gone.iter().map(|object| ObjectRef::to(object).unversioned()).collect();
    let mut deleted = Deleted { objects, kinds: Vec::new() };
    let mut notes: HashMap<ObjectRef, Vec<String>> = HashMap::new();
    let mut parents = Vec::new();
    let mut inputs = Vec::new();
    let mut planned = 0;
    for object in &gone {
        let reference = ObjectRef::to(object);
        let is_requested = requested.contains(&reference.unversioned());
        let parent = before.definitions.parent_of(object);
        let surviving_parent = parent.clone().filter(|parent| !deleted.objects.contains(&parent.unversioned()));
        let controller = object.controller().filter(|owner| !gone_uids.contains(owner.uid));
        if before.definitions.role_of(&reference.r#type).is_some() {
            planned += usize::from(is_requested);
        } else if object.is::<Composition>()
            || (surviving_parent.is_none() && exists_to_be_read(object))
            || (is_requested && parent.is_none() && may_be_pipeline_input(object))
        {
            inputs.push(object.clone());
        }
        if is_crd(object) && controller.is_none() {
            deleted.kinds.push(type_defined_by(object));
        }
        if is_requested && parent.is_none() {
            if let Some(owner) = controller {
                let note = format!("{} {} controls it, and may make it again", owner.kind, owner.name);
                notes.entry(reference.unversioned()).or_default().push(note);
            } else if is_target(object) {
                let note = "an Object has applied it, and may make it again";
                notes.entry(reference.unversioned()).or_default().push(note.into());
            }
        }
        parents.extend(surviving_parent);
    }

    let after = Context::new(before.view.without(deleted), before.functions).await?;
    let (reactions, reconciled) = simulate_affected(&after, &parents, &inputs, &options, &progress).await?;
    for reaction in &reactions {
        if reaction.action == Action::Create && after.view.is_deleted(&reaction.resource) {
            let note = "it would be made again, as a new object";
            notes.entry(reaction.resource.unversioned()).or_default().push(note.into());
        }
    }
    for effect in effects.iter_mut().filter(|effect| effect.action == Action::Delete) {
        effect.notes.extend(notes.get(&effect.resource.unversioned()).cloned().unwrap_or_default());
    }
    effects.extend(reactions);
    Ok(Preview::of(effects, planned + reconciled, &live.secrets))
}

/// The objects that the manifests name. A kind that is not served is an error, unless the files define it.
async fn references(manifests: Vec<Manifest>, namespace: &str, live: &LiveCluster) -> Result<Vec<ObjectRef>> {
    let mut defined = Schemas::default();
    for manifest in &manifests {
        // Only its name matters to a deletion, so a definition may be incomplete.
        for crd in crds_of(&manifest.object).unwrap_or_default() {
            defined.add_crd(&crd);
        }
    }
    let view = ClusterView::unchanged(live, &defined);
    let mut references = Vec::new();
    let mut seen = HashSet::new();
    for mut manifest in manifests {
        default_namespace(&mut manifest, namespace, &view).await?;
        let reference = ObjectRef::to(&manifest.object);
        if seen.insert(reference.unversioned()) {
            references.push(reference);
        }
    }
    Ok(references)
}

/// The deletion of a live object, with the server's answer to a dry run of it.
async fn request(object: Document, live: &LiveCluster) -> Result<PlannedRemoval> {
    let mut removal = PlannedRemoval::new(Action::Delete, object);
    if removal.object.is_deleting() {
        return Ok(removal.noting("its deletion has already begun"));
    }
    let api = live.api(&removal.reference.r#type).await?;
    match api.try_delete(&api.key_of(&removal.object)).await {
        Ok(()) => {}
        Err(error) if lacks_rights(&error) => {
            removal = removal.noting("not checked by the API server: you lack the right to delete it");
        }
        Err(error @ ApiError::Refused { .. }) => removal.refusal = Some(error.to_string()),
        Err(error) => return Err(error.into()),
    }
    Ok(removal)
}

/// Whether deleting an object is a reason to simulate every composite. `--follow-readers` covers the other kinds.
fn may_be_pipeline_input(object: &Value) -> bool {
    let is_definition = is_crd(object) || object.is::<Xrd>() || object.is::<Provider>() || object.is::<Configuration>();
    !is_definition && !is_namespace(object) && !is_managed(object)
}

/// Whether an object is of a kind whose readers are simulated even if it only goes with something else.
fn exists_to_be_read(object: &Value) -> bool {
    matches!(
        (object.type_ref().group(), object.kind()),
        ("", "ConfigMap" | "Secret") | ("apiextensions.crossplane.io", "EnvironmentConfig")
    )
}
