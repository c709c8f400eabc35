//! Requests for tests.

use plumb_function::protocol::{Request, Resources};
use serde_json::Value;

/// A request with this input, and these observed children by key.
pub(crate) fn request(input: Value, children: Value) -> Request {
    let mut request = Request { input: Some(input.into()), ..Request::default() };
    for (key, child) in children.as_object().unwrap() {
        request.observed.resources.insert(key.clone(), child.clone().into());
    }
    request
}

/// Answers a requirement.
pub(crate) fn supply(request: &mut Request, name: &str, found: &[Value]) {
    let items = found.iter().cloned().map(Into::into).collect();
    request.required_resources.insert(name.into(), Resources { items });
}
