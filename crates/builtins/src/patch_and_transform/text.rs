//! The `string` transform. Most of its types accept any value, and work on what `%v` prints of it.

use std::sync::Arc;

use plumb_regexp::Regexp;
use serde::Deserialize;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::datum::{Datum, wrong_type};
use super::schema;

use crate::input::InvalidInput;
use crate::raw::{choice, nested, non_empty, required};
use plumb_go_template::go::{self, strings};

pub(super) enum TextTransform {
    Format(String),
    /// An unknown encoding fails only when it is reached.
    Convert(Result<Encoding, InvalidInput>),
    TrimPrefix(String),
    TrimSuffix(String),
    Regexp {
        regexp: Arc<Regexp>,
        group: i64,
    },
    Join(String),
    Replace {
        search: String,
        replacement: String,
    },
}

#[derive(Clone, Copy, Deserialize)]
pub(super) enum Encoding {
    ToUpper,
    ToLower,
    ToJson,
    ToBase64,
    FromBase64,
    ToSha1,
    ToSha256,
    ToSha512,
    ToAdler32,
}

impl TextTransform {
    pub(super) fn compile(written: schema::Text) -> Result<Self, InvalidInput> {
        #[derive(Deserialize)]
        enum Type {
            Format,
            Convert,
            TrimPrefix,
            TrimSuffix,
            Regexp,
            Join,
            Replace,
        }
        match choice("type", written.r#type)? {
            Type::Format => required("fmt", written.fmt).map(Self::Format),
            Type::Convert => Ok(Self::Convert(choice("string.convert", Some(required("convert", written.convert)?)))),
            Type::TrimPrefix => required("trim", written.trim).map(Self::TrimPrefix),
            Type::TrimSuffix => required("trim", written.trim).map(Self::TrimSuffix),
            Type::Join => required("join", written.join).map(|join| Self::Join(join.separator.unwrap_or_default())),
            Type::Regexp => nested("regexp", written.regexp, |written| {
                let regexp = regexp("match", &non_empty("match", written.r#match)?)?;
                Ok(Self::Regexp { regexp, group: written.group.unwrap_or(0) })
            }),
            Type::Replace => nested("replace", written.replace, |written| {
                let replacement = written.replace.unwrap_or_default();
                Ok(Self::Replace { search: non_empty("search", written.search)?, replacement })
            }),
        }
    }

    pub(super) fn apply(&self, input: Datum) -> Result<Vec<u8>, String> {
        let output = match self {
            Self::Format(format) => go::fmt::sprintf(format, &[input])?,
            Self::Convert(encoding) => encoding.as_ref().map_err(InvalidInput::to_string)?.apply(input)?,
            Self::TrimPrefix(prefix) => {
                let text = input.into_text()?;
                text.strip_prefix(prefix.as_bytes()).unwrap_or(&text).to_vec()
            }
            Self::TrimSuffix(suffix) => {
                let text = input.into_text()?;
                text.strip_suffix(suffix.as_bytes()).unwrap_or(&text).to_vec()
            }
            Self::Regexp { regexp, group } => capture(regexp, *group, &strings::lossy(&input.into_text()?))?,
            Self::Join(separator) => join(input, separator)?,
            Self::Replace { search, replacement } => {
                strings::replace_all(&input.into_text()?, search.as_bytes(), replacement.as_bytes())?
            }
        };
        go::check_length(output.len())?;
        Ok(output)
    }
}

/// Compiles the regular expression in an input field.
pub(super) fn regexp(field: &str, pattern: &str) -> Result<Arc<Regexp>, InvalidInput> {
    plumb_regexp::compile(pattern)
        .map_err(|why| InvalidInput::new(field, format_args!("not a regular expression: {why}")))
}

fn capture(regexp: &Regexp, group: i64, text: &str) -> Result<Vec<u8>, String> {
    let captures = regexp.find_all_groups(text).next().ok_or("the regular expression does not match the value")?;
    let index = usize::try_from(group).ok().filter(|index| *index < captures.count());
    let index = index.ok_or_else(|| format!("the regular expression has no group {group}"))?;
    Ok(captures.get(index).unwrap_or_default().into())
}

/// Joins as the real function does: it puts the separator after every item and drops one byte, so `, ` leaves a comma.
fn join(input: Datum, separator: &str) -> Result<Vec<u8>, String> {
    let Datum::List(items) = input else { return Err(wrong_type("an array", &input)) };
    let mut joined = Vec::new();
    for item in items {
        joined.extend(item.into_text()?);
        joined.extend(separator.bytes());
        go::check_length(joined.len())?;
    }
    if !separator.is_empty() {
        joined.pop();
    }
    Ok(joined)
}

impl Encoding {
    fn apply(self, input: Datum) -> Result<Vec<u8>, String> {
        let text = match self {
            Self::ToUpper => strings::to_upper(&input.into_text()?),
            Self::ToLower => strings::to_lower(&input.into_text()?),
            Self::ToJson => go::json::marshal(&input, go::json::Style::Compact)?,
            Self::ToBase64 => strings::to_base64(&input.into_text()?),
            Self::FromBase64 => {
                return strings::from_base64(&input.into_text()?).ok_or("the value is not base64".into());
            }
            Self::ToSha1 => hex::encode(Sha1::digest(text_or_json(input)?)),
            Self::ToSha256 => hex::encode(Sha256::digest(text_or_json(input)?)),
            Self::ToSha512 => hex::encode(Sha512::digest(text_or_json(input)?)),
            Self::ToAdler32 => adler2::adler32_slice(&text_or_json(input)?).to_string(),
        };
        Ok(text.into_bytes())
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn text_or_json(value: Datum) -> Result<Vec<u8>, go::Error> {
    match value {
        Datum::Text(text) => Ok(text),
        other => go::json::marshal(&other, go::json::Style::Compact).map(String::into_bytes),
    }
}
