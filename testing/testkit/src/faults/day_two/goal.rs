//! What a schedule's objects must come to after each step, worked out with none of the engine's code. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::tokens::token_of;
use crate::Object;
use crate::aws::SYNCED;
use crate::faults::tree::{ROOT, SIZE, role};
use crate::object::text;

pub(super) struct Goal<'a> {
    /// The roles that must exist.
    pub(super) wanted: &'a [String],
    /// The roles that have been let go, and may exist.
    pub(super) orphans: &'a [String],
    pub(super) size: i64,
    /// The root as the script last wrote it.
    pub(super) written: &'a Value,
}

impl Goal<'_> {
    /// What keeps the objects from it, if anything does.
    pub(super) fn blocker(&self, objects: &[&Value]) -> Option<String> {
        // The deepest object tells most.
        for wanted in self.wanted.iter().rev() {
            let Some(object) = find(objects, wanted) else { return Some(format!("{wanted} does not exist")) };
            if let Some(why) = self.why_unsettled(object) {
                return Some(format!("{wanted} {why}"));
            }
        }
        for object in objects {
            let role = role(object);
            let is_expected = self.wanted.contains(&role) || self.orphans.contains(&role);
            // What has no role is the engine's own, such as a connection Secret.
            let is_engines_own = role.is_empty() && !self.wanted.is_empty();
            if !is_expected && !is_engines_own {
                return Some(format!(
                    "{} {} is still there: {}",
                    object["kind"],
                    object.name(),
                    describe_status(object)
                ));
            }
        }
        let root = find(objects, ROOT)?;
        if root.uid() != self.written.uid() || root.generation() < self.written.generation() {
            return Some("the watch has not shown the last edit".into());
        }
        if root["kind"] == "Store" { connection_secret_blocker(root, objects) } else { None }
    }

    fn why_unsettled(&self, object: &Value) -> Option<String> {
        if object.is_deleting() {
            return Some("is being deleted".into());
        }
        if object["metadata"]["annotations"][SIZE].as_str().is_some_and(|size| size != self.size.to_string()) {
            return Some(format!("does not have the size {}", self.size));
        }
        let synced = match text(&object["kind"]) {
            "Secret" | "ConfigMap" | "Widget" => return None,
            "Queue" | "Table" => SYNCED,
            _ => "Synced",
        };
        let is_busy = ["Reconciling", "Stalled"].iter().any(|kind| object.condition(kind)["status"] == "True");
        let is_settled = object.holds("Ready") && object.holds(synced) && !is_busy;
        (!is_settled)
            .then(|| format!("is not settled at generation {}: {}", object.generation(), describe_status(object)))
    }
}

fn find<'a>(objects: &[&'a Value], wanted: &str) -> Option<&'a Value> {
    objects.iter().copied().find(|object| role(object) == wanted)
}

fn connection_secret_blocker(claim: &Value, objects: &[&Value]) -> Option<String> {
    let password = BASE64_STANDARD.encode(token_of(find(objects, "root/composite/login")?));
    let is_current = |it: &&Value| it.name() == claim.name() && it["data"]["password"] == password;
    (!objects.iter().any(is_current)).then(|| "the claim's Secret does not have the password".into())
}

/// An object's finalizers and conditions, in a line.
pub(super) fn describe_status(object: &Value) -> String {
    let mut line = format!("finalizers {}", object["metadata"]["finalizers"]);
    for it in object.conditions() {
        let [kind, status, message] = ["type", "status", "message"].map(|field| text(&it[field]));
        line.push_str(&format!("; {kind}={status}@{} {message}", it["observedGeneration"]));
    }
    line
}
