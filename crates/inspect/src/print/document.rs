//! Trees and diagnoses for programs.

use plumb_object::ObjectExt;
use serde_json::{Value, json};

use crate::{Diagnosis, Fleet, Node, Tree};

/// `object`, `error` and `children`, as in `crossplane beta trace`, and beside them `state` and `contradiction`.
pub fn tree_document(tree: &Tree) -> Value {
    node_document(tree, tree.root())
}

/// Several trees, as `items`.
pub fn trees_document(trees: &[Tree]) -> Value {
    json!({"items": trees.iter().map(tree_document).collect::<Value>()})
}

/// The causes, with the state of one root or the counts of a fleet.
pub fn diagnosis_document(diagnosis: &Diagnosis, root: Option<&Node>, fleet: Option<&Fleet>) -> Value {
    let mut document = json!(diagnosis);
    if let Some(root) = root {
        document["resource"] = json!(root.reference);
        document["standing"] = json!(root.state);
    }
    if let Some(fleet) = fleet {
        document["kinds"] = json!(fleet.counts);
        document["gaps"] = json!(fleet.omissions);
    }
    document
}

fn node_document(tree: &Tree, node: &Node) -> Value {
    let mut document = json!({"relation": node.relation, "standing": node.state});
    document["object"] = node.object().cloned().unwrap_or_else(|| stub(node));
    if node.object().is_none() && !matches!(node.found, crate::Found::Repeated(_)) {
        document["error"] = node.state.summary().into();
    }
    if let Some(requirement) = &node.requirement {
        document["dependency"] = json!(requirement);
    }
    if let Some(contradiction) = &node.contradiction {
        document["contradiction"] = json!(contradiction);
    }
    if !node.children.is_empty() {
        document["children"] = node.children.iter().map(|child| node_document(tree, &tree.nodes()[*child])).collect();
    }
    document
}

fn stub(node: &Node) -> Value {
    let mut stub = json!(node.reference.r#type);
    stub.set_metadata("name", node.reference.name.as_str());
    if let Some(namespace) = &node.reference.namespace {
        stub.set_metadata("namespace", namespace.as_str());
    }
    stub
}
