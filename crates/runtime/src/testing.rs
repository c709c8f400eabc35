//! What the unit tests share.

use std::sync::Arc;

use plumb_client::Object;
use plumb_object::TypeRef;
use serde_json::Value;

pub(crate) fn object(json: &Value) -> Arc<Object> {
    Arc::new(Object::read(&json.to_string(), &TypeRef::new("v1", "Thing")).unwrap())
}
