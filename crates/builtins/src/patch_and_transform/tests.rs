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
