//! The Go structs that functions return.

use serde::Deserialize;

use super::library::versions::Version;
use super::value::{NamedType, Value};
use crate::go::time::Time;

#[derive(Clone, PartialEq)]
pub(crate) enum Object {
    Time(Time),
    /// Kubernetes' wrapper of a time. It has the same methods, but Sprig does not know it.
    WrappedTime(Time),
    /// `semver` gives a pointer, and its methods give values.
    Version {
        version: Version,
        pointer: bool,
    },
    Condition(Condition),
}

/// Crossplane's condition.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a condition")]
pub(crate) struct Condition {
    pub(crate) r#type: Option<String>,
    pub(crate) status: Option<String>,
    pub(crate) last_transition_time: Option<Time>,
    pub(crate) reason: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) observed_generation: Option<i64>,
}

impl Object {
    pub(super) fn go_type(&self) -> &'static str {
        match self {
            Self::Time(_) => "time.Time",
            Self::WrappedTime(_) => "v1.Time",
            Self::Version { pointer: true, .. } => "*semver.Version",
            Self::Version { pointer: false, .. } => "semver.Version",
            Self::Condition(_) => "common.Condition",
        }
    }

    /// What its `String` method gives, if it has one.
    pub(super) fn string(&self) -> Option<String> {
        match self {
            Self::Time(time) | Self::WrappedTime(time) => Some(time.to_string()),
            Self::Version { version, .. } => Some(version.to_string()),
            Self::Condition(_) => None,
        }
    }

    /// Its public fields, in the order of their declaration.
    pub(super) fn fields(&self) -> Vec<(&'static str, Value)> {
        let named =
            |text: &Option<String>, r#type| Value::Named(text.as_deref().unwrap_or("").as_bytes().into(), r#type);
        match self {
            Self::Time(_) | Self::Version { .. } => Vec::new(),
            Self::WrappedTime(time) => vec![("Time", Self::Time(time.clone()).into())],
            Self::Condition(it) => vec![
                ("Type", named(&it.r#type, NamedType::Type)),
                ("Status", named(&it.status, NamedType::Status)),
                ("LastTransitionTime", Self::WrappedTime(it.last_transition_time.clone().unwrap_or_default()).into()),
                ("Reason", named(&it.reason, NamedType::Reason)),
                ("Message", it.message.as_deref().unwrap_or_default().into()),
                ("ObservedGeneration", it.observed_generation.unwrap_or_default().into()),
            ],
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// The fields of a condition as JSON names them. It leaves out two when they are empty.
    pub(super) fn json_fields(&self) -> Vec<(String, Value)> {
        let omitted =
            |(name, value): &(&str, Value)| matches!(*name, "Message" | "ObservedGeneration") && !value.is_true();
        let spelt = |name: &str| name[..1].to_lowercase() + &name[1..];
        self.fields().into_iter().filter(|field| !omitted(field)).map(|(name, value)| (spelt(name), value)).collect()
    }
}
