//! Data that compositions share.

use plumb_object::{Kind, Metadata};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Settings that functions can ask for, such as the facts of an account or a region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnvironmentConfig {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The settings, in any shape.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub data: Map<String, Value>,
}

impl Kind for EnvironmentConfig {
    const API_VERSION: &str = "apiextensions.crossplane.io/v1beta1";
    const KIND: &str = "EnvironmentConfig";
    const PLURAL: &str = "environmentconfigs";
}
