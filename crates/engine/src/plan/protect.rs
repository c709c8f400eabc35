//! Keeps children that are no longer returned, where deleting them now could destroy something that is still wanted.

use std::collections::HashSet;

use plumb_api::names::RECORD;
use plumb_api::names::annotation::PRUNE;
use plumb_function::Document;
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::types::READY;
use plumb_status::{Condition, Dialect, Lag};
use serde_json::Value;

use super::{Child, Plan};
use crate::child::external::{ExternalResource, destroys_on_deletion, is_kubernetes_object, is_managed, kind_of};
use crate::child::readiness::ReadinessSource;
use crate::metadata::changed_at;
use crate::{Composite, Existing, Observed, Prune, PruneAction, PruneDefaults};

/// Reads the objects beneath a composite's children.
pub(crate) trait Lookup {
    /// Why an object could not be read.
    type Error;

    /// The object with its `managedFields`, which is absent only if it is known not to exist.
    fn get(&self, reference: &ObjectRef) -> impl Future<Output = Result<Option<Document>, Self::Error>> + Send;
}

/// A desired child, which stays.
struct KeptChild<'a> {
    child: &'a Child,
    live: Option<&'a Existing>,
    /// The external resources that it and all beneath it manage, each with the object that does.
    resources: Vec<(ExternalResource, ObjectRef)>,
}

impl Plan {
    /// Looks at all that each deletion would take with it, and changes the action of those that must wait or be
    /// approved.
    pub(crate) async fn protect<L: Lookup>(
        &mut self,
        composite: &Composite<'_>,
        observed: &Observed,
        lookup: &L,
    ) -> Result<(), L::Error> {
        let mut kept_children = None;
        for old in &mut self.prune_candidates {
            let is_to_be_deleted = matches!(old.action, PruneAction::Delete | PruneAction::After(_))
                && !old.is_deleting()
                && composite.controls(&old.object)
                && Prune::of(&old.object, &composite.rules.prune_defaults) == Prune::Delete;
            if !is_to_be_deleted {
                continue;
            }
            let deleted = tree_of(&old.object, lookup).await?;
            if kept_children.is_none() && deleted.iter().any(|object| is_managed(object)) {
                let desired = self.children.iter().chain(self.withheld.iter().map(|withheld| &withheld.child));
                kept_children = Some(read_kept_children(desired.collect(), observed, lookup).await?);
            }
            let kept_children = kept_children.as_deref().unwrap_or_default();

            let risk = held_beneath(&deleted).or_else(|| shared_resource(old, &deleted, kept_children));
            if let Some(risk) = risk
                && !is_approved_by_hand(old, composite, lookup).await?
            {
                old.action = PruneAction::Protected(risk);
                continue;
            }
            let awaited = unready_replacements(old, &deleted, kept_children);
            if !awaited.is_empty() {
                old.action = PruneAction::AwaitsReplacement(awaited);
            }
        }
        Ok(())
    }
}

async fn read_kept_children<'a, L: Lookup>(
    desired: Vec<&'a Child>,
    observed: &'a Observed,
    lookup: &L,
) -> Result<Vec<KeptChild<'a>>, L::Error> {
    let by_identity = observed.by_identity();
    let mut kept_children = Vec::new();
    for child in desired {
        let live = by_identity.get(&child.reference.identity()).copied();
        let root = live.map_or_else(|| child.manifest.clone().into(), |live| live.object.clone());
        let tree = tree_of(&root, lookup).await?;
        let resources =
            tree.iter().filter_map(|object| Some((ExternalResource::of(object)?, ObjectRef::to(object)))).collect();
        kept_children.push(KeptChild { child, live, resources });
    }
    Ok(kept_children)
}

/// The keys of the newer siblings that may replace a deleted managed resource, and are not Ready. A nested composite
/// may be about to compose the replacement.
fn unready_replacements(old: &Existing, deleted: &[Document], kept_children: &[KeptChild<'_>]) -> Vec<String> {
    let managed = deleted.iter().filter(|object| is_managed(object));
    let kinds: HashSet<_> = managed.map(|object| kind_of(&object.type_ref())).collect();
    if kinds.is_empty() {
        return Vec::new();
    }
    let may_replace = |child: &Child| child.composes || kinds.contains(&kind_of(&child.reference.r#type));
    let awaited =
        kept_children.iter().filter(|new| new.is_newer_than(old) && may_replace(new.child) && !new.is_ready());
    awaited.map(|kept| kept.child.key.clone()).collect()
}

/// Orders objects from old to new. Timestamps are in whole seconds, so the composite's generation breaks ties.
fn age(object: &Value) -> (&str, Option<i64>) {
    (object.creation_timestamp().unwrap_or_default(), changed_at(object))
}

impl KeptChild<'_> {
    fn is_newer_than(&self, old: &Existing) -> bool {
        self.live.is_none_or(|live| age(&live.object) > age(&old.object))
    }

    /// Whether it is ready by its own conditions or its `ready-when`. A function that calls everything ready at once is
    /// no evidence that the replacement works.
    fn is_ready(&self) -> bool {
        let Some(live) = self.live else { return false };
        if !matches!(self.child.readiness, ReadinessSource::Functions) {
            return self.child.ready;
        }
        let condition = Condition::of(&live.object, READY).or_else(|| Condition::of(&live.object, Dialect::ACK.synced));
        condition.is_some_and(|condition| condition.is_true()) && Lag::of(&live.object, self.child.has_status).is_none()
    }
}

/// An object, and then all that deleting it would delete.
async fn tree_of<L: Lookup>(root: &Document, lookup: &L) -> Result<Vec<Document>, L::Error> {
    let mut tree = vec![root.clone()];
    let mut seen = HashSet::new();
    let mut next = 0;
    while let Some(parent) = tree.get(next).cloned() {
        next += 1;
        for reference in parts_of(&parent) {
            if seen.insert(format!("{} {reference}", reference.r#type.group()))
                && let Some(part) = lookup.get(&reference).await?
                && Prune::of(&part, &PruneDefaults::NONE) != Prune::Orphan
            {
                tree.push(part);
            }
        }
    }
    Ok(tree)
}

/// The children of a composite, or the composite of a claim. Any other object has none.
fn parts_of(object: &Value) -> Vec<ObjectRef> {
    let spec = &object["spec"];
    let recorded = &object["status"][RECORD]["resources"];
    let lists = [&spec["crossplane"]["resourceRefs"], &spec["resourceRefs"], recorded];
    let entries = lists.into_iter().map(items).find(|entries| !entries.is_empty()).unwrap_or_default();
    let mut parts: Vec<ObjectRef> = entries.iter().map(ObjectRef::from_entry).collect();
    if let Some(namespace) = object.namespace() {
        for part in &mut parts {
            part.namespace = Some(namespace.to_owned());
        }
    }
    if spec["compositeDeletePolicy"].is_string() || spec["compositionRef"].is_object() {
        parts.push(ObjectRef::from_entry(&spec["resourceRef"]));
    }
    parts.retain(|part| !part.name.is_empty() && !part.r#type.kind.is_empty());
    parts
}

/// The risk of deleting a tree in which something beneath the root has `prune: hold`. An Object's target counts as
/// beneath the Object.
fn held_beneath(tree: &[Document]) -> Option<String> {
    let objects = tree.iter().filter(|object| is_kubernetes_object(&object.type_ref()));
    let targets = objects.map(|object| &object["spec"]["forProvider"]["manifest"]);
    let mut beneath = tree.iter().skip(1).map(|object| &**object).chain(targets);
    let held = beneath.find(|object| Prune::of(object, &PruneDefaults::NONE) == Prune::Hold)?;
    Some(format!("deleting it would delete {}, which has {PRUNE}: hold", ObjectRef::to(held)))
}

/// The risk of deleting an object that manages the same external resource as one that stays.
fn shared_resource(old: &Existing, deleted: &[Document], kept_children: &[KeptChild<'_>]) -> Option<String> {
    for object in deleted.iter().filter(|object| destroys_on_deletion(object)) {
        let reference = ObjectRef::to(object);
        // Of two Objects that share a target, the one that goes leaves it.
        let Some(resource) = ExternalResource::of(object).filter(|_| !is_kubernetes_object(&reference.r#type)) else {
            continue;
        };
        for kept in kept_children {
            for (other, other_manager) in kept.resources.iter().filter(|(other, _)| other.may_be_same_as(&resource)) {
                // The same name under another parent counts only on a newer child, which may be a rewrite.
                if other.is_same_as(&resource) || kept.is_newer_than(old) {
                    return Some(format!(
                        "deleting {reference} may destroy the external resource that {other_manager} names too"
                    ));
                }
            }
        }
    }
    None
}

/// Whether a person has set `prune: delete` on the live child. The same value from a pipeline or a default is about
/// the child itself, and was given without knowing what lies beneath it.
async fn is_approved_by_hand<L: Lookup>(
    child: &Existing,
    composite: &Composite<'_>,
    lookup: &L,
) -> Result<bool, L::Error> {
    if child.object.annotation(PRUNE) != Some(Prune::Delete.as_str()) {
        return Ok(false);
    }
    let live = lookup.get(&child.reference).await?.unwrap_or_default();
    let manager = composite.child_manager();
    let ours = live.managed_fields().iter().find(|entry| entry["manager"] == manager.as_str());
    Ok(ours.is_some_and(|ours| ours["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{PRUNE}")].is_null()))
}

#[cfg(test)]
mod tests;
