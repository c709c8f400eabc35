//! What others would do in a cluster: controllers that report on children, and Operations.

use plumb_engine::operation;
use plumb_function::Document;
use plumb_function::pipeline::{self, Cause};
use plumb_function::protocol::State;
use plumb_object::ObjectRef;
use plumb_object::fieldpath::Segment;
use plumb_object::json::items;
use plumb_object::merge_patch;
use plumb_schema::{Violation, check_fragment};
use plumb_status::PreviousStatus;
use serde_json::{Value, json};

use super::Sandbox;
use crate::Diagnostic;
use crate::identity::NOW;
use crate::memory::MemoryBackend;
use crate::operation::Instance;
use plumb_engine::PipelineHost;

impl Sandbox<'_> {
    /// Merges fields into an object's status as its controller would: conditions by type, and about its present spec.
    pub(crate) fn report(&mut self, reference: &ObjectRef, status: &Value) -> Result<(), Violation> {
        let Some(live) = self.get(reference) else { return Ok(()) };
        let (mut status, generation) = (status.clone(), &live["metadata"]["generation"]);
        let conditions = status.as_object_mut().and_then(|status| status.remove("conditions"));
        conditions.iter().try_for_each(check_conditions)?;
        let schema = self.library.schemas.get(&reference.r#type).map(|kind| kind.schema);
        let violations = schema.iter().flat_map(|schema| check_fragment(&json!({"status": status}), schema));
        violations.take(1).try_for_each(Err)?;

        let declares =
            |schema: Document| schema["properties"]["status"]["properties"].get("observedGeneration").is_some();
        let reports_generation = reference.r#type.group() == "apps" || schema.is_some_and(declares);
        if let Some(fields) = status.as_object_mut().filter(|_| reports_generation) {
            fields.entry("observedGeneration").or_insert(generation.clone());
        }
        if let Some(conditions) = conditions {
            status["conditions"] =
                with_conditions(items(&live["status"]["conditions"]), items(&conditions), generation);
        }
        self.objects.patch(reference, &json!({"status": status}));
        Ok(())
    }

    /// Makes one attempt at an Operation. Returns where it is kept. Fails only if a function cannot be called.
    pub(crate) async fn operate(&mut self, instance: &Instance<'_>) -> Result<ObjectRef, Diagnostic> {
        let pipeline = instance.pipeline();
        let backend =
            MemoryBackend::new(&self.library, self.functions, &self.stand_ins, &mut self.objects, Document::default());
        backend.load(pipeline).await?;
        let host = PipelineHost::new(&backend);
        let (output, remarks) = pipeline::run(&host, pipeline.steps, State::default(), Document::default()).await;
        let planned = match output {
            Err(error) if matches!(error.cause, Cause::Call(_)) => return Err(pipeline.explain(&error)),
            Err(error) => Err(pipeline.explain(&error)),
            Ok(output) => operation::plan(output.desired, &remarks).map_err(|why| instance.fault(why)),
        };
        let mut applied = Vec::new();
        let error = planned.and_then(|applies| self.apply_all(instance, applies, &mut applied)).err();
        let report = operation::judge(&instance.operation, &remarks, &applied, error.as_ref().map(|it| &*it.message));
        self.journal.events.extend(operation::events(&remarks));
        self.journal.errors.extend(error);

        let reference = ObjectRef::to(&instance.object);
        self.objects.put(instance.object.clone());
        let object = self.get(&reference).cloned().unwrap_or_default();
        let status = report.merge(PreviousStatus { object: &object, owned: &json!({}), root_generation: true }, NOW);
        self.objects.patch(&reference, &json!({"status": status}));
        Ok(reference)
    }

    /// An Operation is a writer of its own, so it takes back no field that another has applied.
    fn apply_all(
        &mut self,
        instance: &Instance<'_>,
        applies: Vec<operation::Apply>,
        applied: &mut Vec<ObjectRef>,
    ) -> Result<(), Diagnostic> {
        for operation::Apply { key, reference, manifest } in applies {
            let mut object = self.get(&reference).map(|live| Value::clone(live)).unwrap_or_default();
            merge_patch::apply(&mut object, &manifest);
            self.write(object).map_err(|it| instance.fault(format!("resource {key:?}: {}", Violation::joined(&it))))?;
            applied.push(reference);
        }
        Ok(())
    }
}

fn check_conditions(conditions: &Value) -> Result<(), Violation> {
    let is_condition = |it: &Value| it["type"].is_string() && (it["status"].is_string() || it["status"].is_boolean());
    if conditions.as_array().is_some_and(|conditions| conditions.iter().all(is_condition)) {
        return Ok(());
    }
    let path = ["status", "conditions"].map(|name| Segment::Field(name.into()));
    let error = Violation::error(&path, "expected a list of objects with `type` and `status`");
    Err(error.help(Some("write `conditions: [{type: Ready, status: False}]`".into())))
}

fn with_conditions(old: &[Value], new: &[Value], generation: &Value) -> Value {
    let complete = |given: &Value| {
        let mut condition = json!({"reason": "Test", "lastTransitionTime": NOW, "observedGeneration": generation});
        merge_patch::apply(&mut condition, given);
        // YAML reads a bare `True` as a boolean.
        if let Some(holds) = given["status"].as_bool() {
            condition["status"] = if holds { "True" } else { "False" }.into();
        }
        condition
    };
    let kept = old.iter().filter(|old| new.iter().all(|new| new["type"] != old["type"]));
    kept.cloned().chain(new.iter().map(complete)).collect()
}
