//! Which objects lie directly below an object.

use plumb_client::Resource;
use plumb_object::json::{items, text};
use plumb_object::{ObjectRef, TypeRef};
use plumb_status::Condition;
use serde_json::Value;

use super::{Cache, Link, Relation, TreeOptions};
use crate::Catalog;
use crate::session::ResourceExt;

pub(super) fn of(object: &Value, cache: &Cache, options: TreeOptions) -> Vec<Link> {
    let own = ObjectRef::to(object);
    let mut links = composed(object, &cache.catalog);
    match cache.catalog.get(&own.r#type) {
        Some(resource) if resource.is_object() => links.extend(target(object, &own)),
        Some(resource) if resource.is_ack() => links.extend(referents(object, &own, &cache.catalog)),
        _ => links.extend(cache.packages.parts(object, options)),
    }
    if options.connection_secrets {
        let secret = resolve(&object["spec"]["writeConnectionSecretToRef"], own.namespace.as_deref());
        links.push(Link::new(Relation::ConnectionSecret, ObjectRef { r#type: TypeRef::new("v1", "Secret"), ..secret }));
    }
    links.retain(|link| !link.reference.name.is_empty());
    links
}

/// A claim's composite, or a composite's resources. Other kinds have a `resourceRef` too, and mean something else.
pub(super) fn composed(object: &Value, catalog: &Catalog) -> Vec<Link> {
    let own = ObjectRef::to(object);
    let spec = &object["spec"];
    let link = |relation, entry| Link::new(relation, resolve(entry, own.namespace.as_deref()));
    if catalog.get(&own.r#type).is_some_and(|resource| resource.is("claim")) {
        return vec![link(Relation::Composite, &spec["resourceRef"])];
    }
    let references = items(&spec["crossplane"]["resourceRefs"]).iter().chain(items(&spec["resourceRefs"]));
    references.filter(|entry| entry["kind"].is_string()).map(|reference| link(Relation::Composed, reference)).collect()
}

/// Reads a reference, such as an entry of `resourceRefs`, that was found in an object of the namespace `home`.
fn resolve(entry: &Value, home: Option<&str>) -> ObjectRef {
    let mut reference = ObjectRef::from_entry(entry);
    if reference.namespace.is_none() {
        reference.namespace = home.map(str::to_owned);
    }
    reference
}

fn target(object: &Value, own: &ObjectRef) -> Option<Link> {
    let reported = Some(&object["status"]["atProvider"]["manifest"]).filter(|manifest| manifest["kind"].is_string());
    let mut reference = ObjectRef::to(reported.unwrap_or(&object["spec"]["forProvider"]["manifest"]));
    if reference.name.is_empty() {
        reference.name.clone_from(&own.name);
    }
    (!reference.r#type.kind.is_empty())
        .then(|| Link { reported: reported.cloned(), ..Link::new(Relation::Target, reference) })
}

/// What an ACK resource refers to, for as long as it waits for that. Once resolved, they cannot be a cause.
fn referents(object: &Value, own: &ObjectRef, catalog: &Catalog) -> Vec<Link> {
    let mut references = Vec::new();
    if Condition::of(object, "ACK.ReferencesResolved").is_some_and(|resolved| !resolved.is_true()) {
        collect_references("", &object["spec"], &mut references);
    }
    let link = |(stem, from): (&str, &Value)| {
        let r#type = infer_kind(stem, own.r#type.group(), catalog)?.r#type.clone();
        let namespace = from["namespace"].as_str().or(own.namespace.as_deref());
        Some(Link::new(Relation::Referent, ObjectRef::new(r#type, namespace, text(&from["name"]))))
    };
    references.into_iter().filter_map(link).collect()
}

/// Finds each `xRef.from` and `xRefs[].from`, with its `x`.
fn collect_references<'a>(field: &'a str, value: &'a Value, found: &mut Vec<(&'a str, &'a Value)>) {
    match (value, field.trim_end_matches('s').strip_suffix("Ref")) {
        (Value::Object(_), Some(stem)) if value["from"].is_object() => found.push((stem, &value["from"])),
        (Value::Object(fields), _) => {
            for (name, value) in fields {
                collect_references(name, value, found);
            }
        }
        (Value::Array(items), _) => {
            for item in items {
                collect_references(field, item, found);
            }
        }
        _ => {}
    }
}

/// A reference states no kind, but its field ends in one: `vpcRef`, `subscriptionRoleRef`, `kmsMasterKeyRef`.
fn infer_kind<'a>(stem: &str, group: &str, catalog: &'a Catalog) -> Option<&'a Resource> {
    let stem = stem.to_lowercase();
    let candidates =
        catalog.kinds().filter(|resource| resource.is_ack() && stem.ends_with(&resource.r#type.kind.to_lowercase()));
    candidates
        .max_by_key(|resource| (resource.r#type.kind.len(), resource.r#type.group() == group))
        .map(|resource| &**resource)
}
