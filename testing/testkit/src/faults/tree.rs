//! What a scenario's objects should come to, worked out from their specs with none of the engine's code.
//!
//! Every workload hands a *size* down its tree, and each object has a *role*, such as `root/inner/part`, that is the
//! same in every run whatever name and UID it gets.

use serde_json::Value;

use super::kinds::{Kind, StatusWriter};
use crate::Object;
use crate::object::{items, text};

/// The annotation that holds the role.
pub(super) const ROLE: &str = "example.org/role";
pub(super) const ROOT: &str = "root";
/// The annotation that holds the size, on a kind with no field for it.
pub(super) const SIZE: &str = "example.org/size";
/// Ends the name of an object that is somebody else's.
pub(super) const BYSTANDER: &str = "-bystander";

/// Empty for what the engine makes of its own accord, such as a connection Secret.
pub(super) fn role(object: &Value) -> String {
    let stated = text(&object["metadata"]["annotations"][ROLE]);
    // A claim hands its annotations down.
    if object["kind"] == "XStore" { format!("{stated}/composite") } else { stated.to_owned() }
}

pub(super) fn parent_role(role: &str) -> Option<&str> {
    Some(role.rsplit_once('/')?.0)
}

pub(super) fn is_bystander(object: &Value) -> bool {
    object.name().ends_with(BYSTANDER)
}

pub(super) fn size(object: &Value) -> Option<i64> {
    match text(&object["kind"]) {
        "Object" => size(&object["spec"]["forProvider"]["manifest"]),
        "ConfigMap" => text(&object["data"]["value"]).parse().ok(),
        "Job" => object["spec"]["backoffLimit"].as_i64(),
        "Configuration" => text(&object["spec"]["package"]).rsplit_once(":v")?.1.parse().ok(),
        "Composition" => text(&object["metadata"]["annotations"][SIZE]).parse().ok(),
        _ => object["spec"]["size"].as_i64(),
    }
}

/// What a composite's spec asks the function for, by key.
pub(super) fn parts(composite: &Value) -> impl Iterator<Item = (&String, &Value)> {
    composite["spec"]["extra"]["parts"].as_object().into_iter().flatten()
}

/// The roles of the children that an object's spec calls for.
pub(super) fn wanted(object: &Value) -> Vec<String> {
    let keys = match text(&object["kind"]) {
        "Store" => vec!["composite"],
        "Configuration" => vec!["composition"],
        "Object" if items(&object["spec"]["managementPolicies"]) == ["Observe"] => Vec::new(),
        "Object" => vec!["target"],
        _ => parts(object).map(|(key, _)| key.as_str()).collect(),
    };
    keys.into_iter().map(|key| format!("{}/{key}", role(object))).collect()
}

pub(super) fn is_orphan(object: &Value) -> bool {
    object["metadata"]["annotations"]["plumbline.dev/prune"] == "orphan"
}

/// Whether a child has its parent's size, and has finished acting on it.
pub(super) fn serves(child: &Value, parent: &Value) -> bool {
    let is_done = match text(&child["kind"]) {
        "ConfigMap" | "Secret" | "Composition" => true,
        "Job" => child.condition("Complete")["status"] == "True",
        _ => child.holds("Ready"),
    };
    is_done && size(child).is_none_or(|own| Some(own) == size(parent))
}

/// The condition that says whether the last reconcile could do its work.
pub(super) fn synced(object: &Value) -> &'static str {
    if Kind::of(object).status_writer == StatusWriter::Aws { crate::aws::SYNCED } else { "Synced" }
}

/// What keeps the tree under an object from being all that its spec asks, if anything does.
pub(super) fn why_unsettled(object: &Value, all: &[&Value]) -> Option<String> {
    let (own, wanted) = (role(object), wanted(object));
    if Kind::of(object).status_writer != StatusWriter::Other && !(object.holds("Ready") && object.holds(synced(object)))
    {
        return Some(format!("{own} is not Ready and synced: {}", object["status"]["conditions"]));
    }
    let mut roles = all.iter().map(|other| role(other));
    if let Some(unwanted) = roles.find(|other| parent_role(other) == Some(&own) && !wanted.contains(other)) {
        return Some(format!("{unwanted} is still there"));
    }
    wanted.iter().find_map(|wanted| match all.iter().find(|other| role(other) == *wanted) {
        None => Some(format!("{wanted} does not exist")),
        Some(child) if child.is_deleting() || !serves(child, object) => Some(format!("{wanted} has not caught up")),
        Some(child) => why_unsettled(child, all),
    })
}
