//! A template that is put together from fields, and the way back from a place in it to the field.

use plumb_go_template::{Delimiters, Error, Position, Template};

use super::functions::LIBRARY;
use crate::input::InvalidInput;

const SEPARATOR: &str = "\n---\n";

pub(super) struct Source {
    pub(super) template: Template,
    parts: Parts,
}

/// Each field's name and text.
struct Parts(Vec<(String, String)>);

impl Source {
    pub(super) fn parse(parts: Vec<(String, String)>, delimiters: Delimiters<'_>) -> Result<Self, InvalidInput> {
        let whole = parts.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(SEPARATOR);
        let parts = Parts(parts);
        Ok(Self {
            template: Template::parse(&whole, delimiters, &LIBRARY).map_err(|error| parts.invalid(&error))?,
            parts,
        })
    }

    pub(super) fn latent_problems(&self) -> Vec<InvalidInput> {
        self.template.latent_problems().iter().map(|error| self.parts.invalid(error)).collect()
    }

    pub(super) fn latent_lack(&self) -> Option<InvalidInput> {
        self.template.latent_problems().iter().find(|error| error.is_unsupported).map(|error| self.parts.invalid(error))
    }

    /// A message about this offset of the template.
    pub(super) fn describe(&self, offset: usize, message: &str) -> String {
        let (field, position) = self.parts.locate(offset);
        format!("{field}: {position}: {message}")
    }
}

impl Parts {
    fn locate(&self, mut offset: usize) -> (&str, Position) {
        for (field, text) in &self.0 {
            match offset.checked_sub(text.len() + SEPARATOR.len()) {
                Some(further) => offset = further,
                None => return (field, Position::of(text, offset)),
            }
        }
        ("", Position { line: 1, column: 1 })
    }

    fn invalid(&self, error: &Error) -> InvalidInput {
        let (field, position) = self.locate(error.at);
        let message = &error.message;
        let invalid =
            if error.is_unsupported { InvalidInput::lack(field, message) } else { InvalidInput::new(field, message) };
        invalid.at(position)
    }
}
