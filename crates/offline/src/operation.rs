//! The Operation that a manifest stands for: itself, or the one that a CronOperation or WatchOperation would create.

use jiff::Timestamp;
use plumb_api::manifest::Manifest;
use plumb_api::operation::{CronOperation, Operation, WatchOperation};
use plumb_engine::operation::{self, WatchedObject};
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::{Value, json};

use crate::pipeline::Pipeline;
use crate::{Declared, Diagnostic};

pub(crate) fn is_operation(manifest: &Manifest) -> bool {
    manifest.object.is::<Operation>() || manifest.object.is::<CronOperation>() || manifest.object.is::<WatchOperation>()
}

/// Where an Operation, or the template of one, has its steps.
pub(crate) fn pipeline_field(manifest: &Manifest) -> &'static str {
    if manifest.object.is::<Operation>() { "spec.pipeline" } else { "spec.operationTemplate.spec.pipeline" }
}

/// The steps of an Operation or its template, as they are written.
pub(crate) fn steps_of(manifest: &Manifest) -> &[Value] {
    let mut steps = &manifest.object;
    for field in pipeline_field(manifest).split('.') {
        steps = &steps[field];
    }
    items(steps)
}

/// An Operation that is ready to run.
pub(crate) struct Instance<'a> {
    pub(crate) object: Value,
    pub(crate) operation: Operation,
    manifest: &'a Manifest,
}

impl<'a> Instance<'a> {
    /// The Operation of a manifest. `watched` is the object whose change starts it.
    pub(crate) fn of(manifest: &'a Manifest, watched: Option<&Value>) -> Result<Self, Diagnostic> {
        let object = instance(manifest, watched)?;
        let operation =
            plumb_api::decode(&object).map_err(|error| Diagnostic::error(error.to_string()).at(manifest, "spec"))?;
        Ok(Self { object, operation, manifest })
    }

    pub(crate) fn pipeline(&self) -> Pipeline<'_> {
        Pipeline { steps: &self.operation.spec.pipeline, manifest: self.manifest, field: pipeline_field(self.manifest) }
    }

    /// An error in the pipeline's output, which points at the pipeline.
    pub(crate) fn fault(&self, why: String) -> Diagnostic {
        Diagnostic::error(why).at(self.manifest, pipeline_field(self.manifest))
    }
}

/// The Operation as JSON. As in `crossplane render`, it is named after the CronOperation or WatchOperation that creates
/// it.
fn instance(manifest: &Manifest, watched: Option<&Value>) -> Result<Value, Diagnostic> {
    let mut operation = if manifest.object.is::<CronOperation>() {
        operation::scheduled_operation(&Declared::<CronOperation>::new(manifest.clone())?.value, Timestamp::UNIX_EPOCH)
    } else if manifest.object.is::<WatchOperation>() {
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
    operation.set_metadata("name", manifest.object["metadata"]["name"].clone());
    operation.remove_metadata("ownerReferences");
    Ok(operation)
}

/// A plain Operation's spec, as it would be if it were the template of a WatchOperation.
fn spec_watching(operation: &Manifest, watched: &Value) -> Result<Value, Diagnostic> {
    let spec = json!({"watch": ObjectRef::to(watched).r#type, "operationTemplate": {"spec": operation.object["spec"]}});
    let watch = plumb_api::decode(&json!({"spec": spec}));
    let watch: WatchOperation = watch.map_err(|error| Diagnostic::error(error.to_string()).at(operation, "spec"))?;
    Ok(operation::watched_operation(&watch, &WatchedObject::of(watched))["spec"].take())
}
