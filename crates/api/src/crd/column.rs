//! Printer columns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A column of kubectl get.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    /// The heading.
    pub name: String,
    /// The type of the values: string, integer, number, boolean or date.
    pub r#type: String,
    /// The JSON path of the value in each object.
    pub json_path: String,
    /// An OpenAPI format that refines the type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// What the column shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Above zero, the column appears only in wide output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
}

impl Column {
    /// Shows the value at a JSON path.
    pub fn text(name: &str, json_path: impl Into<String>) -> Self {
        Self { name: name.into(), r#type: "string".into(), json_path: json_path.into(), ..Self::default() }
    }

    /// Shows the status of a condition.
    pub fn condition(name: &str, condition: &str) -> Self {
        Self::text(name, format!(".status.conditions[?(@.type=='{condition}')].status"))
    }

    /// Shows the reason of a condition.
    pub fn reason(name: &str, condition: &str) -> Self {
        Self::text(name, format!(".status.conditions[?(@.type=='{condition}')].reason"))
    }

    /// Shows the time since creation.
    pub fn age() -> Self {
        Self { r#type: "date".into(), ..Self::text("AGE", ".metadata.creationTimestamp") }
    }

    /// Leaves the column to `-o wide`.
    #[must_use]
    pub fn wide(self) -> Self {
        Self { priority: Some(1), ..self }
    }
}
