//! What may become of a child that is no longer wanted: `plumbline.dev/prune`, and its defaults by kind.

use std::collections::BTreeMap;

use plumb_api::names::annotation::{PRUNE, PRUNE_DEFAULTS};
use plumb_object::{ObjectExt, TypeRef};
use plumb_status::{Condition, reasons};
use serde_json::Value;

const CHOICES: &str = "delete, hold or orphan";
const VALID_ANNOTATIONS: &str = "ValidAnnotations";

/// A value of `plumbline.dev/prune`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prune {
    /// Delete the child.
    Delete,
    /// Keep it until a person decides.
    Hold,
    /// Keep it, but no longer as a child.
    Orphan,
}

impl Prune {
    /// As the annotation spells it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Hold => "hold",
            Self::Orphan => "orphan",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        [Self::Delete, Self::Hold, Self::Orphan].into_iter().find(|policy| policy.as_str() == text)
    }

    /// The policy of a manifest or object. Whoever mistypes one meant to protect something, so that is `hold`.
    pub(crate) fn of(object: &Value, defaults: &PruneDefaults) -> Self {
        match object.annotation(PRUNE) {
            Some(text) => Self::parse(text).unwrap_or(Self::Hold),
            None => defaults.for_object(object).unwrap_or(Self::Delete),
        }
    }

    /// What is wrong with an object's annotation.
    pub(crate) fn fault(object: &Value) -> Option<String> {
        let text = object.annotation(PRUNE).filter(|text| Self::parse(text).is_none())?;
        Some(format!("{PRUNE} is {text:?}, not {CHOICES}, so it counts as hold"))
    }
}

/// The policies for children that state none, from `plumbline.dev/prune-defaults` on XRDs and Compositions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PruneDefaults {
    /// By `Kind.group`, `Kind` or `*`. A later layer overrides the earlier.
    layers: Vec<BTreeMap<String, Prune>>,
    faults: Vec<String>,
}

impl PruneDefaults {
    /// No defaults.
    pub const NONE: Self = Self { layers: Vec::new(), faults: Vec::new() };

    /// Puts the defaults in some annotations over these. `source` names their object in messages.
    pub fn overlay(&mut self, source: &str, annotations: &BTreeMap<String, String>) {
        let Some(text) = annotations.get(PRUNE_DEFAULTS) else { return };
        let mut layer = BTreeMap::new();
        for entry in text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let parts = entry.split_once('=').map(|(kind, value)| (kind.trim(), Prune::parse(value.trim())));
            let (kind, problem) = match parts.filter(|(kind, _)| is_kind(kind)) {
                Some((kind, Some(policy))) => {
                    layer.insert(kind.to_owned(), policy);
                    continue;
                }
                Some((kind, None)) => (kind, format!("does not end in {CHOICES}, so it counts as hold")),
                None => ("*", "is not like Kind=hold, Kind.group=hold or *=hold, so it counts as *=hold".into()),
            };
            layer.insert(kind.to_owned(), Prune::Hold);
            self.faults.push(format!("{PRUNE_DEFAULTS} on {source}: {entry:?} {problem}"));
        }
        self.layers.push(layer);
    }

    /// The entries that could not be understood.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }

    /// The default for an object's kind, from the last layer that has one.
    pub(crate) fn for_object(&self, object: &Value) -> Option<Prune> {
        self.layers.iter().rev().find_map(|layer| most_specific(layer, &object.type_ref()))
    }
}

fn most_specific(layer: &BTreeMap<String, Prune>, r#type: &TypeRef) -> Option<Prune> {
    let qualified = format!("{}.{}", r#type.kind, r#type.group());
    [&qualified, &r#type.kind, "*"].into_iter().find_map(|kind| layer.get(kind).copied())
}

/// Whether a text can be `Kind`, `Kind.group` or `*`. A plural in lower case would match nothing, and so protect
/// nothing.
fn is_kind(text: &str) -> bool {
    let is_plain = text.chars().all(|char| char.is_ascii_alphanumeric() || matches!(char, '.' | '-'));
    text == "*" || (is_plain && text.starts_with(|char: char| char.is_ascii_uppercase()))
}

/// The condition that names mistakes which have a safe reading, and so stop nothing. Without any, it is absent.
pub(crate) fn invalid_annotations(faults: &[String]) -> Option<Condition> {
    if faults.is_empty() {
        return None;
    }
    Some(Condition::new(VALID_ANNOTATIONS, false, reasons::INVALID_ANNOTATION).because(faults.join("; ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn defaults(layers: &[&str]) -> PruneDefaults {
        let mut defaults = PruneDefaults::NONE;
        for text in layers {
            defaults.overlay("the XRD", &[(PRUNE_DEFAULTS.to_owned(), (*text).to_owned())].into());
        }
        defaults
    }

    fn policy(defaults: &PruneDefaults, api_version: &str, kind: &str) -> Prune {
        Prune::of(&json!({"apiVersion": api_version, "kind": kind}), defaults)
    }

    #[test]
    fn the_later_layer_wins_and_within_one_the_most_specific() {
        let defaults = defaults(&["*=hold, Bucket=orphan\nBucket.b.io = delete, Queue=orphan", "Queue=delete"]);
        assert_eq!(defaults.faults(), [""; 0]);
        assert_eq!(policy(&defaults, "v1", "Secret"), Prune::Hold);
        assert_eq!(policy(&defaults, "a.io/v1", "Bucket"), Prune::Orphan);
        assert_eq!(policy(&defaults, "b.io/v1", "Bucket"), Prune::Delete);
        assert_eq!(policy(&defaults, "a.io/v1", "Queue"), Prune::Delete);
        let own = json!({"kind": "Secret", "metadata": {"annotations": {PRUNE: "delete"}}});
        assert_eq!(Prune::of(&own, &defaults), Prune::Delete);
    }

    #[test]
    fn a_mistake_is_named_and_errs_towards_keeping() {
        let value = defaults(&["Bucket=keep"]);
        assert_eq!([policy(&value, "v1", "Bucket"), policy(&value, "v1", "Secret")], [Prune::Hold, Prune::Delete]);
        assert!(value.faults()[0].contains(r#"on the XRD: "Bucket=keep" does not end in"#));
        for text in ["buckets=orphan", "Bucket: orphan", "=hold"] {
            assert_eq!(policy(&defaults(&[text]), "v1", "Secret"), Prune::Hold, "{text}");
        }
        let typo = json!({"metadata": {"annotations": {PRUNE: "Delete"}}});
        assert_eq!(Prune::of(&typo, &PruneDefaults::NONE), Prune::Hold);
        assert!(Prune::fault(&typo).unwrap().contains(r#"is "Delete""#));
    }
}
