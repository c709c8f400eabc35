//! Composite resource definitions, and the CRDs that they stand for.

mod applied;
mod error;
mod generate;
mod machinery;
mod openapi;
mod spec;
#[cfg(test)]
mod tests;
mod version;

use plumb_object::{Kind, Metadata, TypeRef};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::applied::AppliedDefinition;
pub use self::error::CrdError;
pub use self::generate::{CrdStyle, add_own_status_fields, claim_crd, composite_crd};
pub use self::machinery::is_composing_category;
pub use self::openapi::schema_keywords;
pub use self::spec::{CrdMetadata, DeletePolicy, Scope, XrdSpec};
pub use self::version::{
    Conversion, ConversionWebhook, Scale, Subresources, VersionSchema, WebhookClient, WebhookService, XrdVersion,
};
use crate::UpdatePolicy;
pub use crate::crd::Names;

/// The older version of the XRD API. It is the one that is stored, and the only one that can offer claims.
pub const V1: &str = "apiextensions.crossplane.io/v1";

/// Defines a new kind of composite resource: an API of your own, which Compositions implement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "XrdManifest")]
#[schemars(!from)]
pub struct Xrd {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The kind to define.
    pub spec: XrdSpec,
    /// Whether the kind is served.
    #[serde(default)]
    pub status: XrdStatus,
    /// Whether this is what [`Xrd::before_pending_edit`] has made, and not the XRD as it is stored.
    #[serde(skip)]
    pub has_pending_edit: bool,
}

impl Kind for Xrd {
    const API_VERSION: &str = "apiextensions.crossplane.io/v2";
    const KIND: &str = "CompositeResourceDefinition";
    const PLURAL: &str = "compositeresourcedefinitions";
}

impl Xrd {
    /// Where the composites live.
    pub fn scope(&self) -> Scope {
        self.spec.scope.unwrap_or_default()
    }

    /// The version that Compositions refer to, and in which composites are stored.
    pub fn referenceable_version(&self) -> Option<&XrdVersion> {
        self.spec.versions.iter().find(|version| version.referenceable)
    }

    /// The composites' kind, at the referenceable version.
    pub fn composite_type(&self) -> Option<TypeRef> {
        self.type_named(&self.spec.names)
    }

    /// The claims' kind, at the referenceable version, if the XRD offers claims.
    pub fn claim_type(&self) -> Option<TypeRef> {
        self.type_named(self.spec.claim_names.as_ref()?)
    }

    /// Whether the referenceable version has a `status.observedGeneration` of its own, which functions then write.
    pub fn declares_observed_generation(&self) -> bool {
        self.referenceable_version().is_some_and(XrdVersion::declares_observed_generation)
    }

    fn type_named(&self, names: &Names) -> Option<TypeRef> {
        let version = self.referenceable_version()?;
        Some(TypeRef::new(format!("{}/{}", self.spec.group, version.name), &names.kind))
    }
}

/// An XRD that may come from a file, and so lack the defaults, which depend on its API version.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct XrdManifest {
    api_version: Option<String>,
    #[serde(default)]
    metadata: Metadata,
    spec: XrdSpec,
    #[serde(default)]
    status: XrdStatus,
}

impl From<XrdManifest> for Xrd {
    fn from(XrdManifest { api_version, metadata, mut spec, status }: XrdManifest) -> Self {
        if api_version.as_deref() == Some(V1) {
            spec.scope.get_or_insert(Scope::LegacyCluster);
            spec.default_composite_delete_policy.get_or_insert(DeletePolicy::Background);
        }
        spec.default_composition_update_policy.get_or_insert(UpdatePolicy::Automatic);
        Self { metadata, spec, status, has_pending_edit: false }
    }
}

/// The state of an XRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct XrdStatus {
    /// What is known about the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The kinds that are being reconciled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controllers: Option<Controllers>,
    /// The settings that stay in force while an edit of spec.versions is not applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<AppliedDefinition>,
}

/// The kinds that an XRD's controllers reconcile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Controllers {
    /// The composites' kind and version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub composite_resource_type: Option<TypeRef>,
    /// The claims' kind and version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub composite_resource_claim_type: Option<TypeRef>,
}
