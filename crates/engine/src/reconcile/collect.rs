//! Stands in for Kubernetes' garbage collector while an XRD is being deleted.
//!
//! The collector acts when it hears that an owner has gone. If the owner's CRD goes moments later it may never hear,
//! and can no longer look the owner up, so what that owned stays for ever. A composite or claim therefore deletes it
//! before letting go of its own finalizer. It deletes only what the collector is sure to.

use plumb_api::names::{finalizer, label};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::{Event, Report};
use serde_json::Value;

use super::{Definition, in_parallel};
use crate::backend::{Assumption, Backend, Get, Result, StoredObject};
use crate::{Cascade, connection_secret_of};

/// The finalizers with which a deletion asks the collector to act first. The object stays until that has.
const COLLECTOR_FINALIZERS: [&str; 2] = [finalizer::CASCADE_ORPHAN, "foregroundDeletion"];

/// Deletes the children and the connection Secret of an object that is about to lose its finalizers, which are `ours`.
/// Returns a report if it must keep them for now.
pub(super) async fn dependents(
    backend: &impl Backend,
    definition: &Definition<'_>,
    ours: &[&str],
    mut children: Vec<ObjectRef>,
) -> Result<Option<Report>> {
    if !definition.is_being_deleted {
        return Ok(None);
    }
    let owner = backend.object().content()?;
    children.extend(connection_secret_of(&owner).as_ref().map(ObjectRef::from));
    if children.is_empty() || has_any(&owner, &COLLECTOR_FINALIZERS) || !has_any(&owner, ours) {
        return Ok(None);
    }
    // Whoever else has a finalizer, such as a last backup, counts on the children being there until it is done.
    let others: Vec<&str> = owner.finalizers().filter(|name| !ours.contains(name)).collect();
    if !others.is_empty() {
        return Ok(Some(Report::deleting(&format!("waiting for its other finalizers: {}", others.join(", ")))));
    }
    backend.confirm(Assumption::ObjectIsCurrent).await?;
    let deletions = children.iter().map(|child| delete_if_garbage(backend, child, owner.uid()));
    for (deletion, child) in in_parallel(deletions.collect()).await.into_iter().zip(&children) {
        if let Err(error) = deletion {
            let error = error.while_trying_to(format_args!("delete {child}"));
            return Ok(Some(Report::failed(&error.to_string()).while_deleting()));
        }
    }
    Ok(None)
}

/// A deletion cannot be undone, so the cache is not trusted. A foreground deletion would need the collector again.
async fn delete_if_garbage(backend: &impl Backend, reference: &ObjectRef, owner_uid: &str) -> Result<()> {
    let Some(live) = backend.get(reference, Get::Server).await? else { return Ok(()) };
    if is_garbage(&*live.json_to_limit()?, owner_uid) {
        backend.delete(&live, Cascade::Background).await?;
        let message = format!("Deleted {reference}, because its owner is being deleted together with its XRD");
        backend.record(Event::normal("DeleteComposedResource", message), None);
    }
    Ok(())
}

/// Three kinds of dependent are left to the collector: one that another owner may keep, one that asks for a cascade of
/// its own, and one that a Usage protects. That Usage may be waiting for this very owner to go.
fn is_garbage(dependent: &Value, owner_uid: &str) -> bool {
    dependent.owners().map(|owner| owner.uid).eq([owner_uid])
        && !dependent.is_deleting()
        && !has_any(dependent, &COLLECTOR_FINALIZERS)
        && dependent.label(label::IN_USE) != Some("true")
}

fn has_any(object: &Value, finalizers: &[&str]) -> bool {
    finalizers.iter().any(|name| object.has_finalizer(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_collector_would_delete_at_once_is_garbage() {
        let with = |field: &str, value: Value| {
            let mut dependent = json!({"metadata": {"ownerReferences": [{"uid": "ours"}]}});
            dependent.set_metadata(field, value);
            is_garbage(&dependent, "ours")
        };
        assert!(with("finalizers", json!(["example.org/provider"])));
        assert!(!with("ownerReferences", json!([])));
        assert!(!with("ownerReferences", json!([{"uid": "theirs"}])));
        assert!(!with("ownerReferences", json!([{"uid": "ours"}, {"uid": "theirs"}])));
        assert!(!with("finalizers", json!(["orphan"])));
        assert!(!with("labels", json!({label::IN_USE: "true"})));
    }
}
