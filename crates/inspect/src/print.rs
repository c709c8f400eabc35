//! Trees and diagnoses as text. Whatever came from the cluster stays text in each format.

mod document;
mod dot;
mod explanation;
mod table;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use plumb_api::wording::printable;

pub use self::document::{Syntax, diagnosis_document, tree_document, trees_document};
pub use self::dot::dot;
pub use self::explanation::{explanation, progress, summary};
pub use self::table::table;
use crate::{Found, Health, Node};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const ODD: Style = AnsiColor::Magenta.on_default();

/// Where and when text is shown.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// Whether to use colour.
    pub colour: bool,
    /// How many columns there are, if that is known.
    pub width: Option<usize>,
    /// Whether to shorten nothing.
    pub wide: bool,
    /// The moment that ages are counted up to.
    pub now: Timestamp,
}

impl Look {
    /// The one way by which text reaches a terminal.
    fn paint(&self, style: Style, text: &str) -> String {
        let text = printable(text);
        if self.colour && !text.is_empty() { format!("{style}{text}{style:#}") } else { text }
    }
}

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
    let origin = match node.found {
        Found::Reported(_) => Some("as its Object last saw it"),
        Found::Repeated(_) => Some("also shown elsewhere"),
        _ => None,
    };
    let marks = [
        node.standing.is_paused.then(|| "paused".to_owned()),
        node.standing.stale.as_ref().map(|what| format!("stale: {what}")),
        node.contradiction.as_ref().map(|_| "contradiction".to_owned()),
        origin.map(str::to_owned),
    ];
    marks.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests;
