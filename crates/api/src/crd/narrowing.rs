//! Finds the fields that the API server would prune from stored objects if one CRD replaced another.

use std::collections::BTreeSet;

use plumb_object::json::{fields, items};
use serde_json::Value;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";

/// The version in which a CRD stores its objects, or null.
pub fn storage_version(crd: &Value) -> &Value {
    items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

/// The schemas of a new CRD that keep fewer fields than those of the CRD that it would replace.
pub struct Narrowing<'a> {
    /// Each old schema, with the one that would prune its objects.
    schemas: Vec<(Node<'a>, Node<'a>)>,
    /// Whether it prunes what only a conversion webhook has been carrying over, which reading an object cannot show.
    pub is_hidden_by_conversion: bool,
}

impl<'a> Narrowing<'a> {
    /// Nothing if `new` keeps every value that an object can have under `old`.
    pub fn between(old: &'a Value, new: &'a Value) -> Option<Self> {
        let stored = storage_version(old);
        let had_webhook = has_webhook(old);
        let will_have_webhook = has_webhook(new);
        let mut versions = Vec::new();
        let mut unconverted = BTreeSet::new();
        // Without a webhook, conversion changes only the apiVersion, and the new storage version prunes the rest.
        if !will_have_webhook {
            versions.push((stored, storage_version(new)));
        }
        // An object is also pruned by the version that it was last written in, which may be an earlier one.
        for before in items(&old["spec"]["versions"]) {
            let name = &before["name"];
            let has_objects = before["storage"] == true || items(&old["status"]["storedVersions"]).contains(name);
            let after = items(&new["spec"]["versions"]).iter().find(|after| after["name"] == *name);
            if let Some(after) = after.filter(|_| has_objects) {
                versions.push((before, after));
            }
            if has_objects && had_webhook && !will_have_webhook && before["storage"] != true {
                compare_schemas(Node::root(before), Node::root(storage_version(new)), "", &mut unconverted);
                versions.push((before, storage_version(new)));
            }
        }
        let schemas = versions.into_iter().map(|(before, after)| (Node::root(before), Node::root(after))).collect();
        let narrowing = Self { schemas, is_hidden_by_conversion: !unconverted.is_empty() };
        if narrowing.fields().is_empty() { None } else { Some(narrowing) }
    }

    /// The fields that would be pruned from an object that had them. `*` stands for any key or index.
    pub fn fields(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (old, new) in &self.schemas {
            compare_schemas(*old, *new, "", &mut found);
        }
        found
    }

    /// The fields of one object that would be pruned. The object must be in the old storage version.
    pub fn dropped_from(&self, object: &Value) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (old, new) in &self.schemas {
            compare_values(object, *old, *new, "", &mut found);
        }
        found
    }
}

/// One place in a structural schema.
#[derive(Clone, Copy, PartialEq)]
struct Node<'a> {
    schema: &'a Value,
    /// Whether fields that the schema does not declare are kept.
    keeps_unknown: bool,
    /// Whether it is a whole object, whose apiVersion, kind and metadata are always kept.
    is_resource: bool,
}

impl<'a> Node<'a> {
    const ANYTHING: Node<'static> = Node { schema: &Value::Null, keeps_unknown: true, is_resource: false };

    fn of(schema: &'a Value) -> Self {
        Self { schema, keeps_unknown: schema[PRESERVE] == true, is_resource: schema[EMBEDDED] == true }
    }

    fn root(version: &'a Value) -> Self {
        Self { is_resource: true, ..Self::of(&version["schema"]["openAPIV3Schema"]) }
    }

    /// The schema of a field, or nothing if the field is pruned.
    fn field(self, name: &str) -> Option<Self> {
        if self.is_resource && ["apiVersion", "kind", "metadata"].contains(&name) {
            return Some(Self::ANYTHING);
        }
        self.schema["properties"].get(name).map(Self::of).or_else(|| self.undeclared_field())
    }

    fn undeclared_field(self) -> Option<Self> {
        match self.schema.get("additionalProperties") {
            Some(schema) => Some(Self::of(schema)),
            None => self.keeps_unknown.then_some(Self::ANYTHING),
        }
    }

    fn item(self) -> Self {
        let item = Self::of(&self.schema["items"]);
        Self { keeps_unknown: item.keeps_unknown || self.keeps_unknown, ..item }
    }
}

fn has_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

fn compare_schemas(old: Node<'_>, new: Node<'_>, path: &str, found: &mut BTreeSet<String>) {
    if old == new || new == Node::ANYTHING {
        return;
    }
    let declared = fields(&old.schema["properties"]).chain(fields(&new.schema["properties"]));
    let names: BTreeSet<&str> = declared.map(|(name, _)| name.as_str()).collect();
    let named = names.into_iter().map(|name| (name, old.field(name), new.field(name)));
    for (name, before, after) in named.chain([("*", old.undeclared_field(), new.undeclared_field())]) {
        match (before, after) {
            (Some(before), Some(after)) => compare_schemas(before, after, &join(path, name), found),
            (Some(_), None) => {
                found.insert(join(path, name));
            }
            (None, _) => {}
        }
    }
    if old.schema.get("items").is_some() || new.schema.get("items").is_some() {
        compare_schemas(old.item(), new.item(), &format!("{path}[*]"), found);
    }
}

fn compare_values(value: &Value, old: Node<'_>, new: Node<'_>, path: &str, found: &mut BTreeSet<String>) {
    if new == Node::ANYTHING {
        return;
    }
    for item in items(value) {
        compare_values(item, old.item(), new.item(), &format!("{path}[*]"), found);
    }
    let is_map = old.schema.get("additionalProperties").is_some();
    for (name, field) in fields(value).filter(|(_, field)| !field.is_null()) {
        let path = join(path, if is_map { "*" } else { name });
        match (old.field(name), new.field(name)) {
            (Some(before), Some(after)) => compare_values(field, before, after, &path, found),
            (Some(_), None) => {
                found.insert(path);
            }
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD from the schemas of `spec` in v1, v2 and so on, of which the last is stored.
    fn crd(specs: &[&Value]) -> Value {
        let version = |(index, spec): (usize, &&Value)| {
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
            json!({"name": format!("v{}", index + 1), "storage": index + 1 == specs.len(), "schema": schema})
        };
        json!({"spec": {"versions": specs.iter().enumerate().map(version).collect::<Value>()}})
    }

    fn with(name: &str) -> Value {
        json!({"properties": {name: {"type": "integer"}}})
    }

    fn dropped(old: &Value, new: &Value, spec: Value) -> Vec<String> {
        let object = json!({"apiVersion": "g/v1", "kind": "K", "metadata": {"name": "a"}, "spec": spec});
        Narrowing::between(old, new).map(|it| it.dropped_from(&object).into_iter().collect()).unwrap_or_default()
    }

    #[test]
    fn a_new_storage_version_prunes_unless_a_webhook_converts() {
        let (size, gigabytes) = (with("size"), with("gigabytes"));
        let (old, mut new) = (crd(&[&size]), crd(&[&size, &gigabytes]));
        assert_eq!(dropped(&old, &new, json!({"size": 900})), ["spec.size"]);
        assert_eq!(dropped(&old, &new, json!({})), [""; 0]);
        new["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert!(Narrowing::between(&old, &new).is_none());
    }

    #[test]
    fn taking_the_webhook_away_prunes_objects_that_are_still_stored_in_an_earlier_version() {
        let new = crd(&[&with("size"), &with("gigabytes")]);
        let mut old = new.clone();
        old["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert!(Narrowing::between(&old, &new).is_none());
        old["status"] = json!({"storedVersions": ["v1", "v2"]});
        let narrowing = Narrowing::between(&old, &new).unwrap();
        assert!(narrowing.is_hidden_by_conversion && narrowing.fields().contains("spec.size"));
    }

    #[test]
    fn an_earlier_version_counts_while_objects_may_be_stored_in_it() {
        let (size, other) = (with("size"), with("other"));
        let (mut old, new) = (crd(&[&size, &size]), crd(&[&other, &size]));
        assert!(Narrowing::between(&old, &new).is_none());
        old["status"] = json!({"storedVersions": ["v1", "v2"]});
        assert_eq!(dropped(&old, &new, json!({"size": 1})), ["spec.size"]);
    }

    #[test]
    fn pruning_follows_lists_maps_and_open_schemas() {
        let open = json!({PRESERVE: true});
        let list = |item: Value| json!({"items": item});
        let map = |entry: Value| json!({"additionalProperties": entry});
        for (old, new, spec, expected) in [
            (list(with("a")), list(with("b")), json!([{}, {"a": 1}]), Some("spec[*].a")),
            (map(with("a")), map(with("b")), json!({"key": {"a": 1}}), Some("spec.*.a")),
            (map(json!({})), with("a"), json!({"a": 1, "key": 2}), Some("spec.*")),
            (open.clone(), with("a"), json!({"a": 1, "b": 2}), Some("spec.b")),
            (open.clone(), list(with("a")), json!([{"b": 2}]), Some("spec[*].b")),
            (with("a"), json!({"type": "string"}), json!({"a": 1}), Some("spec.a")),
            (with("a"), open.clone(), json!({"a": 1}), None),
            (with("a"), map(json!({})), json!({"a": 1}), None),
            (with("a"), with("b"), json!({"a": null}), None),
            (json!({EMBEDDED: true, PRESERVE: true}), json!({EMBEDDED: true}), json!({"kind": "K"}), None),
        ] {
            assert_eq!(dropped(&crd(&[&old]), &crd(&[&new]), spec), expected.as_slice(), "{old} to {new}");
        }
    }

    #[test]
    fn a_wider_or_stricter_schema_is_no_narrowing() {
        let wider = json!({"required": ["a"], "properties": {"a": {"type": "integer", "minimum": 1}, "b": {}}});
        assert!(Narrowing::between(&crd(&[&with("a")]), &crd(&[&wider])).is_none());
        let (old, new) = (crd(&[&wider]), crd(&[&with("a")]));
        assert_eq!(Vec::from_iter(Narrowing::between(&old, &new).unwrap().fields()), ["spec.b"]);
    }
}
