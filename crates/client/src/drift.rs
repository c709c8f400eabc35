//! Names the fields that another writer has changed, and that writer. Nothing here does I/O.

use plumb_object::ObjectExt;
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{fields, text};
use plumb_status::fight::Drift;
use serde_json::Value;

use crate::fields::find_member;
use crate::ownership::Applier;

/// The fields of `live` that an apply by `manager` would change. `tried` is the server's answer to a dry run of it, so a
/// value that the server only respells is no drift. Both have their `managedFields`.
pub fn drift(live: &Value, tried: &Value, manager: &str) -> Vec<Drift> {
    let applier = Applier { manager, status: false };
    let Some(ours) = tried.managed_fields().iter().find(|entry| applier.has_entry(entry)) else { return Vec::new() };
    let others = live.managed_fields().iter().filter(|entry| !applier.has_entry(entry));
    let owners: Vec<_> = others.map(|entry| (text(&entry["manager"]), &entry["fieldsV1"])).collect();
    let mut walk = Walk::default();
    walk.members(&ours["fieldsV1"], tried, live, &owners);
    walk.found
}

#[derive(Default)]
struct Walk {
    path: Vec<Segment>,
    found: Vec<Drift>,
}

impl Walk {
    /// `ours` and the field sets of the `owners` are those at the present path.
    fn members(&mut self, ours: &Value, tried: &Value, live: &Value, owners: &[(&str, &Value)]) {
        for (member, inner) in fields(ours) {
            let Some((name, wanted)) = find_member(tried, member) else { continue };
            let present = find_member(live, member).map(|(_, present)| present);
            if present == Some(wanted) {
                continue;
            }
            let owners: Vec<_> =
                owners.iter().filter_map(|(manager, set)| Some((*manager, set.get(member)?))).collect();
            self.path.push(match name.parse() {
                Ok(index) if tried.is_array() => Segment::Index(index),
                _ => Segment::Field(name),
            });
            match present {
                Some(present) if fields(inner).next().is_some() => self.members(inner, wanted, present, &owners),
                _ => self.found.push(Drift {
                    field: FieldPath::from_iter(self.path.iter().cloned()).to_string(),
                    rivals: owners.iter().map(|(manager, _)| (*manager).to_owned()).collect(),
                }),
            }
            self.path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_changed_or_removed_field_is_named_with_whoever_has_it_now() {
        let object = |spec: Value, entries: Value| json!({"metadata": {"managedFields": entries}, "spec": spec});
        let entry =
            |manager, operation, set| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": set}});
        let pods = |set: Value| json!({r#"k:{"name":"web"}"#: set});
        let spec = |image: &str, args| json!({"args": args, "pods": [{"name": "theirs"}, {"name": "web", "image": image}], "size": 1});

        let web = pods(json!({".": {}, "f:name": {}, "f:image": {}}));
        let ours = entry("us", "Apply", json!({"f:args": {}, "f:colour": {}, "f:pods": web, "f:size": {}}));
        let mut tried = object(spec("v1", json!(["a"])), json!([ours]));
        tried["spec"]["colour"] = json!("red");
        let others = json!([
            entry("injector", "Update", json!({"f:args": {}})),
            entry("updater", "Apply", json!({"f:pods": pods(json!({"f:image": {}})), "f:size": {}})),
        ]);
        let found = drift(&object(spec("v2", json!(["a", "b"])), others), &tried, "us");
        let found = Vec::from_iter(found.iter().map(|drift| format!("{} {}", drift.field, drift.rivals.join(","))));
        assert_eq!(found, ["spec.args injector", "spec.colour ", "spec.pods[1].image updater"]);
        assert_eq!(drift(&object(tried["spec"].clone(), json!([])), &tried, "us"), []);
    }
}
