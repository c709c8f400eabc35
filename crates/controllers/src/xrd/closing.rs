//! Makes a CRD refuse new objects while its XRD is being deleted.
//!
//! Otherwise a parent composite, or a GitOps tool, makes each object again as soon as it has gone. Deleting the CRD
//! would stop that too, but Kubernetes then deletes the objects without admission, and so past any Usage.

use plumb_object::json::items;
use serde_json::{Value, json};

const RULES: &str = "x-kubernetes-validations";
const MESSAGE: &str = "it cannot be created while its CompositeResourceDefinition is being deleted";

/// The merge patch that closes a CRD, unless it is closed already.
pub(super) fn patch(crd: &Value) -> Option<Value> {
    let closing = json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true, "message": MESSAGE});
    let mut versions = items(&crd["spec"]["versions"]).to_vec();
    let mut is_changed = false;
    for version in &mut versions {
        let root = &mut version["schema"]["openAPIV3Schema"];
        let mut rules = items(&root[RULES]).to_vec();
        if !rules.iter().any(|rule| rule["message"] == MESSAGE) {
            rules.push(closing.clone());
            root[RULES] = rules.into();
            is_changed = true;
        }
    }
    is_changed.then(|| json!({"spec": {"versions": versions}}))
}

/// The merge patch that serves a CRD's storage version, so that its objects can be deleted.
pub(super) fn serving_patch(crd: &Value) -> Value {
    let mut versions = items(&crd["spec"]["versions"]).to_vec();
    for version in versions.iter_mut().filter(|version| version["storage"] == true) {
        version["served"] = true.into();
    }
    json!({"spec": {"versions": versions}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_is_closed_once_and_keeps_its_own_rules() {
        let ruled = json!({"schema": {"openAPIV3Schema": {RULES: [{"rule": "true"}]}}});
        let closed = patch(&json!({"spec": {"versions": [ruled, {"schema": {"openAPIV3Schema": {}}}]}})).unwrap();
        let rules = |index: usize| items(&closed["spec"]["versions"][index]["schema"]["openAPIV3Schema"][RULES]).len();
        assert_eq!([rules(0), rules(1)], [2, 1]);
        assert_eq!(patch(&closed), None);
    }
}
