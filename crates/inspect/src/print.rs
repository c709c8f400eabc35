//! Trees and diagnoses as text. Whatever came from the cluster stays text in each format.

mod document;
mod dot;
mod explanation;
mod table;

use anstyle::{AnsiColor, Style};
use plumb_api::wording::count;

pub use self::document::{diagnosis_document, tree_document, trees_document};
pub use self::dot::dot;
pub use self::explanation::{explanation, progress, summary};
pub use self::table::table;
use crate::{Found, Health, Node};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const ODD: Style = AnsiColor::Magenta.on_default();

fn style_of(health: Health) -> Style {
    match health {
        Health::Ready => AnsiColor::Green.on_default(),
        Health::Unknown => DIM,
        Health::Pending | Health::Deleting => AnsiColor::Yellow.on_default(),
        Health::Paused => AnsiColor::Cyan.on_default(),
        Health::Missing | Health::Failing => AnsiColor::Red.on_default(),
        Health::Stalled => AnsiColor::Red.on_default().bold(),
    }
}

/// What a reader should know before believing a node's status.
pub(crate) fn marks(node: &Node) -> Vec<String> {
    let mut marks = Vec::new();
    if node.state.is_paused {
        marks.push("paused".to_owned());
    }
    if let Some(what) = &node.state.stale {
        marks.push(format!("stale: {what}"));
    }
    if node.contradiction.is_some() {
        marks.push("contradiction".to_owned());
    }
    if node.omitted_pods() > 0 {
        marks.push(count(node.omitted_pods(), "more unwell pod"));
    }
    match node.found {
        Found::Reported(_) => marks.push("as its Object last saw it".to_owned()),
        Found::Repeated(_) => marks.push("also shown elsewhere".to_owned()),
        _ => {}
    }
    marks
}

#[cfg(test)]
mod tests;
