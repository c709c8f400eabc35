//! Reads the spec and the status of an Object that is kept as JSON. Nothing here does I/O.

use plumb_api::decode;
use plumb_managed::{Failure, Policy, Stage};
use plumb_object::ObjectExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::object::Policies;

/// Decodes the spec anew on each call. A cached view would keep the manifest of every settled Object parsed.
pub(crate) fn spec_of<S: DeserializeOwned>(object: &Value) -> Result<S, Failure> {
    decode(&object["spec"]).map_err(|error| invalid(format!("spec.{error}")))
}

/// What an Object may do to its target.
pub(super) fn policy_of(object: &Value) -> Result<Policy, Failure> {
    let policies: Policies = spec_of(object)?;
    Policy::from_crossplane(&policies.actions(), policies.deletion_policy)
}

/// The target as an Object last saw it, from its status. It is null if the Object has seen none.
pub fn observed_target(object: &Value) -> &Value {
    &object["status"]["atProvider"]["manifest"]
}

/// Whether the target in an Object's status has this UID.
pub(super) fn has_observed(object: &Value, target_uid: &str) -> bool {
    !target_uid.is_empty() && observed_target(object).uid() == target_uid
}

/// Whether an Object's status is about its present spec.
pub(super) fn is_status_current(object: &Value) -> bool {
    object["status"]["observedGeneration"].as_i64() == object.generation()
}

/// A mistake in the spec, which only an edit can mend.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure::terminal("InvalidSpec", message).at(Stage::Initialize)
}
