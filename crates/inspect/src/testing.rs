//! A pretend cluster's kinds and objects, in the shapes that Crossplane and ACK give them.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_object::ObjectRef;
use serde_json::{Value, json};

use crate::object_id::{id, id_of};
use crate::pods::Survey;
use crate::tree::{Cache, Packages};
use crate::{Catalog, Found, Tree, TreeOptions};

pub(crate) const THEN: &str = "2026-01-01T00:00:00Z";

/// API version, kind and category. Those in the category `pkg`, and `XShop`, have no namespaces.
const KINDS: [(&str, &str, &str); 23] = [
    ("v1", "Pod", ""),
    ("apps/v1", "Deployment", ""),
    ("apps/v1", "StatefulSet", ""),
    ("apps/v1", "DaemonSet", ""),
    ("batch/v1", "Job", ""),
    ("v1", "Secret", ""),
    ("v1", "ConfigMap", ""),
    ("example.org/v1", "App", "composite"),
    ("example.org/v1alpha1", "App", "composite"),
    ("example.org/v1", "Database", "composite"),
    ("example.org/v1", "Shop", "claim"),
    ("example.org/v1", "XShop", "composite"),
    ("cloud.org/v1", "Bucket", "managed"),
    ("cloud.org/v1", "Policy", ""),
    ("s3.services.k8s.aws/v1", "Bucket", ""),
    ("ec2.services.k8s.aws/v1", "VPC", ""),
    ("ec2.services.k8s.aws/v1", "Subnet", ""),
    ("kubernetes.m.crossplane.io/v1", "Object", "managed"),
    ("pkg.crossplane.io/v1", "Configuration", "pkg"),
    ("pkg.crossplane.io/v1", "ConfigurationRevision", "pkg"),
    ("pkg.crossplane.io/v1", "Provider", "pkg"),
    ("pkg.crossplane.io/v1", "ProviderRevision", "pkg"),
    ("pkg.crossplane.io/v1", "Lock", "pkg"),
];

pub(crate) fn catalog() -> Catalog {
    let group = |(api_version, kind, category): (&str, &str, &str)| {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        json!({"metadata": {"name": group}, "versions": [{"version": version, "resources": [{
            "resource": format!("{}s", kind.to_lowercase()),
            "responseKind": {"kind": kind},
            "scope": if category == "pkg" || kind == "XShop" { "Cluster" } else { "Namespaced" },
            "verbs": ["get"],
            "shortNames": if kind == "App" { vec!["ap"] } else { vec![] },
            "categories": [category],
            "subresources": [{"subresource": "status"}],
        }]}]})
    };
    let document = json!({"kind": "APIGroupDiscoveryList", "items": KINDS.map(group)}).to_string();
    plumb_client::Catalog::parse(&[document.as_bytes()]).unwrap().into()
}

/// An object at generation 2, whose pipeline key is its name. Each condition reads `Type=Status Reason message`.
pub(crate) fn object(kind: &str, name: &str, conditions: &[&str]) -> Value {
    let condition = |text: &&str| {
        let mut words = text.splitn(3, ' ');
        let (r#type, status) = words.next().unwrap().split_once('=').unwrap();
        json!({"type": r#type, "status": status, "reason": words.next(), "message": words.next(), "lastTransitionTime": THEN})
    };
    let catalog = catalog();
    let resource = catalog.resolve(kind).unwrap().remove(0);
    json!({
        "apiVersion": resource.r#type.api_version,
        "kind": resource.r#type.kind,
        "metadata": {
            "name": name,
            "namespace": resource.is_namespaced.then_some("ns"),
            "generation": 2,
            "annotations": {"crossplane.io/composition-resource-name": name},
        },
        "status": {"conditions": conditions.iter().map(condition).collect::<Value>()},
    })
}

pub(crate) fn ready(kind: &str, name: &str) -> Value {
    object(kind, name, &["Synced=True ReconcileSuccess", "Ready=True Available"])
}

pub(crate) fn unready(kind: &str, name: &str, keys: &str) -> Value {
    object(kind, name, &["Synced=True ReconcileSuccess", &format!("Ready=False Creating Unready resources: {keys}")])
}

pub(crate) fn failing(kind: &str, name: &str, message: &str) -> Value {
    object(kind, name, &[&format!("Synced=False ReconcileError {message}"), "Ready=False Creating"])
}

pub(crate) fn composing<'a>(mut composite: Value, children: impl IntoIterator<Item = &'a Value>) -> Value {
    composite["spec"]["crossplane"]["resourceRefs"] =
        children.into_iter().map(|child| json!(ObjectRef::to(child))).collect();
    composite
}

/// The tree of the first object, in a cluster that holds only these.
pub(crate) fn tree<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Tree {
    tree_with(TreeOptions::default(), objects)
}

pub(crate) fn tree_with<'a>(options: TreeOptions, objects: impl IntoIterator<Item = &'a Value>) -> Tree {
    build(options, objects, HashMap::new())
}

/// The tree of the first object, where the last has been surveyed.
pub(crate) fn surveyed_tree(objects: &[&Value], survey: Survey) -> Tree {
    let surveys = [(id_of(objects.last().unwrap()), Arc::new(survey))];
    build(TreeOptions::default(), objects.iter().copied(), surveys.into())
}

fn build<'a>(
    options: TreeOptions,
    objects: impl IntoIterator<Item = &'a Value>,
    surveys: HashMap<String, Arc<Survey>>,
) -> Tree {
    let objects: Vec<Value> = objects.into_iter().cloned().collect();
    let mut cache = Cache {
        catalog: Arc::new(catalog()),
        objects: objects.iter().map(|object| (id_of(object), Found::Live(Arc::new(object.clone())))).collect(),
        packages: Packages { objects: objects.clone(), unlisted: Vec::new() },
        surveys,
    };
    loop {
        match Tree::build(&ObjectRef::to(&objects[0]), &cache, options) {
            Ok(tree) => return tree,
            Err(pending) => cache.objects.extend(pending.iter().map(|read| (id(&read.reference), Found::Missing))),
        }
    }
}
