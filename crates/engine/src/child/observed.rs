//! What exists of a composite's children, and how functions are shown it.

use std::collections::HashMap;

use plumb_api::names::{annotation, finalizer};
use plumb_function::Document;
use plumb_function::protocol::{Resource, SecretData, State};
use plumb_object::{Identity, ObjectExt, ObjectRef};

use crate::Composite;
use crate::composite::record::KeyedRef;
use crate::metadata::changed_at;

/// A child that exists.
#[derive(Clone, Debug)]
pub struct Existing {
    /// Where it lives.
    pub reference: ObjectRef,
    /// The object.
    pub object: Document,
    /// What its connection Secret holds.
    pub connection_details: SecretData,
    /// Whether another child has moved to its key.
    pub is_superseded: bool,
    /// Whether it only stands in for a finished Job that Kubernetes has removed.
    pub has_expired: bool,
}

impl Existing {
    /// A child with no connection details.
    pub fn new(object: impl Into<Document>) -> Self {
        let object = object.into();
        Self {
            reference: ObjectRef::to(&object),
            object,
            connection_details: SecretData::new(),
            is_superseded: false,
            has_expired: false,
        }
    }

    /// A referenced object, if it counts as a child. Users can edit references, so being named there proves nothing.
    ///
    /// One with no controller but a pipeline key does count: a restore from backup leaves children like that.
    /// `kubectl replace` takes the key away too, and then `known_key` is what the composite has recorded.
    pub fn of(composite: &Composite<'_>, object: impl Into<Document>, known_key: Option<&str>) -> Option<Self> {
        let mut child = Self::new(object);
        let is_controlled = composite.controls(&child.object);
        if !is_controlled && composite.other_controller_of(&child.object).is_some() {
            return None;
        }
        if let (None, Some(key)) = (child.key(), known_key) {
            child.set_key(key);
        }
        (is_controlled || child.key().is_some()).then_some(child)
    }

    /// An object that has the name of a child which is about to be created, if it was composed before: released,
    /// restored without its composite, or created just before the references were lost.
    pub(crate) fn found(composite: &Composite<'_>, object: impl Into<Document>, key: &str) -> Option<Self> {
        let object = object.into();
        let marks = [annotation::RESOURCE_NAME, annotation::PRUNE];
        let was_composed = marks.iter().any(|mark| object.annotation(mark).is_some());
        Self::of(composite, object, Some(key).filter(|_| was_composed))
    }

    pub(crate) fn set_key(&mut self, key: &str) {
        self.object.make_mut().set_annotation(annotation::RESOURCE_NAME, key);
    }

    /// The pipeline key that it was last applied under.
    pub fn key(&self) -> Option<&str> {
        self.object.annotation(annotation::RESOURCE_NAME).filter(|key| !key.is_empty())
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.object.is_deleting()
    }

    /// What messages call it.
    pub(crate) fn label(&self) -> &str {
        self.key().unwrap_or(&self.reference.name)
    }

    /// Whether it carries the finalizer that keeps it until its dependents have gone.
    pub(crate) fn has_depended_on_finalizer(&self) -> bool {
        self.object.has_finalizer(finalizer::DEPENDED_ON)
    }

    /// Whether it is a Usage or ClusterUsage.
    pub(crate) fn is_usage(&self) -> bool {
        let r#type = &self.reference.r#type;
        matches!(r#type.kind.as_str(), "Usage" | "ClusterUsage")
            && matches!(r#type.group(), "protection.crossplane.io" | "apiextensions.crossplane.io")
    }

    /// Whether its composite has tried to prune it while a Usage protected it.
    pub(crate) fn is_marked_for_pruning(&self) -> bool {
        self.object.annotation(annotation::PRUNING).is_some()
    }

    /// Ranks children that share a key, as two do while a replacement is under way. The greatest stands for the key.
    pub(crate) fn precedence(&self) -> (bool, bool, Option<i64>, Option<&str>) {
        let created = self.object.creation_timestamp();
        (!self.is_superseded, !self.is_deleting(), changed_at(&self.object), created)
    }
}

/// Everything that was read about a composite's children.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The children: see [`Existing::of`].
    pub children: Vec<Existing>,
    /// What the composite's own connection Secret holds.
    pub connection_details: SecretData,
}

impl Observed {
    /// The key of each child.
    pub(crate) fn keys(&self) -> Vec<KeyedRef> {
        self.children.iter().filter_map(|child| Some((child.key()?.to_owned(), child.reference.clone()))).collect()
    }

    pub(crate) fn by_identity(&self) -> HashMap<Identity<'_>, &Existing> {
        self.children.iter().map(|child| (child.reference.identity(), child)).collect()
    }

    /// The observed state for the pipeline.
    pub fn state(&self, composite: &Composite<'_>) -> State {
        let resource = |object: &Document, details: &SecretData| Resource {
            connection_details: details.clone(),
            ..object.clone().into()
        };
        let mut children: Vec<&Existing> = self.children.iter().collect();
        children.sort_by_cached_key(|child| child.precedence());

        let mut state = State { composite: resource(&composite.object, &self.connection_details), ..State::default() };
        for child in children {
            if let Some(key) = child.key() {
                state.resources.insert(key.to_owned(), resource(&child.object, &child.connection_details));
            }
        }
        state
    }
}
