//! An object's `managedFields`, read without a tree. They are half of a typical object, and a pass needs one entry.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The text of `metadata.managedFields`.
#[derive(Clone)]
pub(crate) struct Managers(pub(super) String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Entry<'a> {
    #[serde(borrow)]
    pub(crate) manager: Cow<'a, str>,
    pub(crate) operation: &'a str,
    pub(crate) subresource: Option<&'a str>,
    api_version: &'a str,
    fields_v1: Option<&'a RawValue>,
}

impl<'a> Entry<'a> {
    /// The text of its field set.
    pub(crate) fn fields(&self) -> &'a str {
        self.fields_v1.map_or("", RawValue::get)
    }
}

impl Managers {
    pub(crate) fn entries(&self) -> Vec<Entry<'_>> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The entries as trees, for changing them.
    pub(crate) fn parsed(&self) -> Vec<Value> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The field set that `manager` owns by server-side apply, of the object itself or of its status.
    pub(crate) fn applied_by(&self, manager: &str, status: bool) -> Option<&str> {
        self.entry_of(manager, status)?.fields_v1.map(RawValue::get)
    }

    /// Whether the last apply by `manager` was made under another `apiVersion` than this one.
    pub(crate) fn is_applied_in_another_version(&self, manager: &str, status: bool, api_version: &str) -> bool {
        self.entry_of(manager, status).is_some_and(|entry| entry.api_version != api_version)
    }

    fn entry_of(&self, manager: &str, status: bool) -> Option<Entry<'_>> {
        let mut applied = self.entries().into_iter().filter(|it| it.operation == "Apply" && it.manager == manager);
        applied.find(|entry| entry.subresource == status.then_some("status"))
    }
}
