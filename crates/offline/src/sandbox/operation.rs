//! Runs an Operation on the objects in memory.

use plumb_engine::{PipelineHost, operation};
use plumb_function::Document;
use plumb_function::pipeline::{self, Cause};
use plumb_function::protocol::State;
use plumb_object::{ObjectRef, merge_patch};
use plumb_schema::Violation;
use plumb_status::PreviousStatus;
use serde_json::{Value, json};

use super::Sandbox;
use crate::Diagnostic;
use crate::identity::NOW;
use crate::memory::MemoryBackend;
use crate::operation::Instance;

impl Sandbox<'_> {
    /// Makes one attempt at an Operation. Returns where it is kept. Fails only if a function cannot be called.
    pub(crate) async fn run_operation(&mut self, instance: &Instance<'_>) -> Result<ObjectRef, Diagnostic> {
        let pipeline = instance.pipeline();
        let backend =
            MemoryBackend::new(&self.library, self.functions, &self.overrides, &mut self.objects, Document::default());
        backend.load(pipeline).await?;
        let host = PipelineHost::new(&backend);
        let (output, results) = pipeline::run(&host, pipeline.steps, State::default(), Document::default()).await;
        let planned = match output {
            Err(error) if matches!(error.cause, Cause::Call(_)) => return Err(pipeline.explain(&error)),
            Err(error) => Err(pipeline.explain(&error)),
            Ok(output) => operation::plan(output.desired, &results).map_err(|why| instance.fault(why)),
        };
        let mut applied = Vec::new();
        let error = planned.and_then(|applies| self.apply_all(instance, applies, &mut applied)).err();
        let report =
            operation::judge(&instance.operation, &results, &applied, error.as_ref().map(|error| &*error.message));
        self.recorded.events.extend(operation::events(&results));
        self.recorded.errors.extend(error);

        let reference = ObjectRef::to(&instance.object);
        self.objects.put(instance.object.clone());
        let object = self.get(&reference).cloned().unwrap_or_default();
        let status = report.merge(PreviousStatus { object: &object, owned: &json!({}), root_generation: true }, NOW);
        self.objects.patch(&reference, &json!({"status": status}));
        Ok(reference)
    }

    /// Applies an Operation's resources. Each Operation is a new field manager, so it removes no field that another
    /// applied.
    fn apply_all(
        &mut self,
        instance: &Instance<'_>,
        applies: Vec<operation::Apply>,
        applied: &mut Vec<ObjectRef>,
    ) -> Result<(), Diagnostic> {
        for operation::Apply { key, reference, manifest } in applies {
            let mut object = self.get(&reference).map(|live| Value::clone(live)).unwrap_or_default();
            merge_patch::apply(&mut object, &manifest);
            self.write(object).map_err(|violations| {
                instance.fault(format!("resource {key:?}: {}", Violation::joined(&violations)))
            })?;
            applied.push(reference);
        }
        Ok(())
    }
}
