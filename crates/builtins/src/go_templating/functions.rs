//! The template functions that function-go-templating adds to Sprig's.
//!
//! Most of them read the request. What they find is a copy, and what they do not find is nil.

use std::rc::Rc;
use std::sync::LazyLock;

use plumb_go_template::go::json::{self, Style};
use plumb_go_template::go::strings;
use plumb_go_template::{BYTES_PER_STEP, CallResult, Element, Library, Map, Object, Run, Text, Value};
use plumb_object::fieldpath::{FieldPath, Segment};

use super::RESOURCE_NAME;
use super::condition::Condition;
use crate::context::EXTRA_RESOURCES;
use crate::run_env::RunEnv;

const REQUEST_FIELDS: [&str; 9] = [
    "meta",
    "observed",
    "desired",
    "input",
    "context",
    "extraResources",
    "credentials",
    "requiredResources",
    "requiredSchemas",
];

/// Every function that a template can call.
pub(super) static LIBRARY: LazyLock<Library> = LazyLock::new(library);

fn library() -> Library {
    let mut library = Library::standard();
    library.add("setResourceNameAnnotation", |name: Text| [RESOURCE_NAME.as_bytes(), b": ", &name].concat());
    library.add("getCompositeResource", |run: Rc<Run>, request: Rc<Map>| {
        dict_at(&run, &request, "observed.composite.resource")
    });
    library.add("getComposedResource", |run: Rc<Run>, request: Rc<Map>, name: String| {
        dict_at(&run, &request, &format!("observed.resources[{name}].resource"))
    });
    library.add("getComposedConnectionDetails", |run: Rc<Run>, request: Rc<Map>, name: String| {
        dict_at(&run, &request, &format!("observed.resources[{name}].connectionDetails"))
    });
    library.add("getExtraResources", |run: Rc<Run>, request: Rc<Map>, name: String| {
        list_at(&run, &request, &["requiredResources", "extraResources"].map(|field| format!("{field}[{name}].items")))
    });
    library.add("getExtraResourcesFromContext", |run: Rc<Run>, request: Rc<Map>, name: String| {
        list_at(&run, &request, &[format!("context[{EXTRA_RESOURCES}][{name}].items")])
    });
    library.add("getResourceCondition", condition);
    library.add("getCredentialData", credential);
    library
}

fn find(map: &Rc<Map>, path: &str) -> Option<Value> {
    let mut value = Value::Map(Rc::clone(map));
    for segment in path.parse::<FieldPath>().ok()?.segments() {
        value = match (&value, segment) {
            (Value::Map(map), Segment::Field(name)) if map.element == Element::Any => map.get(name)?,
            (Value::Map(map), Segment::Wildcard) if map.element == Element::Any => map.get("*")?,
            (Value::List(list), Segment::Index(index)) => list.items.borrow().get(*index)?.clone(),
            _ => return None,
        };
    }
    Some(value)
}

fn dict_at(run: &Run, request: &Rc<Map>, path: &str) -> CallResult<Value> {
    let found = find(request, path).filter(|found| matches!(found, Value::Map(map) if !map.is_nil));
    found.map_or_else(|| Ok(Map::nil(Element::Any).into()), |found| run.through_json(&found))
}

/// The list at the first path that has one.
fn list_at(run: &Run, request: &Rc<Map>, paths: &[String]) -> CallResult<Value> {
    let mut found = paths.iter().filter_map(|path| find(request, path));
    let found = found.find(|found| matches!(found, Value::List(list) if !list.is_nil));
    found.map_or_else(|| Ok(Value::nil_list(Element::Any)), |found| run.through_json(&found))
}

/// `getResourceCondition`, on a resource or the protocol's wrapper of one. One malformed condition hides them all.
fn condition(run: Rc<Run>, r#type: String, resource: Rc<Map>) -> CallResult<Object> {
    let needs_wrapper = run.host_data::<RunEnv>().is_some_and(|env| env.predates(11));
    let paths: &[&str] = if needs_wrapper { &["resource.status"] } else { &["resource.status", "status"] };
    let mut listed = Vec::new();
    for status in paths.iter().filter_map(|path| find(&resource, path)) {
        if let Some(decoded) = conditions(&run, &status)? {
            listed = decoded;
            break;
        }
    }
    let found = listed.into_iter().find(|condition| condition.r#type.as_deref().unwrap_or_default() == r#type);
    let unknown = || Condition { r#type: Some(r#type), status: Some("Unknown".into()), ..Condition::default() };
    Ok(Object::Struct(Rc::new(found.unwrap_or_else(unknown))))
}

/// The conditions in a status, or `None` if Go could not decode them.
fn conditions(run: &Run, status: &Value) -> CallResult<Option<Vec<Condition>>> {
    let listed = match status {
        Value::Map(status) => status.get("conditions").into(),
        Value::Nil => Value::Nil,
        _ => return Ok(None),
    };
    let text = json::marshal(&listed, Style::Raw)?;
    run.spend(4 * text.len() / BYTES_PER_STEP)?;
    let decoded = serde_json::from_str::<Option<Vec<Option<Condition>>>>(&text).ok();
    Ok(decoded.map(|all| all.into_iter().flatten().map(Option::unwrap_or_default).collect()))
}

/// `getCredentialData`. The package decodes the whole request again, and so finds nothing once a template has added a
/// key to it.
fn credential(run: Rc<Run>, request: Rc<Map>, name: String) -> CallResult<Rc<Map>> {
    let intact = request.entries.borrow().keys().all(|key| REQUEST_FIELDS.contains(&key.as_str()));
    let child = |map: Rc<Map>, key: &str| if let Some(Value::Map(child)) = map.get(key) { Some(child) } else { None };
    let data = ["credentials", &name, "credentialData", "data"].into_iter().try_fold(request, child).filter(|_| intact);
    let Some(data) = data else { return Ok(Map::nil(Element::Bytes)) };
    let decoded = |(key, value): (&String, &Value)| {
        let bytes = if let Value::Text(text) = value { strings::from_base64(text) } else { None }.unwrap_or_default();
        run.spend(bytes.len()).map(|()| (key.clone(), Value::list(Element::Byte, bytes)))
    };
    let entries = data.entries.borrow().iter().map(decoded).collect::<CallResult<_>>()?;
    Ok(Map::new(Element::Bytes, entries))
}
