//! Trees and diagnoses for programs.

use plumb_api::wording::is_directive;
use serde_json::{Value, json};

use crate::{Diagnosis, Fleet, Node, Tree};

/// How a document is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Indented JSON.
    Json,
    /// YAML.
    Yaml,
}

impl Syntax {
    /// The document's text, which ends in a line break.
    pub fn write(self, document: &Value) -> String {
        let written = match self {
            Self::Json => format!("{document:#}\n"),
            Self::Yaml => plumb_api::yaml::to_string(document),
        };
        // Both allow some characters in strings that a terminal would obey.
        let mut text = String::with_capacity(written.len());
        for character in written.chars() {
            if is_directive(character) && !matches!(character, '\n' | '\t') {
                text += &format!("\\u{:04x}", u32::from(character));
            } else {
                text.push(character);
            }
        }
        text
    }
}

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
        (document["resource"], document["standing"]) = (json!(root.address), json!(root.standing));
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
    let mut stub = json!(node.address.r#type);
    stub["metadata"] = json!({"name": node.address.name});
    if let Some(namespace) = &node.address.namespace {
        stub["metadata"]["namespace"] = namespace.as_str().into();
    }
    stub
}
