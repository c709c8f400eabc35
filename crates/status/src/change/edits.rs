//! Finds the fields of `spec.forProvider` that an apply changes, and which of them `status.atProvider` will show.

use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{fields, items};
use plumb_object::{ObjectExt, resolved};
use serde_json::Value;

use super::mirror::{digest, is_same_json, mirrors};

/// A provider sets this before it creates the external resource.
const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
/// Maps that are shown whole, so that a new key will show too. In a struct, it could be a field that is never read back.
const MAPS: [&str; 2] = ["tags", "labels"];

/// A field that gets another value. A list counts as one field, since the cloud may reorder it. A field that is dropped
/// is none: the cloud may keep its value, and upjet goes on showing a map's former keys.
pub(super) struct Edit {
    /// A JSON pointer into `spec.forProvider`.
    pub(super) pointer: String,
    /// A digest of what the status shows until the edit is carried out. Nothing if it does not mirror the field.
    pub(super) before: Option<String>,
    /// Whether the new value passes for the one that is shown, though the cloud kept the old text to the letter.
    pub(super) is_reworded: bool,
}

/// Whether the provider has begun to create the resource, and shows nothing of it yet.
pub(super) fn is_being_created(live: &Value) -> bool {
    live.annotation(CREATE_PENDING).is_some() && fields(&live["status"]["atProvider"]).next().is_none()
}

pub(super) fn between(live: &Value, manifest: &Value) -> Vec<Edit> {
    let shown = &live["status"]["atProvider"];
    let mut search = Search { is_being_created: is_being_created(live), path: Vec::new(), edits: Vec::new() };
    search.within(&live["spec"]["forProvider"], &manifest["spec"]["forProvider"], shown);
    search.edits
}

/// Whether an apply may change the spec, going by the live one alone. A setting that only that has may be dropped.
pub(super) fn may_change_spec(live: &Value, manifest: &Value) -> bool {
    let (old, new) = (&live["spec"], &manifest["spec"]);
    !is_stored(new, old) || !is_stored(&old["forProvider"], &new["forProvider"])
}

struct Search<'a> {
    is_being_created: bool,
    path: Vec<&'a str>,
    edits: Vec<Edit>,
}

impl<'a> Search<'a> {
    fn within(&mut self, old: &Value, new: &'a Value, shown: &Value) {
        let is_shown_map = shown.is_object() && self.path.last().is_some_and(|name| MAPS.contains(name));
        for (name, field) in fields(new) {
            if old[name].is_null() {
                self.add_resolved(name, old, new, shown);
            }
            self.path.push(name);
            if field.is_object() {
                self.within(&old[name], field, &shown[name]);
            } else if !is_stored(field, &old[name]) {
                let before = match (&old[name], &shown[name]) {
                    // The first thing to show will be what the creation was started with.
                    (old, _) if self.is_being_created => (!old.is_null()).then(|| digest(old)),
                    (_, Value::Null) => is_shown_map.then(|| digest(&Value::Null)),
                    (old, shown) => mirrors(old, shown).then(|| digest(shown)),
                };
                let is_reworded = mirrors(field, &shown[name]) && rewords(&old[name], field, &shown[name]);
                self.edits.push(Edit { pointer: pointer_to(&self.path), before, is_reworded });
            }
            self.path.pop();
        }
    }

    /// If a new field is a reference, the provider will write its value into the spec, unless there is one already.
    fn add_resolved(&mut self, reference: &str, old: &Value, new: &Value, shown: &Value) {
        for name in resolved::value_names(shown, reference) {
            if old[name].is_null() && new[name].is_null() {
                let pointer = pointer_to(&[self.path.as_slice(), &[name.as_str()]].concat());
                self.edits.push(Edit { pointer, before: Some(digest(&shown[name])), is_reworded: false });
            }
        }
    }
}

fn pointer_to(path: &[&str]) -> String {
    path.iter().map(|name| Segment::Field((*name).to_owned())).collect::<FieldPath>().to_pointer()
}

/// Whether text is replaced that was shown exactly as stated. Nothing then suggests that the cloud respells it.
fn rewords(old: &Value, new: &Value, shown: &Value) -> bool {
    match (old, new) {
        (Value::String(before), Value::String(after)) => old == shown && old != new && !is_same_json(before, after),
        (_, Value::Object(new)) => new.iter().any(|(name, field)| rewords(&old[name], field, &shown[name])),
        (Value::Array(old), Value::Array(new)) => old.iter().zip(new).any(|(before, after)| {
            let has_only_moved = || old.iter().any(|other| is_stored(after, other));
            items(shown).iter().any(|shown| rewords(before, after, shown)) && !has_only_moved()
        }),
        _ => false,
    }
}

/// Whether the spec has this value already, give or take the server's defaults.
fn is_stored(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Null, _) => true,
        (Value::Object(new), _) => new.iter().all(|(name, field)| is_stored(field, &old[name])),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| is_stored(new, old))
        }
        _ => new == old,
    }
}
