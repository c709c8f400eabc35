//! The rules for metadata, which hold whether or not a kind's schema is known.

use std::sync::LazyLock;

use plumb_object::ObjectExt;
use plumb_object::fieldpath::Segment;
use serde_json::{Value, json};

use crate::Violation;
use crate::check::check_value;
use crate::formats::{MAX_DNS_SUBDOMAIN, is_dns_subdomain};

/// The groups whose names need only fit into a URL.
const FREELY_NAMED: [&str; 3] = ["rbac.authorization.k8s.io", "certificates.k8s.io", "networking.k8s.io"];

pub(crate) static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let integer = json!({"type": "integer"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let records = json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"type": "object", "properties": {
        "name": text, "generateName": text, "namespace": text, "uid": text, "resourceVersion": text, "selfLink": text,
        "generation": integer, "creationTimestamp": text, "deletionTimestamp": text,
        "deletionGracePeriodSeconds": integer, "labels": texts, "annotations": texts,
        "finalizers": {"type": "array", "items": text}, "ownerReferences": records, "managedFields": records,
    }})
});

pub(crate) fn check_metadata(object: &Value) -> Vec<Violation> {
    let Some(metadata) = object.get("metadata").filter(|metadata| !metadata.is_null()) else { return Vec::new() };
    let mut violations = check_value(metadata, &SCHEMA);
    for violation in &mut violations {
        violation.path = path(&[]).into_iter().chain(violation.path.segments().iter().cloned()).collect();
    }
    for (key, value) in object.labels() {
        if let Err(problem) = plumb_object::check_labels(&[(key.to_owned(), value.to_owned())].into()) {
            violations.push(Violation::error(&path(&["labels", key]), problem));
        }
    }
    violations.extend(check_name(object));
    violations
}

/// Refuses a name that is no DNS subdomain. One that is absent may yet be generated.
pub fn check_name(object: &Value) -> Option<Violation> {
    let name = object.name();
    if name.is_empty() || FREELY_NAMED.contains(&object.type_ref().group()) || is_dns_subdomain(name) {
        return None;
    }
    let rule = format!(
        "use up to {MAX_DNS_SUBDOMAIN} lower-case letters, digits, '-' and '.', with a letter or digit at each end"
    );
    Some(Violation::error(&path(&["name"]), format!("{name:?} is not a valid name")).help(Some(rule)))
}

fn path(fields: &[&str]) -> Vec<Segment> {
    ["metadata"].iter().chain(fields).map(|field| Segment::Field((*field).to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_labels_and_annotations_are_checked_for_any_kind() {
        let metadata = json!({"name": "My_App", "labels": {"a": "b c"}, "annotations": {"n": 1}, "lables": {}});
        let found = check_metadata(&json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata}));
        let paths: Vec<String> = found.iter().map(|violation| violation.path.to_string()).collect();
        assert_eq!(paths, ["metadata.annotations.n", "metadata.lables", "metadata.labels.a", "metadata.name"]);
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "a:b"}});
        assert_eq!(check_name(&role), None);
    }
}
