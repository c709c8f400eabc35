//! The fields whose drift an object asks to ignore, by ACK's annotation. No I/O.

use serde_json::{Value, json};

use crate::model::Kind;
use crate::patterns::set;
use crate::patterns::tags::TagsAt;

pub(super) const ANNOTATION: &str = "services.k8s.aws/ignore-field-drift";

/// Dotted paths below `spec`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Ignored(Vec<String>);

impl Ignored {
    pub(super) fn parse(list: &str) -> Self {
        let paths = list.split(',').map(str::trim).filter(|path| !path.is_empty());
        Self(paths.map(|path| path.strip_prefix("spec.").unwrap_or(path).into()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The paths that begin with no field of the kind, and so protect nothing.
    pub(super) fn unknown(&self, kind: &Kind) -> Vec<&str> {
        let is_field = |name: &str| {
            kind.spec.iter().any(|field| field.name == name) || kind.tags.is_some_and(|at| at.field() == name)
        };
        self.0.iter().map(String::as_str).filter(|path| !is_field(path.split('.').next().unwrap_or(path))).collect()
    }

    pub(super) fn covers_field(&self, name: &str) -> bool {
        self.0.iter().any(|path| path == name)
    }

    pub(super) fn covers_tag(&self, at: TagsAt, key: &str) -> bool {
        self.covers_field(at.field())
            || self.covers_field("tagging.tagSet")
            || self.covers_field(&format!("tags.{key}"))
    }

    /// Makes `want` agree with `have` wherever drift is ignored.
    pub(super) fn apply(&self, want: &mut Value, have: &Value) {
        for path in &self.0 {
            copy(path, have, want);
        }
    }
}

fn copy(path: &str, from: &Value, to: &mut Value) {
    // A key of a map may have dots of its own.
    let is_key = from.get(path).is_some() || to.get(path).is_some();
    let Some((name, rest)) = path.split_once('.').filter(|_| !is_key) else {
        return set(to, path, from[path].clone());
    };
    if let Some(inner) = to.get_mut(name) {
        copy(rest, &from[name], inner);
    } else if from[name].is_object() {
        let mut inner = json!({});
        copy(rest, &from[name], &mut inner);
        if inner != json!({}) {
            set(to, name, inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_path_takes_the_live_value_and_its_siblings_do_not() {
        let ignored = Ignored::parse("spec.capacity.read, spec.policy,spec.inline.a.b,spec.absent.x,");
        let mut want = json!({"capacity": {"read": 1, "write": 1}, "policy": "ours"});
        ignored.apply(&mut want, &json!({"capacity": {"read": 9, "write": 9}, "inline": {"a.b": "x", "c": "y"}}));
        assert_eq!(want, json!({"capacity": {"read": 9, "write": 1}, "inline": {"a.b": "x"}}));
    }

    #[test]
    fn tags_are_ignored_together_or_by_key_and_a_misspelt_path_is_found() {
        let one = Ignored::parse("spec.tags.example.org/cost,spec.polcy");
        assert!(one.covers_tag(TagsAt::Map, "example.org/cost") && !one.covers_tag(TagsAt::Map, "team"));
        assert!(Ignored::parse("spec.tagging").covers_tag(TagsAt::TagSet, "team"));
        assert_eq!(one.unknown(crate::kinds::named("Queue")), ["polcy"]);
    }
}
