//! Keeps a numbered revision of every form that a Composition has had. Its present form has the highest number.

use std::sync::Arc;

use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::names::label;
use plumb_api::{OwnerReference, TypeRef};
use plumb_runtime::{Api, Halt, Interest, Object, Pass, Reconciler, Selector, Unreadable, Watch};
use plumb_status::{Event, Report};
use serde::Deserialize;
use serde_json::json;

pub(crate) const REVISIONS: Watch = Watch { role: "CompositionRevision", interest: Interest::Intent };

pub(crate) struct Compositions;

impl Reconciler for Compositions {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> Result<Report, Halt> {
        if pass.subject().is_deleting() {
            return Ok(Report::deleting("waiting for its finalizers"));
        }
        let composition = pass.subject().view::<Composition>()?;
        let api = pass.cluster().api_of::<CompositionRevision>().await?;
        let selector = Selector::label(label::COMPOSITION_NAME, &composition.metadata.name);
        let mut revisions = Vec::new();
        for revision in pass.select(&api, selector, REVISIONS).await? {
            revisions.push(adopt(&api, &composition, revision).await?);
        }
        let highest =
            revisions.iter().map(|revision| number(revision)).try_fold(0, |highest, n| n.map(|n| n.max(highest)))?;
        let next = highest.saturating_add(1);

        let hash = composition.hash();
        let is_current = |revision: &&Arc<Object>| {
            revision
                .metadata()
                .labels
                .get(label::COMPOSITION_HASH)
                .is_some_and(|short| short.len() > 7 && hash.starts_with(short))
        };
        match revisions.iter().find(is_current) {
            None => {
                api.create(&composition.revision(next))
                    .await
                    .map_err(|error| Halt::from(error).while_trying_to("create a revision"))?;
                pass.record(Event::normal("CreateRevision", format!("Created revision {next}")));
            }
            Some(current) if !is_controlled_by(current, &composition.metadata.uid) || current.is_deleting() => {
                return Ok(Report::waiting(&format!(
                    "waiting for the old CompositionRevision {} to be deleted",
                    current.key()
                )));
            }
            Some(current) if number(current)? < highest => {
                api.merge(current, json!({"spec": {"revision": next}})).await?;
                pass.record(Event::normal("UpdateRevision", format!("Made {} revision {next}", current.key())));
            }
            Some(_) => {}
        }
        Ok(Report::ready())
    }
}

/// A restore from backup leaves revisions without their owner.
async fn adopt(api: &Api, composition: &Composition, revision: Arc<Object>) -> Result<Arc<Object>, Halt> {
    let metadata = revision.metadata();
    if metadata.controller().is_some() {
        return Ok(revision);
    }
    let mut owners = metadata.owner_references.clone();
    owners.push(OwnerReference::controlled_by(TypeRef::of::<Composition>(), &composition.metadata));
    Ok(api.merge(&revision, json!({"metadata": {"ownerReferences": owners}})).await?)
}

pub(crate) fn is_controlled_by(object: &Object, uid: &str) -> bool {
    object.metadata().controller().is_some_and(|controller| controller.uid == uid)
}

/// A revision's number, read without parsing its pipeline.
pub(crate) fn number(revision: &Object) -> Result<i64, Unreadable> {
    #[derive(Deserialize)]
    struct Numbered {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        revision: i64,
    }
    Ok(revision.view::<Numbered>()?.spec.revision)
}
