//! Renders an Operation, or the one that a CronOperation or WatchOperation would create.

use plumb_api::manifest::Manifest;
use plumb_engine::{PipelineHost, operation};
use plumb_function::protocol::State;
use plumb_function::{Document, pipeline};
use plumb_object::ObjectRef;

use super::composite::status;
use super::{Renderer, header};
use crate::Diagnostic;
use crate::operation::Instance;

impl Renderer<'_> {
    pub(super) async fn operation(&mut self, manifest: &Manifest) -> Result<(), Diagnostic> {
        let instance = Instance::of(manifest, self.inputs.watched.as_ref().map(|watched| &watched.object))?;
        let object = &instance.object;
        let name = ObjectRef::to(object).to_string();
        let pipeline = instance.pipeline();
        let context = self.inputs.context.clone();
        let backend = self.backend(Document::default());
        backend.load(pipeline).await?;
        let (output, results) =
            pipeline::run(&PipelineHost::new(&backend), pipeline.steps, State::default(), context).await;
        let responses = backend.into_log().responses;
        self.explain(&name, &responses);
        let output = output.map_err(|error| pipeline.explain(&error))?;
        let applies = operation::plan(output.desired, &results).map_err(|why| instance.fault(why))?;

        let applied: Vec<ObjectRef> = applies.iter().map(|apply| apply.reference.clone()).collect();
        let mut shown = if self.options.include.whole_object { object.clone() } else { header(object) };
        shown["status"] = status(object, &operation::judge(&instance.operation, &results, &applied, None));
        self.rendering.documents.push(shown);
        self.rendering.documents.extend(applies.into_iter().map(|apply| apply.manifest));
        self.add_results(&name, operation::events(&results).collect(), output.context);
        Ok(())
    }
}
