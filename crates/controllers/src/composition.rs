//! Keeps a numbered revision of every form that a Composition has had. Its present form has the highest number.

use std::cmp::Reverse;
use std::sync::Arc;

use plumb_api::composition::{Composition, CompositionRevision, RevisionNumber};
use plumb_api::names::label;
use plumb_client::{Api, Object, Selector};
use plumb_object::{MAX_LABEL_VALUE, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Event, Report};
use serde_json::{Value, json};

pub(crate) const REVISIONS: WatchSpec = WatchSpec { role: "CompositionRevision", predicate: Predicate::SpecOrMetadata };

pub(crate) struct Compositions;

impl Reconciler for Compositions {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        if ctx.object().is_deleting() {
            return Ok(Report::deleting("waiting for its finalizers"));
        }
        let composition = ctx.object().view::<Composition>()?;
        if composition.metadata.name.len() > MAX_LABEL_VALUE {
            let why = format!(
                "its name has more than {MAX_LABEL_VALUE} characters, and its revisions need it in a label: \
                 create it under a shorter name"
            );
            return Ok(Report::stalled("InvalidName", &why).unusable());
        }
        let api = ctx.cluster().api_of::<CompositionRevision>().await?;
        let hash = composition.hash();
        let mut others = Vec::new();
        for revision in revisions(ctx, &api, &composition).await? {
            others.push((revision.view::<RevisionNumber>()?.get(), revision));
        }
        others.sort_by_key(|(number, _)| Reverse(*number));
        let current = others.iter().position(|(_, revision)| composition.is_held_by(&revision.metadata(), &hash));
        let current = current.map(|index| others.remove(index));
        let highest = others.first().map_or(0, |(number, _)| *number);

        // Composites run the highest revision that the Composition controls. So the current one gets its number
        // first, and the others are adopted after it, highest first: no composite moves in between.
        let next = highest.saturating_add(1);
        match current {
            None => {
                api.create(&composition.revision(next))
                    .await
                    .map_err(|error| ReconcileError::from(error).while_trying_to("create a revision"))?;
                ctx.record(Event::normal("CreateRevision", format!("Created revision {next}")));
            }
            Some((_, current)) if current.is_deleting() || has_other_controller(&current, &composition) => {
                let why = format!("waiting for the old CompositionRevision {} to be deleted", current.key());
                return Ok(Report::waiting(&why));
            }
            Some((number, current)) => {
                let is_behind = !others.is_empty() && number < next;
                let mut patch = json!({});
                if is_behind {
                    patch["spec"] = json!({"revision": next});
                }
                if !current.metadata().labels.contains_key(label::COMPOSITION_HASH) {
                    patch["metadata"]["labels"] = composition.revision(next)["metadata"]["labels"].take();
                }
                repair(ctx, &api, &composition, &current, patch).await?;
                if is_behind {
                    ctx.record(Event::normal("UpdateRevision", format!("Made {} revision {next}", current.key())));
                }
            }
        }
        for (_, revision) in &others {
            if !revision.is_deleting() && !has_other_controller(revision, &composition) {
                repair(ctx, &api, &composition, revision, json!({})).await?;
            }
        }
        Ok(Report::ready())
    }
}

/// A Composition's revisions: those with its label, and those named after it whose label `kubectl replace` removed.
async fn revisions(
    ctx: &ReconcileContext,
    api: &Api,
    composition: &Composition,
) -> Result<Vec<Arc<Object>>, ReconcileError> {
    let name = &composition.metadata.name;
    // The selection by label is what starts a reconcile, also when a revision drops out of it.
    ctx.select(api, Selector::label(label::COMPOSITION_NAME, name), REVISIONS).await?;
    let mut revisions = ctx.select(api, Selector::default(), REVISIONS).await?;
    ctx.forget(api, Selector::default(), REVISIONS);
    revisions.retain(|revision| {
        revision.has_label(label::COMPOSITION_NAME, name)
            || Composition::is_revision_name(name, revision.key().name())
                && !revision.metadata().labels.contains_key(label::COMPOSITION_NAME)
    });
    Ok(revisions)
}

/// Sends `patch` along with whatever gives a revision back its label and its owner. An empty patch is not sent.
async fn repair(
    ctx: &ReconcileContext,
    api: &Api,
    composition: &Composition,
    revision: &Object,
    mut patch: Value,
) -> Result<(), ReconcileError> {
    let metadata = revision.metadata();
    if !metadata.labels.contains_key(label::COMPOSITION_NAME) {
        patch["metadata"]["labels"][label::COMPOSITION_NAME] = json!(composition.metadata.name);
    }
    if metadata.controller().is_none() {
        // It may have been orphaned on purpose, by a deletion of the Composition that the cache has yet to hear of.
        ctx.confirm_object().await?;
        let mut owners = metadata.owner_references.clone();
        owners.push(OwnerReference::controlled_by(TypeRef::of::<Composition>(), &composition.metadata));
        patch["metadata"]["ownerReferences"] = json!(owners);
    }
    if patch == json!({}) {
        return Ok(());
    }
    match api.merge(revision, patch).await {
        Ok(_) => Ok(()),
        Err(error) if error.is_conflict() => Err(ReconcileError::Stale),
        Err(error) => Err(ReconcileError::from(error).while_trying_to(format_args!("update {}", revision.key()))),
    }
}

fn has_other_controller(revision: &Object, composition: &Composition) -> bool {
    revision.metadata().controller().is_some_and(|controller| controller.uid != composition.metadata.uid)
}
