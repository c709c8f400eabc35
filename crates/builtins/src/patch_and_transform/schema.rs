//! The input as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::raw::objects;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Resources {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: IgnoredAny,
    pub(super) patch_sets: Option<Vec<PatchSet>>,
    pub(super) environment: Option<Environment>,
    pub(super) resources: Option<Vec<Template>>,
    pub(super) write_connection_secret_to_ref: Option<SecretRef>,
    pub(super) ttl: Option<String>,
}

objects! {
    PatchSet { name: String, patches: Vec<Patch> }
    Environment { patches: Vec<Patch> }
    SecretRef { name: String, namespace: String, patches: Vec<Patch> }
    Template {
        name: String,
        base: Value,
        patches: Vec<Patch>,
        connection_details: Vec<ConnectionDetail>,
        readiness_checks: Vec<ReadinessCheck>,
    }
    ConnectionDetail {
        r#type: String,
        name: String,
        from_connection_secret_key: String,
        from_field_path: String,
        value: String,
    }
    ReadinessCheck {
        r#type: String,
        field_path: String,
        match_string: String,
        match_integer: i64,
        match_condition: MatchCondition,
    }
    MatchCondition { r#type: String, status: String }
    Patch {
        r#type: String,
        patch_set_name: String,
        from_field_path: String,
        combine: Combine,
        to_field_path: String,
        transforms: Vec<Transform>,
        policy: Policy,
    }
    Policy { from_field_path: String, to_field_path: String }
    Combine { variables: Vec<Variable>, strategy: String, string: CombineString }
    Variable { from_field_path: String }
    CombineString { fmt: String }
    Transform {
        r#type: String,
        math: Math,
        map: BTreeMap<String, Value>,
        r#match: Match,
        string: Text,
        convert: Convert,
    }
    Math { r#type: String, multiply: i64, clamp_min: i64, clamp_max: i64 }
    Match { patterns: Vec<Pattern>, fallback_value: Value, fallback_to: String }
    Pattern { r#type: String, literal: String, regexp: String, result: Value }
    Text { r#type: String, fmt: String, convert: String, trim: String, regexp: Regexp, join: Join, replace: Replace }
    Regexp { r#match: String, group: i64 }
    Join { separator: String }
    Replace { search: String, replace: String }
    Convert { to_type: String, format: String }
}
