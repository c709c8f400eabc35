//! The Operation that a manifest stands for: itself, or the one that a CronOperation or WatchOperation would create.

use jiff::Timestamp;
use plumb_api::manifest::Manifest;
use plumb_api::operation::{CronOperation, Operation, WatchOperation};
use plumb_engine::operation::{self, WatchedObject};
use plumb_object::ObjectRef;
use serde_json::{Value, json};

use crate::library::is;
use crate::{Declared, Diagnostic, Pipeline};

pub(crate) fn is_operation(manifest: &Manifest) -> bool {
    is::<Operation>(manifest) || is::<CronOperation>(manifest) || is::<WatchOperation>(manifest)
}

/// Where an Operation, or the template of one, has its steps.
pub(crate) fn pipeline_field(manifest: &Manifest) -> &'static str {
    if is::<Operation>(manifest) { "spec.pipeline" } else { "spec.operationTemplate.spec.pipeline" }
}

/// The steps of an Operation or its template, as they are written.
pub(crate) fn steps_of(manifest: &Manifest) -> &[Value] {
    plumb_object::json::items(pipeline_field(manifest).split('.').fold(&manifest.object, |value, field| &value[field]))
}

/// An Operation that is ready to run.
pub(crate) struct Instance<'a> {
    pub(crate) object: Value,
    pub(crate) operation: Operation,
    manifest: &'a Manifest,
}

impl<'a> Instance<'a> {
    /// `watched` is the object whose change starts it.
    pub(crate) fn of(manifest: &'a Manifest, watched: Option<&Value>) -> Result<Self, Diagnostic> {
        let object = instance(manifest, watched)?;
        let operation =
            plumb_api::decode(&object).map_err(|it| Diagnostic::error(it.to_string()).at(manifest, "spec"))?;
        Ok(Self { object, operation, manifest })
    }

    pub(crate) fn pipeline(&self) -> Pipeline<'_> {
        Pipeline { steps: &self.operation.spec.pipeline, manifest: self.manifest, field: pipeline_field(self.manifest) }
    }

    /// Something that is wrong with the pipeline's answer.
    pub(crate) fn fault(&self, why: String) -> Diagnostic {
        Diagnostic::error(why).at(self.manifest, pipeline_field(self.manifest))
    }
}

/// As in Crossplane's rendering, one that is created has the name of its creator.
fn instance(manifest: &Manifest, watched: Option<&Value>) -> Result<Value, Diagnostic> {
    let mut operation = if is::<CronOperation>(manifest) {
        operation::scheduled_operation(&Declared::<CronOperation>::new(manifest.clone())?.value, Timestamp::UNIX_EPOCH)
    } else if is::<WatchOperation>(manifest) {
        let missing = || {
            let error = Diagnostic::error("a WatchOperation runs for one object").at(manifest, "spec.watch");
            error.help("give that object with --watched-resource or, in a test, with `watched`")
        };
        let watch = Declared::<WatchOperation>::new(manifest.clone())?;
        operation::watched_operation(&watch, &WatchedObject::of(watched.ok_or_else(missing)?))
    } else {
        Declared::<Operation>::new(manifest.clone())?;
        let mut operation = manifest.object.clone();
        if let Some(watched) = watched {
            operation["spec"] = spec_watching(manifest, watched)?;
        }
        return Ok(operation);
    };
    operation["metadata"]["name"] = manifest.object["metadata"]["name"].clone();
    operation["metadata"].as_object_mut().map(|metadata| metadata.remove("ownerReferences"));
    Ok(operation)
}

/// A plain Operation's spec, as it would be if it were the template of a WatchOperation.
fn spec_watching(operation: &Manifest, watched: &Value) -> Result<Value, Diagnostic> {
    let spec = json!({"watch": ObjectRef::to(watched).r#type, "operationTemplate": {"spec": operation.object["spec"]}});
    let watch = plumb_api::decode(&json!({"spec": spec}));
    let watch: WatchOperation = watch.map_err(|error| Diagnostic::error(error.to_string()).at(operation, "spec"))?;
    Ok(operation::watched_operation(&watch, &WatchedObject::of(watched))["spec"].take())
}
