//! An object's `managedFields`, read without a tree. They are half of a typical object, and a pass needs one entry.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

/// The text of `metadata.managedFields`.
pub(crate) struct Managers(pub(super) String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Entry<'a> {
    #[serde(borrow)]
    pub(crate) manager: Cow<'a, str>,
    pub(crate) operation: &'a str,
    pub(crate) subresource: Option<&'a str>,
    fields_v1: Option<&'a RawValue>,
}

impl Managers {
    pub(crate) fn entries(&self) -> Vec<Entry<'_>> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The field set that `manager` owns by server-side apply, of the object itself or of its status.
    pub(crate) fn applied_by(&self, manager: &str, status: bool) -> Option<&str> {
        let mut applied = self.entries().into_iter().filter(|it| it.operation == "Apply" && it.manager == manager);
        applied.find(|entry| entry.subresource == status.then_some("status"))?.fields_v1.map(RawValue::get)
    }
}
