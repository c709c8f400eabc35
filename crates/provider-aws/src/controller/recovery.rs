//! Makes `kubectl replace` an ordinary edit.
//!
//! A replace wipes the annotations, the finalizer and whatever adoption wrote into the spec, but keeps the status. So
//! every status carries a copy of them, and a reconcile that finds them gone puts them back before it does anything
//! else.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use plumb_object::Metadata;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Event;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::record::{self, FieldRecord};
use super::{ignored, options, ownership};
use crate::model::{Kind, RECOVERY};

/// The annotations that this program writes start with one of these.
const OWN_PREFIXES: [&str; 3] = ["plumbline.dev/aws-", "crossplane.io/external-create-", ownership::ADOPTED];

/// The content of `status.recovery`.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Backup {
    finalizer: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    /// The fields of the spec that a controller filled in.
    #[serde(skip_serializing_if = "Map::is_empty")]
    spec: Map<String, Value>,
}

/// What undoes a replace.
#[derive(Debug)]
struct Repair {
    patch: Value,
    /// The names of the user's own annotations and fields that come back.
    restored: Vec<String>,
}

impl Backup {
    fn stored(status: &Value) -> Option<Self> {
        Self::deserialize(status.get(RECOVERY)?).ok()
    }

    /// The copy for an object's next status, unless it has never had anything to lose.
    pub(super) fn of(kind: &Kind, metadata: &Metadata, object: &Value) -> Option<Self> {
        let mut annotations = metadata.annotations.clone();
        annotations.retain(|key, value| is_ours(key) || is_protection(key, value));
        let filled = FieldRecord::read(&annotations).unwrap_or_default().filled;
        let mut spec = Map::new();
        for name in filled {
            if let Some(value) = object["spec"].get(&name) {
                spec.insert(name, value.clone());
            }
        }
        let is_needed = ownership::is_recorded(metadata)
            || annotations.contains_key(options::READ_ONLY)
            || object["status"].get(RECOVERY).is_some();
        let finalizer = metadata.finalizers.contains(&kind.finalizer());
        is_needed.then_some(Self { finalizer, annotations, spec })
    }

    fn is_lost_from(&self, metadata: &Metadata) -> bool {
        let has_record = |annotations: &BTreeMap<String, String>| annotations.contains_key(record::ANNOTATION);
        match self.annotations.get(ownership::OWNER) {
            Some(owner) => metadata.annotations.get(ownership::OWNER) != Some(owner),
            None => has_record(&self.annotations) && !has_record(&metadata.annotations),
        }
    }

    fn repair(&self, kind: &Kind, metadata: &Metadata, spec: &Value) -> Option<Repair> {
        if !self.is_lost_from(metadata) {
            return None;
        }
        let mut restored = Vec::new();
        // The manifest may be a copy of another object, with that one's bookkeeping.
        let copied = metadata.annotations.keys().filter(|key| is_ours(key));
        let mut annotations: Map<_, _> = copied.map(|key| (key.clone(), Value::Null)).collect();
        for (key, value) in &self.annotations {
            if is_ours(key) {
                annotations.insert(key.clone(), value.as_str().into());
            } else if !metadata.annotations.contains_key(key) {
                annotations.insert(key.clone(), value.as_str().into());
                restored.push(format!("the annotation {key}"));
            }
        }

        let mut fields = Map::new();
        if let Some(mut record) = FieldRecord::read(&self.annotations) {
            for (name, value) in &self.spec {
                if !states(kind, spec, name) {
                    fields.insert(name.clone(), value.clone());
                    restored.push(format!("spec.{name}"));
                    continue;
                }
                // The manifest has the field, but cannot have dropped members that it never had.
                record.filled.remove(name);
                for path in record::stated_paths(kind, &json!({name: value})) {
                    record.disown(kind, &path);
                }
            }
            annotations.insert(record::ANNOTATION.into(), record.to_annotation().into());
        }

        let mut patch = json!({"metadata": {"annotations": annotations}});
        // The API server takes no new finalizer on an object that is being deleted.
        if self.finalizer && !metadata.finalizers.contains(&kind.finalizer()) && metadata.deletion_timestamp.is_none() {
            patch["metadata"]["finalizers"] = metadata.finalizers.iter().cloned().chain([kind.finalizer()]).collect();
        }
        if !fields.is_empty() {
            patch["spec"] = fields.into();
        }
        Some(Repair { patch, restored })
    }
}

/// Puts back what a replace has wiped from the reconciled object, if anything.
pub(super) async fn repair(ctx: &ReconcileContext, kind: &Kind) -> Result<(), ReconcileError> {
    let metadata = ctx.object().metadata();
    let object = ctx.object().content()?;
    let repair = Backup::stored(&object["status"]).and_then(|backup| backup.repair(kind, &metadata, &object["spec"]));
    let Some(Repair { patch, restored }) = repair else { return Ok(()) };
    ctx.patch_object(patch).await.map_err(|error| error.while_trying_to("put back what a replace removed"))?;
    if !restored.is_empty() {
        let restored = restored.join(", ");
        let message = format!("Put back {restored} after a replace; use kubectl edit or patch to remove any of it");
        ctx.record(Event::normal("RestoredAfterReplace", message));
    }
    Ok(())
}

/// Another object's metadata, as it will be once its own reconcile has repaired it.
pub(super) fn repaired_metadata(metadata: &Metadata, status: &Value) -> Metadata {
    let mut repaired = metadata.clone();
    if let Some(backup) = Backup::stored(status).filter(|backup| backup.is_lost_from(metadata)) {
        repaired.annotations.extend(backup.annotations);
    }
    repaired
}

fn is_ours(key: &str) -> bool {
    OWN_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// The user's annotations whose loss would allow a change or a deletion. They are often set with `kubectl annotate`,
/// so a manifest without them does not show that they are meant to go. One with another value does.
fn is_protection(key: &str, value: &str) -> bool {
    match key {
        options::DELETION_POLICY => value != "delete",
        options::READ_ONLY => !value.is_empty() && !value.eq_ignore_ascii_case("false"),
        ignored::ANNOTATION => !value.is_empty(),
        _ => false,
    }
}

/// Whether a spec has a field, or a reference that stands in for it.
fn states(kind: &Kind, spec: &Value, name: &str) -> bool {
    let mut references = kind.references.iter().filter(|reference| reference.fills == name);
    !spec[name].is_null() || references.any(|reference| !spec[&reference.at].is_null())
}
