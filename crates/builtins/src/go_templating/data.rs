//! The request as a template sees it: its protobuf JSON, which leaves out what is empty and has bytes in base 64.

use std::collections::BTreeMap;

use plumb_function::protocol::{Capability, Ready, Request, Resource, Resources, SecretData, State};
use plumb_function::{Document, Parts};

use plumb_go_template::Value;
use plumb_go_template::go::strings;

pub(super) fn of(request: &Request) -> Value {
    let required = map(&request.required_resources, resources);
    let capabilities: Vec<_> = request.meta.capabilities().map(|offered| Value::from(capability(offered))).collect();
    let meta = message([("capabilities", (!capabilities.is_empty()).then(|| capabilities.into()))]);
    let credential = |data| message([("credentialData", Some(message([("data", secrets(data))])))]);
    message([
        ("meta", Some(meta)),
        ("observed", Some(state(&request.observed))),
        ("desired", Some(state(&request.desired))),
        ("input", request.input.as_ref().map(document)),
        ("context", request.context.as_ref().map(document)),
        ("credentials", map(&request.credentials, |credentials| credential(&credentials.credential_data.data))),
        // The older name stands for the newer one, unless the request has both.
        ("extraResources", map(&request.extra_resources, resources).or_else(|| required.clone())),
        ("requiredResources", required),
        (
            "requiredSchemas",
            map(&request.required_schemas, |schema| message([("openapiV3", schema.openapi_v3.as_ref().map(document))])),
        ),
    ])
}

fn message<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::dict(fields.into_iter().filter_map(|(name, value)| Some((name, value?))))
}

fn map<'a, T>(entries: &'a BTreeMap<String, T>, convert: impl Fn(&'a T) -> Value) -> Option<Value> {
    (!entries.is_empty()).then(|| Value::dict(entries.iter().map(|(key, entry)| (key, convert(entry)))))
}

fn document(document: &Document) -> Value {
    match document.parts() {
        Some(Parts::Fields(fields)) => Value::dict(fields.iter().map(|(name, field)| (name, self::document(field)))),
        Some(Parts::Items(items)) => items.iter().map(self::document).collect::<Vec<_>>().into(),
        None => Value::from_shared_object(document.shared()),
    }
}

/// Crossplane starts a pipeline with no desired composite at all, and the first step that composes adds an empty one.
fn state(state: &State) -> Value {
    let composite = (*state != State::default()).then(|| resource(&state.composite));
    message([("composite", composite), ("resources", map(&state.resources, resource))])
}

fn resource(resource: &Resource) -> Value {
    let ready = match resource.ready() {
        Ready::Unspecified => None,
        Ready::True => Some("READY_TRUE"),
        Ready::False => Some("READY_FALSE"),
    };
    message([
        ("resource", Some(document(&resource.resource))),
        ("connectionDetails", secrets(&resource.connection_details)),
        ("ready", ready.map(Value::from)),
    ])
}

fn resources(Resources { items }: &Resources) -> Value {
    message([("items", (!items.is_empty()).then(|| items.iter().map(resource).collect::<Vec<_>>().into()))])
}

fn secrets(data: &SecretData) -> Option<Value> {
    map(data, |bytes| strings::to_base64(bytes).into())
}

fn capability(capability: Capability) -> &'static str {
    match capability {
        Capability::Unspecified => "CAPABILITY_UNSPECIFIED",
        Capability::Capabilities => "CAPABILITY_CAPABILITIES",
        Capability::RequiredResources => "CAPABILITY_REQUIRED_RESOURCES",
        Capability::Credentials => "CAPABILITY_CREDENTIALS",
        Capability::Conditions => "CAPABILITY_CONDITIONS",
        Capability::RequiredSchemas => "CAPABILITY_REQUIRED_SCHEMAS",
    }
}
