//! What one manifest of the output does: it is a child, the composite's status, or of a special kind.

use plumb_function::protocol::{Ready, Request, Resource, Response};
use plumb_object::merge_patch::overlay_fields;
use plumb_object::{ObjectExt, TypeRef};
use serde_json::{Map, Value};

use super::{RESOURCE_NAME, special};
use crate::run_env::RunEnv;

const READY: &str = "gotemplating.fn.crossplane.io/ready";

pub(super) fn apply(mut object: Value, request: &Request, response: &mut Response, env: &RunEnv) -> Result<(), String> {
    let TypeRef { api_version, kind } = object.type_ref();
    if kind.is_empty() || api_version.matches('/').count() > 1 {
        return Err("this document needs a valid `apiVersion` and `kind`".into());
    }
    let about = |why: String| format!("{kind}: {why}");
    let (name, ready) = take_annotations(&mut object).map_err(about)?;
    if api_version == special::API_VERSION {
        if !env.predates(12) {
            return special::apply(&kind, &object, request, response).map_err(about);
        }
        drop_namespaces(&mut object);
        special::apply(&kind, &object, request, response).map_err(about)?;
        // Templates for these older releases find everything under `.extraResources`.
        response.requirements.extra_resources = response.requirements.resources.clone();
        return Ok(());
    }
    let composite = &request.observed.composite.resource;
    let is_own_kind = api_version == composite.api_version() && kind == composite.kind();
    let is_composite = is_own_kind && (name.is_none() || env.predates(8));
    let ready = ready.filter(|_| !(is_composite && env.predates(12)));
    let ready = ready.map(|ready| readiness(&ready)).transpose().map_err(about)?;
    match name {
        _ if is_composite => update_composite(object, ready, &mut response.desired.composite).map_err(about),
        Some(name) => {
            let mut child = Resource::from(object);
            child.set_ready(ready.unwrap_or_default());
            response.desired.resources.insert(name, child);
            Ok(())
        }
        None => Err(about(format!("the annotation {RESOURCE_NAME} is missing; `setResourceNameAnnotation` writes it"))),
    }
}

/// Older releases know no namespace in a requirement. A selector by labels keeps it, or it would read every namespace.
fn drop_namespaces(object: &mut Value) {
    let requirements = object.get_mut("requirements").and_then(Value::as_object_mut);
    for requirement in requirements.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
        if requirement.get("matchName").and_then(Value::as_str).is_some_and(|name| !name.is_empty()) {
            requirement.remove("namespace");
        }
    }
}

/// Removes the name and the readiness, and checks that all annotations are strings.
fn take_annotations(object: &mut Value) -> Result<(Option<String>, Option<String>), String> {
    let annotations = match object.get_mut("metadata") {
        None | Some(Value::Null) => None,
        Some(Value::Object(metadata)) => metadata.get_mut("annotations"),
        Some(_) => return Err("metadata must be an object".into()),
    };
    let Some(annotations) = annotations else { return Ok((None, None)) };
    let annotations = annotations.as_object_mut().ok_or("metadata.annotations must be an object")?;
    if let Some((key, _)) = annotations.iter().find(|(_, value)| !value.is_string()) {
        return Err(format!("the annotation {key:?} must be a string; put it in quotes"));
    }
    let mut take = |key| annotations.remove(key).and_then(|value| value.as_str().map(str::to_owned));
    Ok((take(RESOURCE_NAME), take(READY)))
}

fn readiness(annotation: &str) -> Result<Ready, String> {
    match annotation {
        "True" => Ok(Ready::True),
        "False" => Ok(Ready::False),
        // `Unknown` lets a template pass a condition's status straight on.
        "Unspecified" | "Unknown" => Ok(Ready::Unspecified),
        _ => Err(format!("the annotation {READY} must be \"True\", \"False\" or \"Unspecified\"")),
    }
}

/// Applies a manifest of the composite's own kind, of which only the status and the readiness count.
fn update_composite(mut written: Value, ready: Option<Ready>, composite: &mut Resource) -> Result<(), String> {
    if let Some(ready) = ready {
        composite.set_ready(ready);
    }
    let Some(new) = written.get_mut("status").map(Value::take) else { return Ok(()) };
    let status = &mut composite.resource.make_mut()["status"];
    let mut merged = fields(status.take())?;
    overlay_fields(&mut merged, fields(new)?);
    *status = merged.into();
    Ok(())
}

fn fields(status: Value) -> Result<Map<String, Value>, String> {
    match status {
        Value::Null => Ok(Map::new()),
        Value::Object(fields) => Ok(fields),
        _ => Err("status must be an object".into()),
    }
}
