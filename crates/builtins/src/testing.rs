//! Requests for tests.

use plumb_function::protocol::Request;
use serde_json::Value;

/// A request with this input, and these observed children by key.
pub(crate) fn request(input: Value, children: Value) -> Request {
    let mut request = Request { input: Some(input.into()), ..Request::default() };
    for (key, child) in children.as_object().unwrap() {
        request.observed.resources.insert(key.clone(), child.clone().into());
    }
    request
}
