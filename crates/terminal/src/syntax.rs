//! JSON and YAML that are safe to print.

use plumb_api::wording::is_directive;
use serde_json::Value;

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
