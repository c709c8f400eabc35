//! The context that steps hand on, and what the functions keep in it.

use plumb_function::protocol::{Request, Response};
use serde_json::{Map, Value};

/// Where steps keep the environment.
pub(crate) const ENVIRONMENT: &str = "apiextensions.crossplane.io/environment";
/// Where steps keep the resources that they required.
pub(crate) const EXTRA_RESOURCES: &str = "apiextensions.crossplane.io/extra-resources";

/// The object under this key, if an earlier step left one.
pub(crate) fn object<'a>(request: &'a Request, key: &str) -> Option<&'a Map<String, Value>> {
    request.context.as_ref()?.get(key)?.as_object()
}

pub(crate) fn set(response: &mut Response, key: &str, value: Value) {
    plumb_object::json::set(response.context.get_or_insert_default().make_mut(), &[key], value);
}
