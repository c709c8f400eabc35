//! The tree for Graphviz.

use plumb_api::wording::printable;
use plumb_terminal::{abridged, display_name};

use super::marks;
use crate::{Found, Health, Node, Tree};

const LONGEST_LINE: usize = 64;

/// One graph for all the trees. What is referred to twice is drawn once, so a cycle looks like one.
pub fn dot(trees: &[Tree]) -> String {
    let mut graph = String::from(
        "digraph {\n  rankdir=LR;\n  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\"];\n",
    );
    for (number, tree) in trees.iter().enumerate() {
        for (index, node) in tree.nodes().iter().enumerate() {
            let drawn_as =
                if let Found::Repeated(original) | Found::Cycle(original) = node.found { original } else { index };
            if drawn_as == index {
                graph += &format!(
                    "  n{number}_{index} [label=\"{}\", fillcolor=\"{}\"];\n",
                    label(node),
                    fill(node.state.health)
                );
            }
            if let Some(parent) = node.parent {
                graph += &format!("  n{number}_{parent} -> n{number}_{drawn_as};\n");
            }
        }
    }
    graph + "}\n"
}

fn label(node: &Node) -> String {
    let lines =
        [display_name(&node.reference), abridged(&node.state.summary(), LONGEST_LINE)].into_iter().chain(marks(node));
    // Graphviz reads entities and backslashes even in a quoted string.
    let escaped =
        |line: String| printable(&line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;") + r"\l";
    lines.map(escaped).collect()
}

fn fill(health: Health) -> &'static str {
    match health {
        Health::Ready => "#dff5e6",
        Health::Unknown => "#ececec",
        Health::Pending | Health::Deleting => "#fdf1d0",
        Health::Paused => "#dfe9fb",
        Health::Missing | Health::Failing | Health::Stalled => "#fbdcdc",
    }
}
