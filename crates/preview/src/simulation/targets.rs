//! What becomes of the targets of provider-kubernetes' Objects.

use plumb_api::names::finalizer;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_provider_kubernetes::{TargetAction, is_object, observed_target, replaced_target, targets_on_deletion};
use serde_json::{Value, json};

use super::Simulation;
use super::removal::Removal;
use crate::Action;

const FORMER: &str = "it is an Object's former target, in that Object's cluster";
const OF_DELETED: &str = "it is the target of an Object that is deleted, in that Object's cluster";
const SAME_CLUSTER: &str = "only if the Object's new config leads to the same cluster; otherwise it stays";
const UNLISTED: &str = "what goes with it in that cluster is not listed";

impl Simulation<'_> {
    /// What would become of an Object's target, if an edit names another one.
    pub(super) async fn former_target(&self, stored: &Value, edited: &Value) -> Option<Removal> {
        if !is_object(&stored.type_ref()) {
            return None;
        }
        let replaced = replaced_target(stored, edited)?;
        let mut removal = self.target_removal(stored, replaced.target, replaced.action, FORMER).await;
        if replaced.needs_same_cluster {
            removal.conditions.push(SAME_CLUSTER.into());
        }
        Some(removal)
    }

    /// What would become of the targets of something that is deleted, if it is an Object.
    pub(super) async fn targets_of(&self, deleted: &Removal) -> Vec<Removal> {
        let mut removals = Vec::new();
        if !is_object(&deleted.reference.r#type) {
            return removals;
        }
        for (target, action) in targets_on_deletion(&deleted.object) {
            let removal = self.target_removal(&deleted.object, target, action, OF_DELETED).await;
            removals.push(Removal { parent: deleted.parent.clone(), ..removal });
        }
        removals
    }

    async fn target_removal(&self, object: &Value, target: ObjectRef, action: TargetAction, note: &str) -> Removal {
        let observed = observed_target(object);
        let is_local = self.has_in_this_cluster(observed).await;
        let mut content = Document::default();
        if is_local {
            content = self.view.stored(&target).await.ok().flatten().unwrap_or_default();
        } else if ObjectRef::to(observed).is_same_as(&target) {
            content = observed.clone().into();
        }
        if object["spec"]["forProvider"]["deletionPropagationPolicy"] == "Orphan" && !content.is_null() {
            let mut finalizers: Vec<&str> = content.finalizers().collect();
            finalizers.push(finalizer::CASCADE_ORPHAN);
            let finalizers = json!(finalizers);
            content.make_mut().set_metadata("finalizers", finalizers);
        }
        let removal = match action {
            TargetAction::Delete => {
                let is_unlisted = !is_local && has_dependents(&content);
                let removal =
                    Removal::new(Action::Delete, content).noting(note).noting("unless another Object keeps it");
                if is_unlisted { removal.noting(UNLISTED) } else { removal }
            }
            TargetAction::Hold(why) => Removal::new(Action::Hold, content).noting(note).noting(why),
            TargetAction::Orphan => Removal::new(Action::Release, content).noting(note),
        };
        let remote_via = if is_local { None } else { Some(ObjectRef::to(object)) };
        Removal { reference: target, remote_via, ..removal }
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
    object.has_finalizer(finalizer::COMPOSITE)
        || object.has_finalizer(finalizer::CLAIM)
        || matches!(object.kind(), "Namespace" | "CustomResourceDefinition" | "CompositeResourceDefinition")
}
