//! Colour and width.

use anstyle::Style;
use jiff::Timestamp;
use plumb_api::wording::printable;

/// The options for printing text to a terminal.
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
    /// One line of text in a style, with every control character escaped.
    pub fn paint(&self, style: Style, text: &str) -> String {
        let text = printable(text);
        if self.colour && !text.is_empty() { format!("{style}{text}{style:#}") } else { text }
    }
}
