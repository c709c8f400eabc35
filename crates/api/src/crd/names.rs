//! The names of a kind, as CRDs, XRDs and ManagedResourceDefinitions state them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{immutable, rule};

/// What a kind is called.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    /// The name in manifests, such as Database.
    pub kind: String,
    /// The lower-case name in URLs, such as databases.
    pub plural: String,
    /// The lower-case name of one object. By default it is made from the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub singular: Option<String>,
    /// The kind of a list. By default it is the kind followed by List.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list_kind: Option<String>,
    /// Abbreviations for kubectl.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub short_names: Vec<String>,
    /// Groups of kinds that kubectl can list together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub categories: Vec<String>,
}

impl Names {
    pub(crate) fn rules() -> [serde_json::Value; 3] {
        [
            immutable(),
            rule("self.plural == self.plural.lowerAscii()", "plural must be in lower case"),
            rule(
                "!has(self.singular) || self.singular == self.singular.lowerAscii()",
                "singular must be in lower case",
            ),
        ]
    }
}
