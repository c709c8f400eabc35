mod pipeline;
mod values;

use plumb_function::protocol::{Request, Response};
use serde_json::{Value, json};

use super::Resources;
use crate::input::ProgramCache;
use crate::testing;

/// A request for the composite `shop` with this spec.
fn request(spec: Value, input: Value, children: Value) -> Request {
    let mut request = testing::request(input, children);
    let metadata = json!({"name": "shop", "namespace": "team"});
    request.observed.composite =
        json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": metadata, "spec": spec}).into();
    request
}

fn answer(request: &Request) -> Response {
    ProgramCache::<Resources>::default().answer(request)
}

/// An input with one template, `db`, that has these fields.
fn input(mut template: Value) -> Value {
    template["name"] = json!("db");
    template["base"]["apiVersion"] = json!("example.org/v1");
    template["base"]["kind"] = json!("Database");
    json!({"resources": [template]})
}

/// The child `db`, or the fatal result.
fn child(response: &Response) -> Result<Value, String> {
    match response.fatal() {
        Some(fatal) => Err(fatal.message.clone()),
        None => Ok(Value::clone(&response.desired.resources["db"].resource)),
    }
}

fn patched(spec: Value, template: Value) -> Result<Value, String> {
    child(&answer(&request(spec, input(template), json!({}))))
}

#[test]
fn the_input_may_set_a_ttl() {
    let with_ttl = |ttl: Value| {
        let mut input = input(json!({}));
        input["ttl"] = ttl;
        answer(&request(json!({}), input, json!({})))
    };
    assert_eq!(with_ttl(json!("2m")).ttl().map(|ttl| ttl.as_secs()), Some(120));
    assert_eq!(with_ttl(Value::Null).ttl(), None);
    assert!(child(&with_ttl(json!("soon"))).unwrap_err().contains("ttl"));
}
