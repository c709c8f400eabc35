//! Trees and diagnoses for programs.

use serde_json::{Value, json};

use crate::{Diagnosis, Fleet, Node, Tree};

/// `object`, `error` and `children`, as in `crossplane beta trace`, and beside them `standing` and `contradiction`.
pub fn tree_document(tree: &Tree) -> Value {
    node_document(tree, tree.root())
}

/// Several trees, as `items`.
pub fn trees_document(trees: &[Tree]) -> Value {
    json!({"items": trees.iter().map(tree_document).collect::<Value>()})
}

/// The causes, with the standing of one root or the tally of a fleet.
pub fn diagnosis_document(diagnosis: &Diagnosis, root: Option<&Node>, fleet: Option<&Fleet>) -> Value {
    let mut document = json!(diagnosis);
    if let Some(root) = root {
        (document["resource"], document["standing"]) = (json!(root.reference), json!(root.standing));
    }
    if let Some(fleet) = fleet {
        (document["kinds"], document["gaps"]) = (json!(fleet.tally), json!(fleet.gaps));
    }
    document
}

fn node_document(tree: &Tree, node: &Node) -> Value {
    let mut document = json!({"relation": node.relation, "standing": node.standing});
    document["object"] = node.object().cloned().unwrap_or_else(|| stub(node));
    if node.object().is_none() && !matches!(node.found, crate::Found::Repeated(_)) {
        document["error"] = node.standing.summary().into();
    }
    if let Some(need) = &node.need {
        document["dependency"] = json!(need);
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
    stub["metadata"] = json!({"name": node.reference.name});
    if let Some(namespace) = &node.reference.namespace {
        stub["metadata"]["namespace"] = namespace.as_str().into();
    }
    stub
}
