//! What exists of a composite's children, and how functions are shown it.

use plumb_api::names::{annotation, finalizer};
use plumb_function::Document;
use plumb_function::protocol::{Resource, SecretData, State};
use serde_json::Value;

use crate::manifest::{changed_at, finalizers};
use crate::{Composite, Reference};

/// A child that exists.
#[derive(Clone, Debug)]
pub struct Existing {
    /// Where it lives.
    pub reference: Reference,
    /// The object.
    pub object: Document,
    /// What its connection Secret holds.
    pub connection_details: SecretData,
}

impl Existing {
    /// A child with no connection details.
    pub fn new(object: impl Into<Document>) -> Self {
        let object = object.into();
        Self { reference: Reference::to(&object), object, connection_details: SecretData::new() }
    }

    /// The pipeline key that it was last applied under.
    pub fn key(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][annotation::RESOURCE_NAME].as_str().filter(|key| !key.is_empty())
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    /// What messages call it.
    pub(crate) fn label(&self) -> &str {
        self.key().unwrap_or(&self.reference.name)
    }

    /// Whether it carries the finalizer that keeps it until its dependents have gone.
    pub(crate) fn awaits_turn(&self) -> bool {
        finalizers(&self.object).any(|present| present == finalizer::DEPENDED_ON)
    }

    /// While a replacement is under way two children share a key, and the greater of these stands for it.
    pub(crate) fn precedence(&self) -> (bool, Option<i64>, Option<&str>) {
        (!self.is_deleting(), changed_at(&self.object), self.object["metadata"]["creationTimestamp"].as_str())
    }
}

/// Everything that was read about a composite's children.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The referenced children that [`Observed::admits`].
    pub children: Vec<Existing>,
    /// What the composite's own connection Secret holds.
    pub connection_details: SecretData,
}

impl Observed {
    /// Whether a referenced object counts as a child. Users can edit references, so being named there proves nothing.
    /// One with no controller but a pipeline key does count: a restore from backup leaves children like that.
    pub fn admits(composite: &Composite<'_>, object: &Value) -> bool {
        let has_key = || object["metadata"]["annotations"][annotation::RESOURCE_NAME].is_string();
        composite.controls(object) || (composite.rival_for(object).is_none() && has_key())
    }

    /// The observed state for the pipeline.
    pub fn state(&self, composite: &Composite<'_>) -> State {
        let resource = |object: &Document, details: &SecretData| Resource {
            connection_details: details.clone(),
            ..object.clone().into()
        };
        let mut children: Vec<&Existing> = self.children.iter().collect();
        children.sort_by_cached_key(|child| child.precedence());
        let keyed =
            |child: &Existing| Some((child.key()?.to_owned(), resource(&child.object, &child.connection_details)));
        let mut state = State { composite: resource(&composite.object, &self.connection_details), ..State::default() };
        state.resources.extend(children.into_iter().filter_map(keyed));
        state
    }
}
