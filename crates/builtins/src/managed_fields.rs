//! Whether an input can lead to `metadata.managedFields`, which are costly to parse and hardly ever read.

use plumb_object::fieldpath::{FieldPath, Segment};
use serde_json::Value;

const MANAGED_FIELDS: &str = "managedFields";

/// True if the input mentions `managedFields` anywhere, or reads a path that holds them, such as `metadata`.
pub(crate) fn are_reachable_from(input: &Value) -> bool {
    match input {
        Value::String(text) => text.contains(MANAGED_FIELDS),
        Value::Array(items) => items.iter().any(are_reachable_from),
        Value::Object(fields) => fields.iter().any(|(name, field)| {
            (is_path_to_read(name) && field.as_str().is_some_and(includes_managed_fields)) || are_reachable_from(field)
        }),
        _ => false,
    }
}

fn is_path_to_read(field: &str) -> bool {
    matches!(field, "fieldPath" | "fromFieldPath" | "valueFromFieldPath")
}

fn includes_managed_fields(path: &str) -> bool {
    let leads_elsewhere = |(segment, name): (&Segment, &str)| matches!(segment, Segment::Field(field) if field != name);
    let path = path.parse::<FieldPath>().unwrap_or_default();
    !path.segments().iter().zip(["metadata", MANAGED_FIELDS]).any(leads_elsewhere)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    fn reads(function: &str, input: serde_json::Value) -> bool {
        let builtin = crate::named(&format!("crossplane-contrib/function-{function}")).unwrap();
        builtin.reads_managed_fields(Some(&Arc::new(input)))
    }

    #[test]
    fn a_patch_reads_them_by_name_or_by_a_path_that_holds_them() {
        let patch_reads = |from: &str| {
            let patches = json!([{"fromFieldPath": from, "toFieldPath": "metadata"}]);
            reads("patch-and-transform", json!({"resources": [{"name": "a", "patches": patches}]}))
        };
        assert_eq!(["metadata.name", "spec", "status.metadata"].map(patch_reads), [false; 3]);
        assert_eq!(
            ["metadata", "[metadata]", "metadata[*]", "metadata.managedFields[0].time"].map(patch_reads),
            [true; 4]
        );
    }

    #[test]
    fn a_template_may_read_anything() {
        assert!(reads("go-templating", json!({"source": "Inline", "inline": {"template": "{{ toYaml . }}"}})));
        assert!(!reads("auto-ready", json!({})));
    }
}
