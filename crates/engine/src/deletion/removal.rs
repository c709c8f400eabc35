//! The writes that delete a child, let go of it, or stop holding up its deletion.

use plumb_api::names::{annotation, finalizer, label};
use plumb_object::ObjectExt;
use plumb_object::json::fields;
use plumb_status::Event;
use serde_json::{Map, Value, json};

use super::prune::RemovalTrigger;
use crate::child::order;
use crate::{Composite, Existing, Observed, PruneAction, PruneCandidate};

const TREE_LABELS: [&str; 3] = [label::COMPOSITE, label::CLAIM_NAME, label::CLAIM_NAMESPACE];
const CHILD_ANNOTATIONS: [&str; 9] = [
    annotation::PRUNING,
    annotation::RESOURCE_NAME,
    annotation::CHANGED_AT,
    annotation::LAST_CHANGE,
    annotation::RESOLVED_LISTS,
    annotation::COMPOSED_BY,
    annotation::DEPENDS_ON,
    annotation::MOVED_FROM,
    annotation::NESTING,
];

/// What to do to one child: first the patch, then the deletion.
#[derive(Clone, Debug)]
pub struct Removal<'a> {
    /// The child, as it was judged.
    pub child: &'a Existing,
    /// A merge patch for it.
    pub(crate) patch: Option<Value>,
    /// How to delete it.
    pub delete: Option<Cascade>,
    /// Why that is done.
    pub cause: RemovalCause,
    /// What to say once that is done.
    pub(crate) event: Option<Event>,
}

/// What a removal is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalCause {
    /// The child is deleted, because the pipeline no longer returns it.
    Prune,
    /// The child is deleted, because its composite is.
    Teardown,
    /// The child stays, and stops being a child.
    Release,
    /// The child only loses a finalizer or an annotation of ours.
    Bookkeeping,
}

/// When a deleted object goes, relative to what it owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cascade {
    /// As soon as its finalizers allow.
    Background,
    /// Last. Kubernetes deletes all that it owns at once.
    Foreground,
}

impl Cascade {
    /// How to delete an object so that it outlasts what it owns. A composite with an order sees to that itself, and
    /// foreground deletion would take the order out of its hands.
    pub(crate) fn outlasting(object: &Value) -> Self {
        let has_ordered_teardown = object.has_finalizer(finalizer::ORDERED_TEARDOWN);
        if has_ordered_teardown { Self::Background } else { Self::Foreground }
    }
}

impl<'a> Removal<'a> {
    /// The writes that a candidate's action calls for now, if any. `owner` is the UID of its composite.
    pub(crate) fn of(candidate: &'a PruneCandidate, owner: &str, trigger: RemovalTrigger) -> Option<Self> {
        let PruneCandidate { child, action, .. } = candidate;
        let why = || match trigger {
            RemovalTrigger::Prune => format!("the pipeline no longer returns it as {:?}", child.label()),
            RemovalTrigger::Teardown => "its composite is being deleted, and nothing depends on it any more".to_owned(),
        };
        let mut removal = Self::unblocking(child);
        match action {
            PruneAction::Delete => {
                // A deleted Usage with a composite's label waits for its user to go, which after a prune it never does.
                if trigger == RemovalTrigger::Prune && child.is_usage() {
                    removal.unset("labels", &TREE_LABELS);
                }
                let cascade = Cascade::outlasting(&child.object);
                // A nested composite may have its order only for the sake of our finalizer, so that goes afterwards.
                if cascade == Cascade::Background {
                    removal.patch = None;
                }
                // A Usage will refuse this. The mark tells it, and a later reconcile, whose attempt that was.
                let is_in_use = child.object.label(label::IN_USE) == Some("true");
                if trigger == RemovalTrigger::Prune && is_in_use && !child.is_marked_for_pruning() {
                    removal.patch.get_or_insert_default().set_annotation(annotation::PRUNING, "true");
                }
                removal.delete = Some(cascade);
                removal.cause = match trigger {
                    RemovalTrigger::Prune => RemovalCause::Prune,
                    RemovalTrigger::Teardown => RemovalCause::Teardown,
                };
                let message = format!("Deleted {}, because {}", child.reference, why());
                removal.event = Some(Event::normal("DeleteComposedResource", message));
            }
            PruneAction::Release => {
                removal.release(owner);
                removal.cause = RemovalCause::Release;
                if child.is_marked_for_pruning() {
                    removal.unset("annotations", &[&CHILD_ANNOTATIONS[..], &[annotation::DELETION_ATTEMPT]].concat());
                }
                let message = format!("Released {} without deleting it, because {}", child.reference, why());
                removal.event = Some(Event::normal("OrphanComposedResource", message));
            }
            PruneAction::Deleting if removal.patch.is_some() && trigger == RemovalTrigger::Teardown => {
                let message = format!("Let the deletion of {} go ahead, because {}", child.reference, why());
                removal.event = Some(Event::normal("DeleteComposedResource", message));
            }
            _ => return None,
        }
        Some(removal)
    }

    /// Whether the object on the server is still what was judged, in all that the judgement and the patch rest on.
    pub(crate) fn fits(&self, live: &Value) -> bool {
        let judged = &self.child.object["metadata"];
        let live = &live["metadata"];
        // The key that it was judged under may be one that it has lost, or is about to get.
        fn annotations(metadata: &Value) -> impl Iterator<Item = (&String, &Value)> {
            fields(&metadata["annotations"]).filter(|(name, _)| *name != annotation::RESOURCE_NAME)
        }
        ["uid", "ownerReferences", "finalizers"].iter().all(|field| judged[field] == live[field])
            && annotations(judged).eq(annotations(live))
    }

    /// Takes off the finalizer that keeps a child until its dependents have gone, if it has that.
    pub(crate) fn unblocking(child: &'a Existing) -> Self {
        let others = || child.object.finalizers().filter(|present| *present != finalizer::DEPENDED_ON);
        let patch =
            child.has_depended_on_finalizer().then(|| json!({"metadata": {"finalizers": Value::from_iter(others())}}));
        Self { child, patch, delete: None, cause: RemovalCause::Bookkeeping, event: None }
    }

    /// Takes off the marks of a prune that a Usage refused, which the Usage would otherwise replay one day.
    pub(crate) fn withdrawing_prune(child: &'a Existing) -> Self {
        let mut removal = Self { child, patch: None, delete: None, cause: RemovalCause::Bookkeeping, event: None };
        removal.unset("annotations", &[annotation::PRUNING, annotation::DELETION_ATTEMPT]);
        removal
    }

    fn release(&mut self, owner: &str) {
        self.unset("labels", &TREE_LABELS);
        self.unset("annotations", &CHILD_ANNOTATIONS);
        if let Some(owners) = self.child.object["metadata"]["ownerReferences"].as_array() {
            let others: Value = owners.iter().filter(|other| other["uid"] != owner).cloned().collect();
            self.patch.get_or_insert_default().set_metadata("ownerReferences", others);
        }
    }

    fn unset(&mut self, field: &str, names: &[&str]) {
        let nulls: Map<String, Value> = names.iter().map(|name| ((*name).to_owned(), Value::Null)).collect();
        self.patch.get_or_insert_default().set_metadata(field, nulls);
    }
}

impl Observed {
    /// The children that somebody has deleted by hand, and that our finalizer would keep from being replaced.
    ///
    /// That finalizer is there for the composite's own deletion, so first make sure that this has not begun.
    pub(crate) fn deleted_by_hand(&self, composite: &Composite<'_>) -> Vec<Removal<'_>> {
        let is_stuck =
            |child: &&Existing| child.is_deleting() && child.has_depended_on_finalizer() && !composite.is_deleting();
        self.children.iter().filter(is_stuck).map(Removal::unblocking).collect()
    }

    /// Whether any child that exists depends on this one.
    pub(crate) fn is_depended_on(&self, child: &Existing) -> bool {
        self.children.iter().any(|other| order::dependencies(&other.object).any(|key| key == child.label()))
    }
}
