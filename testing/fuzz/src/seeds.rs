//! The seeds are written in `seeds/`, as YAML: under the name of each target, a list.

use plumb_api::manifest;
use plumb_object::json::items;
use serde_json::Value;

use crate::Outcome;

/// The seeds of a target. A string stands for itself, and anything else for its JSON.
pub(crate) fn listed(file: &str, target: &str) -> Outcome<Vec<Vec<u8>>> {
    let bytes = |seed: &Value| seed.as_str().map_or_else(|| seed.to_string(), str::to_owned).into_bytes();
    Ok(items(&manifest::parse_value(file)?[target]).iter().map(bytes).collect())
}

/// The seeds of a target, each turned into a binary format.
pub(crate) fn converted(file: &str, target: &str, convert: fn(&[u8]) -> Outcome<Vec<u8>>) -> Outcome<Vec<Vec<u8>>> {
    listed(file, target)?.iter().map(|seed| convert(seed)).collect()
}
