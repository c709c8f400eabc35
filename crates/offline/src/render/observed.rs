//! Sorts the observed resources by the composite that they belong to.

use plumb_api::manifest::Manifest;
use plumb_api::names::annotation::RESOURCE_NAME;
use plumb_engine::Composite;
use plumb_object::{ObjectExt, ObjectRef};

use crate::Diagnostic;

/// The observed resources that no composite has taken yet.
pub(super) struct Unassigned<'a>(Vec<&'a Manifest>);

impl<'a> Unassigned<'a> {
    /// Fails if a resource does not say which key it has. As in Crossplane, one without a name is ignored.
    pub(super) fn new(observed: &'a [Manifest]) -> Result<Self, Diagnostic> {
        let named: Vec<_> = observed.iter().filter(|child| !child.object.name().is_empty()).collect();
        match named.iter().find(|child| child.object.annotation(RESOURCE_NAME).is_none_or(str::is_empty)) {
            None => Ok(Self(named)),
            Some(keyless) => Err(Diagnostic::error("nothing says which of the pipeline's resources this is")
                .at(keyless, "metadata.annotations")
                .help(format!("annotate it with `{RESOURCE_NAME}: KEY`, or give it with --required-resources"))),
        }
    }

    /// Takes a composite's children. Those that name no composite go to the first that asks.
    pub(super) fn take(&mut self, composite: &Composite<'_>) -> Result<Vec<&'a Manifest>, Diagnostic> {
        let own: Vec<_> =
            self.0.extract_if(.., |child| composite.other_controller_of(&child.object).is_none()).collect();
        let Some(namespace) = composite.namespace() else { return Ok(own) };
        match own.iter().find(|child| child.object.namespace() != Some(namespace)) {
            None => Ok(own),
            Some(stray) => Err(Diagnostic::error("this observed resource is outside its composite's namespace")
                .at(stray, "metadata.namespace")
                .help(format!("set metadata.namespace to {namespace}"))),
        }
    }

    /// Fails if any is left.
    pub(super) fn refuse_leftovers(self) -> Result<(), Diagnostic> {
        let Some(foreign) = self.0.first() else { return Ok(()) };
        let field = if foreign.object.controller().is_some() { "ownerReferences" } else { "annotations" };
        let message = format!("{} belongs to no composite that is rendered", ObjectRef::to(&foreign.object));
        Err(Diagnostic::error(message).at(foreign, &format!("metadata.{field}")).help(
            "give the composite the metadata.uid of this controller, or remove the reference; \
             for the child of a nested composite, add --recursive",
        ))
    }
}
