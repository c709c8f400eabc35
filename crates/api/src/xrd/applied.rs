//! What an XRD said when its CRDs were last applied. It stays in force while an edit of the versions is not applied.

use plumb_object::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{VersionSchema, Xrd, XrdVersion};
use crate::{NameRef, UpdatePolicy};

const DIGEST_DIGITS: usize = 16;

/// The settings that belong to the versions that are being served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppliedDefinition {
    /// Identifies the value of spec.versions that the CRDs were made from.
    pub versions_digest: String,
    /// The name of the referenceable version.
    pub referenceable_version: String,
    /// Whether that version has a status.observedGeneration of its own.
    pub declares_observed_generation: bool,
    /// The value of spec.connectionSecretKeys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub connection_secret_keys: Vec<String>,
    /// The value of spec.defaultCompositionRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composition_ref: Option<NameRef>,
    /// The value of spec.defaultCompositionRevisionSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composition_revision_selector: Option<LabelSelector>,
    /// The value of spec.defaultCompositionUpdatePolicy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composition_update_policy: Option<UpdatePolicy>,
}

impl Xrd {
    /// The value for `status.applied`, once the CRDs are as the spec says.
    pub fn to_applied(&self) -> AppliedDefinition {
        AppliedDefinition {
            versions_digest: self.versions_digest(),
            referenceable_version: self.referenceable_version().map(|version| version.name.clone()).unwrap_or_default(),
            declares_observed_generation: self.declares_observed_generation(),
            connection_secret_keys: self.spec.connection_secret_keys.clone(),
            default_composition_ref: self.spec.default_composition_ref.clone(),
            default_composition_revision_selector: self.spec.default_composition_revision_selector.clone(),
            default_composition_update_policy: self.spec.default_composition_update_policy,
        }
    }

    /// The XRD before an edit of its versions that has not been applied, if there is such an edit. It has only what
    /// composites and claims are reconciled by, and not the schemas.
    pub fn before_pending_edit(&self) -> Option<Self> {
        let applied =
            self.status.applied.clone().filter(|applied| applied.versions_digest != self.versions_digest())?;
        let schema = json!({"properties": {"status": {"properties": {"observedGeneration": {"type": "integer"}}}}});
        let mut before = Self { has_pending_edit: true, ..self.clone() };
        before.spec.versions = vec![XrdVersion {
            name: applied.referenceable_version,
            served: true,
            referenceable: true,
            schema: applied.declares_observed_generation.then_some(VersionSchema { open_api_v3_schema: Some(schema) }),
            ..XrdVersion::default()
        }];
        before.spec.connection_secret_keys = applied.connection_secret_keys;
        before.spec.default_composition_ref = applied.default_composition_ref;
        before.spec.default_composition_revision_selector = applied.default_composition_revision_selector;
        before.spec.default_composition_update_policy = applied.default_composition_update_policy;
        Some(before)
    }

    fn versions_digest(&self) -> String {
        hex::encode(Sha256::digest(json!(self.spec.versions).to_string()))[..DIGEST_DIGITS].to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_wait_only_for_an_edit_of_the_versions() {
        let version = |name: &str| XrdVersion { name: name.into(), referenceable: true, ..XrdVersion::default() };
        let mut xrd = Xrd::default();
        xrd.spec.versions = vec![version("v1")];
        xrd.spec.connection_secret_keys = vec!["password".into()];
        assert_eq!(xrd.before_pending_edit(), None);
        xrd.status.applied = Some(xrd.to_applied());

        xrd.spec.connection_secret_keys = vec!["token".into()];
        assert_eq!(xrd.before_pending_edit(), None);
        xrd.spec.versions = vec![version("v2")];
        assert_eq!(xrd.before_pending_edit().unwrap().spec.connection_secret_keys, ["password"]);
        assert_eq!(xrd.before_pending_edit().unwrap().referenceable_version().unwrap().name, "v1");
    }
}
