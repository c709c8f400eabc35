//! An object that is deleted, released or held.

use plumb_api::names::annotation;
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
pub(crate) struct Removal {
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
}

impl Removal {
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
        }
    }

    /// The removal of something that `parent` has made.
    pub(super) fn of_child(parent: &ObjectRef, child: Existing, action: Action) -> Self {
        let key = key_of(&child.object, &child.reference).to_owned();
        Self { reference: child.reference, parent: Some((parent.clone(), key)), ..Self::new(action, child.object) }
    }

    /// A warning that a list of what goes with an object is incomplete.
    pub(super) fn unlisted(about: &ObjectRef, error: &anyhow::Error) -> Self {
        let warning = Self { reference: about.clone(), ..Self::new(Action::Warn, Document::default()) };
        warning.noting(format!("more may go with it: {error:#}"))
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

/// What messages call an object that a composite or claim has made.
pub(super) fn key_of<'a>(object: &'a Value, reference: &ObjectRef) -> &'a str {
    let unnamed = if reference.r#type.kind == "Secret" { CONNECTION_SECRET } else { COMPOSITE };
    object.annotation(annotation::RESOURCE_NAME).unwrap_or(unnamed)
}
