//! Sets the status of a child, as its own controller would in a cluster.

use plumb_function::Document;
use plumb_object::fieldpath::Segment;
use plumb_object::json::{self, items};
use plumb_object::{ObjectExt, ObjectRef, merge_patch};
use plumb_schema::{Violation, check_fragment};
use serde_json::{Value, json};

use super::Sandbox;
use crate::identity::NOW;

impl Sandbox<'_> {
    /// Merges fields into an object's status as its controller would: conditions by type, and about its present spec.
    pub(crate) fn set_status(&mut self, reference: &ObjectRef, status: &Value) -> Result<(), Violation> {
        let Some(live) = self.get(reference) else { return Ok(()) };
        let mut status = status.clone();
        let generation = json!(live.generation());
        let conditions = json::remove(&mut status, &["conditions"]);
        if let Some(conditions) = &conditions {
            check_conditions(conditions)?;
        }
        let schema = self.library.schemas.get(&reference.r#type).map(|kind| kind.schema);
        if let Some(schema) = &schema
            && let Some(violation) = check_fragment(&json!({"status": status}), schema).into_iter().next()
        {
            return Err(violation);
        }

        let declares =
            |schema: Document| schema["properties"]["status"]["properties"].get("observedGeneration").is_some();
        let reports_generation = reference.r#type.group() == "apps" || schema.is_some_and(declares);
        if reports_generation && let Some(fields) = status.as_object_mut() {
            fields.entry("observedGeneration").or_insert(generation.clone());
        }
        if let Some(conditions) = conditions {
            status["conditions"] =
                with_conditions(items(&live["status"]["conditions"]), items(&conditions), &generation);
        }
        self.objects.patch(reference, &json!({"status": status}));
        Ok(())
    }
}

fn check_conditions(conditions: &Value) -> Result<(), Violation> {
    let is_condition =
        |entry: &Value| entry["type"].is_string() && (entry["status"].is_string() || entry["status"].is_boolean());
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
