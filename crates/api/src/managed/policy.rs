//! ManagedResourceActivationPolicies, and the patterns in them.

use std::str::FromStr;

use plumb_object::{Kind, Metadata};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::API_VERSION;

const MAX_PATTERN: usize = 512;

/// Activates the ManagedResourceDefinitions whose names match, now and whenever one appears.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActivationPolicy {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What to activate.
    pub spec: ActivationPolicySpec,
    /// What was activated.
    #[serde(default)]
    pub status: ActivationPolicyStatus,
}

impl Kind for ActivationPolicy {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "ManagedResourceActivationPolicy";
    const PLURAL: &str = "managedresourceactivationpolicies";
}

/// What a policy activates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ActivationPolicySpec {
    /// Names of ManagedResourceDefinitions, in which * stands for any characters and ? for one. Removing an entry
    /// deactivates nothing.
    #[schemars(length(min = 1))]
    pub activate: Vec<String>,
}

/// The state of a policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActivationPolicyStatus {
    /// What is known about the policy. It is Ready once every kind that it matches is served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The ManagedResourceDefinitions that match and are active.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub activated: Vec<String>,
}

/// An entry of `activate`, in the syntax of Go's `filepath.Match`.
#[derive(Clone, Debug)]
pub struct Pattern(glob::Pattern);

impl Pattern {
    /// Whether it matches the whole of a name.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl FromStr for Pattern {
    type Err = String;

    /// Refuses what could never match, which is mostly a regular expression or a kind in place of its plural.
    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_PATTERN {
            return Err(format!("a pattern has from 1 to {MAX_PATTERN} characters"));
        }
        let plain = text.replace(r"\.", ".").replace(r"\-", "-");
        let is_allowed = |c: &char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-*?[]".contains(*c);
        if let Some(stray) = plain.replace("[^", "[").chars().find(|c| !is_allowed(c)) {
            return Err(format!("{text:?} has {stray:?}, which is in no name; the wildcards are *, ? and [a-z]"));
        }
        // For `glob` a set is negated by `!`, and `**` is about folders.
        let mut characters: Vec<char> = plain.replace("[^", "[!").chars().collect();
        characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let pattern = glob::Pattern::new(&String::from_iter(characters));
        pattern.map(Self).map_err(|error| format!("{text:?} is not a pattern: {}", error.msg))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches("buckets.s3.aws.example.org");
        for pattern in ["*", "*.aws.example.org", "b**.s?.*", "[a-c]*", "[^x]*", r"buckets\.*"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["buckets", "*.aws", "[^b]*", "?"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_that_cannot_match_is_refused() {
        for pattern in ["", "[a-", "Bucket.*", "^.*$", "(a|b).*", &"*a".repeat(300)] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_has_at_most_512_characters() {
        assert_eq!([512, 513].map(|length| "a".repeat(length).parse::<Pattern>().is_ok()), [true, false]);
    }
}
