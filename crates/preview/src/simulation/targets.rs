//! What becomes of the targets of provider-kubernetes' Objects.

use plumb_api::composition::Composition;
use plumb_api::names::finalizer;
use plumb_api::package::Configuration;
use plumb_api::xrd::Xrd;
use plumb_engine::is_managed;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, json};
use plumb_provider_kubernetes::{TargetAction, is_object, observed_target, replaced_target, targets_on_deletion};
use serde_json::Value;

use super::Simulation;
use super::planned_removal::{PlannedRemoval, orphan_dependents};
use crate::Action;

const FORMER: &str = "it is an Object's former target, in that Object's cluster";
const OF_DELETED: &str = "it is the target of an Object that is deleted, in that Object's cluster";
const SAME_CLUSTER: &str = "only if the Object's new config leads to the same cluster; otherwise it stays";
const UNLISTED: &str = "what goes with it in that cluster is not listed";

impl Simulation<'_> {
    /// What a provider removes after an edit of its resource, or a warning that this cannot be told.
    pub(super) async fn removal_after_edit(&self, stored: &Document, edited: &Document) -> Option<PlannedRemoval> {
        if is_managed(stored) && stored.is_deleting() {
            return PlannedRemoval::resumed(stored, edited);
        }
        if !is_object(&stored.type_ref()) || stored["spec"] == edited["spec"] {
            return None;
        }
        let Some(replaced) = replaced_target(&*self.with_current_target(stored).await, edited) else {
            return self.warn_of_unplanned_target(stored);
        };
        let mut removal = self.target_removal(stored, replaced.target, replaced.action, FORMER).await;
        if replaced.needs_same_cluster {
            removal.conditions.push(SAME_CLUSTER.into());
        }
        Some(removal)
    }

    /// A plan does not apply an Object's manifest, so it misses what a composite or a definition there would prune.
    fn warn_of_unplanned_target(&self, object: &Value) -> Option<PlannedRemoval> {
        let target = observed_target(object);
        let composes = self.context.definitions.role_of(&target.type_ref()).is_some() || is_composite_or_claim(target);
        if !composes && !target.is::<Composition>() && !target.is::<Xrd>() && !target.is::<Configuration>() {
            return None;
        }
        let why = format!(
            "what its target, a {}, would then change or delete is not planned; to see that, plan the manifest itself",
            target.kind()
        );
        Some(PlannedRemoval::incomplete(&ObjectRef::to(object), why))
    }

    /// An Object with its target as the view has it, if that is in this cluster: the files may have annotated it.
    async fn with_current_target(&self, object: &Document) -> Document {
        let observed = observed_target(object);
        let mut object = object.clone();
        if self.has_in_this_cluster(observed).await
            && let Ok(Some(current)) = self.view.get(&ObjectRef::to(observed)).await
        {
            json::set(object.make_mut(), &["status", "atProvider", "manifest"], current.into_value());
        }
        object
    }

    /// What would become of the targets of something that is deleted, if it is an Object.
    pub(super) async fn targets_of(&self, deleted: &PlannedRemoval) -> Vec<PlannedRemoval> {
        let mut removals = Vec::new();
        if !is_object(&deleted.reference.r#type) {
            return removals;
        }
        for (target, action) in targets_on_deletion(&*self.with_current_target(&deleted.object).await) {
            let removal = self.target_removal(&deleted.object, target, action, OF_DELETED).await;
            removals.push(PlannedRemoval { parent: deleted.parent.clone(), ..removal });
        }
        removals
    }

    async fn target_removal(
        &self,
        object: &Value,
        target: ObjectRef,
        action: TargetAction,
        note: &str,
    ) -> PlannedRemoval {
        let observed = observed_target(object);
        let is_local = self.has_in_this_cluster(observed).await;
        let mut content = Document::default();
        if is_local {
            content = self.view.stored(&target).await.ok().flatten().unwrap_or_default();
        } else if ObjectRef::to(observed).is_same_as(&target) {
            content = observed.clone().into();
        }
        if object["spec"]["forProvider"]["deletionPropagationPolicy"] == "Orphan" && !content.is_null() {
            orphan_dependents(&mut content);
        }
        let removal = match action {
            TargetAction::Delete => {
                let is_unlisted = !is_local && has_dependents(&content);
                let removal =
                    PlannedRemoval::new(Action::Delete, content).noting(note).noting("unless another Object keeps it");
                if is_unlisted { removal.noting(UNLISTED) } else { removal }
            }
            TargetAction::Hold(why) => PlannedRemoval::new(Action::Hold, content).noting(note).noting(why),
            TargetAction::Orphan => PlannedRemoval::new(Action::Release, content).noting(note),
        };
        let remote_via = if is_local { None } else { Some(ObjectRef::to(object)) };
        PlannedRemoval { reference: target, remote_via, ..removal }
    }

    /// Whether the target in an Object's status is in the cluster that is being planned. Only its UID can tell.
    async fn has_in_this_cluster(&self, observed: &Value) -> bool {
        if observed.uid().is_empty() {
            return false;
        }
        matches!(self.view.stored(&ObjectRef::to(observed)).await, Ok(Some(live)) if live.uid() == observed.uid())
    }
}

/// Whether an object is one whose deletion takes others along, as far as that shows without its cluster.
fn has_dependents(object: &Value) -> bool {
    is_composite_or_claim(object)
        || matches!(object.kind(), "Namespace" | "CustomResourceDefinition" | "CompositeResourceDefinition")
}

fn is_composite_or_claim(object: &Value) -> bool {
    object.has_finalizer(finalizer::COMPOSITE) || object.has_finalizer(finalizer::CLAIM)
}
