//! An object's `managedFields`, read without a tree. They are half of a typical object, and a reconcile needs one entry.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The text of `metadata.managedFields`.
#[derive(Clone)]
pub struct ManagedFields(pub(super) String);

/// What one manager owns by one operation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFieldsEntry<'a> {
    /// The name of the field manager.
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    /// `Apply` or `Update`.
    pub operation: &'a str,
    /// The subresource that was written, if any was.
    pub subresource: Option<&'a str>,
    api_version: &'a str,
    fields_v1: Option<&'a RawValue>,
}

impl<'a> ManagedFieldsEntry<'a> {
    /// The text of its field set.
    pub fn fields(&self) -> &'a str {
        self.fields_v1.map_or("", RawValue::get)
    }
}

impl ManagedFields {
    /// The entries, with their field sets unparsed.
    pub fn entries(&self) -> Vec<ManagedFieldsEntry<'_>> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The entries as trees, for changing them. One that nests too deeply is cut, so that the others are not lost.
    pub fn parsed(&self) -> Vec<Value> {
        serde_json::from_str(&self.0).or_else(|_| serde_json::from_str(&crate::depth::cut(&self.0))).unwrap_or_default()
    }

    /// The field set that `manager` owns by server-side apply, of the object itself or of its status.
    pub fn applied_by(&self, manager: &str, status: bool) -> Option<&str> {
        self.entry_of(manager, status)?.fields_v1.map(RawValue::get)
    }

    /// Whether the last apply by `manager` was made under another `apiVersion` than this one.
    pub fn is_applied_in_another_version(&self, manager: &str, status: bool, api_version: &str) -> bool {
        self.entry_of(manager, status).is_some_and(|entry| entry.api_version != api_version)
    }

    fn entry_of(&self, manager: &str, status: bool) -> Option<ManagedFieldsEntry<'_>> {
        let subresource = status.then_some("status");
        let mut entries = self.entries().into_iter();
        entries.find(|entry| entry.operation == "Apply" && entry.manager == manager && entry.subresource == subresource)
    }
}
