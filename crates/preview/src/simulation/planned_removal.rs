//! An object that is deleted, released or held.

use plumb_api::names::{annotation, finalizer};
use plumb_engine::Existing;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

use crate::Action;

/// The key of a claim's composite, which no pipeline names.
pub(super) const COMPOSITE: &str = "(composite)";
/// The key of a connection Secret, which no pipeline names.
pub(super) const CONNECTION_SECRET: &str = "(connection Secret)";

/// An object that is deleted, released or held, or whose deletion is refused.
#[derive(Clone)]
pub(crate) struct PlannedRemoval {
    pub(crate) reference: ObjectRef,
    /// Null if it cannot be read.
    pub(crate) object: Document,
    pub(super) action: Action,
    /// The composite or claim that it is shown under, and its key there. A target is shown under its Object's.
    pub(super) parent: Option<(ObjectRef, String)>,
    /// For a target that is not known to be in this cluster, the Object that leads to it.
    pub(super) remote_via: Option<ObjectRef>,
    /// What must happen first, if it does not go at once. That holds for all that goes with it, too.
    pub(super) conditions: Vec<String>,
    pub(super) notes: Vec<String>,
    /// Why the server has refused a dry run of the deletion.
    pub(crate) refusal: Option<String>,
    /// Whether it goes with its CRD, so that no webhook is asked.
    pub(super) skips_webhooks: bool,
    /// Whether it is a warning that more may go than the plan lists.
    pub(super) is_incomplete: bool,
}

impl PlannedRemoval {
    pub(crate) fn new(action: Action, object: Document) -> Self {
        Self {
            reference: ObjectRef::to(&object),
            object,
            action,
            parent: None,
            remote_via: None,
            conditions: Vec::new(),
            notes: Vec::new(),
            refusal: None,
            skips_webhooks: false,
            is_incomplete: false,
        }
    }

    /// The removal of something that `parent` has made.
    pub(super) fn of_child(parent: &ObjectRef, child: Existing, action: Action) -> Self {
        let key = key_of(&child.object, &child.reference).to_owned();
        Self { reference: child.reference, parent: Some((parent.clone(), key)), ..Self::new(action, child.object) }
    }

    /// A warning that a list of what goes with an object is incomplete.
    pub(super) fn unlisted(about: &ObjectRef, error: &anyhow::Error) -> Self {
        Self::incomplete(about, format!("more may go with it: {error:#}"))
    }

    /// A warning that more may follow from an object than the plan lists.
    pub(super) fn incomplete(about: &ObjectRef, why: impl Into<String>) -> Self {
        Self { reference: about.clone(), is_incomplete: true, ..Self::new(Action::Warn, Document::default()) }
            .noting(why)
    }

    /// The deletion that an edit lets go on, if it resumes an object that was deleted while it was paused.
    pub(super) fn resumed(stored: &Value, edited: &Document) -> Option<Self> {
        if !stored.is_deleting() || !stored.is_paused() || edited.is_paused() {
            return None;
        }
        Some(Self::new(Action::Delete, edited.clone()).noting("its deletion has begun, and goes on once it is resumed"))
    }

    pub(crate) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Tells objects apart, also those of one name in different clusters.
    pub(super) fn identity(&self) -> (ObjectRef, Option<ObjectRef>) {
        (self.reference.unversioned(), self.remote_via.clone())
    }

    /// Whether it deletes an object of the cluster that is being planned.
    pub(super) fn deletes_locally(&self) -> bool {
        self.action == Action::Delete && self.remote_via.is_none()
    }
}

/// Marks an object as the server does when it is deleted with the propagation policy `Orphan`.
pub(super) fn orphan_dependents(object: &mut Document) {
    let finalizers: Value = object.finalizers().chain([finalizer::CASCADE_ORPHAN]).collect();
    object.make_mut().set_metadata("finalizers", finalizers);
}

/// What messages call an object that a composite or claim has made.
pub(super) fn key_of<'a>(object: &'a Value, reference: &ObjectRef) -> &'a str {
    let unnamed = if reference.r#type.kind == "Secret" { CONNECTION_SECRET } else { COMPOSITE };
    object.annotation(annotation::RESOURCE_NAME).unwrap_or(unnamed)
}
