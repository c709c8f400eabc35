//! Keeps children that are no longer returned, where deleting them now could destroy something that is still wanted.

use std::collections::HashSet;

use plumb_api::json::{items, text};
use plumb_api::names::annotation::PRUNE;
use plumb_function::Document;
use plumb_status::types::READY;
use plumb_status::{Condition, Dialect, Lag};
use serde_json::Value;

use super::{Child, Plan};
use crate::external::{ExternalResource, is_kubernetes_object, is_managed};
use crate::manifest::{annotation_of, changed_at};
use crate::verdict::Verdict;
use crate::{Composite, Existing, Fate, Observed, Prune, PruneDefaults, Reference};

/// Reads the objects beneath a composite's children.
pub trait Lookup {
    /// Why an object could not be read.
    type Error;

    /// The object with its `managedFields`, which is absent only if it is known not to exist.
    fn get(&self, reference: &Reference) -> impl Future<Output = Result<Option<Document>, Self::Error>>;
}

/// A desired child that came after one that is leaving, and so may be its replacement.
struct Newcomer<'a> {
    child: &'a Child,
    live: Option<&'a Existing>,
}

impl Plan {
    /// Looks at all that each deletion would take with it, and changes the fate of those that must wait or ask.
    pub async fn protect<L: Lookup>(
        &mut self,
        composite: &Composite<'_>,
        observed: &Observed,
        lookup: &L,
    ) -> Result<(), L::Error> {
        for position in 0..self.leaving.len() {
            let leaving = &self.leaving[position];
            let is_to_be_deleted = matches!(leaving.fate, Fate::Delete | Fate::After(_))
                && !leaving.is_deleting()
                && composite.controls(&leaving.object)
                && Prune::of(&leaving.object, &composite.rules.prune_defaults) == Prune::Delete;
            if is_to_be_deleted && let Some(fate) = self.objection(leaving, composite, observed, lookup).await? {
                self.leaving[position].fate = fate;
            }
        }
        Ok(())
    }

    async fn objection<L: Lookup>(
        &self,
        old: &Existing,
        composite: &Composite<'_>,
        observed: &Observed,
        lookup: &L,
    ) -> Result<Option<Fate>, L::Error> {
        let doomed = tree_of(&old.object, lookup).await?;
        if let Some(held) = first_held(&doomed)
            && !is_approved_by_hand(old, composite, lookup).await?
        {
            let stake = format!("deleting it would delete {held}, which has {PRUNE}: hold");
            return Ok(Some(Fate::Protected(stake)));
        }
        if !doomed.iter().any(|object| is_managed(object)) {
            return Ok(None);
        }

        let newcomers = self.newcomers(old, observed);
        for newcomer in &newcomers {
            let object = newcomer.live.map_or_else(|| newcomer.child.manifest.clone().into(), |it| it.object.clone());
            if let Some((lost, twin)) = shared_resource(&doomed, &tree_of(&object, lookup).await?)
                && !is_approved_by_hand(old, composite, lookup).await?
            {
                let stake = format!("deleting {lost} would destroy the external resource that {twin} now names");
                return Ok(Some(Fate::Protected(stake)));
            }
        }
        let unready = newcomers.iter().filter(|it| it.may_replace(old) && !it.is_ready());
        let keys: Vec<String> = unready.map(|newcomer| newcomer.child.key.clone()).collect();
        Ok((!keys.is_empty()).then_some(Fate::AwaitsReplacement(keys)))
    }

    fn newcomers<'a>(&'a self, old: &Existing, observed: &'a Observed) -> Vec<Newcomer<'a>> {
        let by_identity = observed.by_identity();
        let children = self.children.iter().chain(self.withheld.iter().map(|withheld| &withheld.child));
        children
            .map(|child| Newcomer { child, live: by_identity.get(&child.reference.identity()).copied() })
            .filter(|newcomer| newcomer.live.is_none_or(|live| age(&live.object) > age(&old.object)))
            .collect()
    }
}

/// Orders objects from old to new. Timestamps are in whole seconds, so the composite's generation breaks ties.
fn age(object: &Value) -> (&str, Option<i64>) {
    (text(&object["metadata"]["creationTimestamp"]), changed_at(object))
}

impl Newcomer<'_> {
    /// A new nested composite may be about to compose the replacement.
    fn may_replace(&self, old: &Existing) -> bool {
        let is_unreconciled = |object: &Value| object["status"]["observedGeneration"] == -1 && !is_managed(object);
        let is_nested = |live: &Existing| !parts_of(&live.object).is_empty() || is_unreconciled(&live.object);
        old.reference.is_of_kind(&self.child.reference.r#type) || self.live.is_some_and(is_nested)
    }

    /// A function that calls everything ready at once is no evidence that the replacement works.
    fn is_ready(&self) -> bool {
        let Some(live) = self.live else { return false };
        if !matches!(self.child.verdict, Verdict::Functions) {
            return self.child.ready;
        }
        let said = Condition::of(&live.object, READY).or_else(|| Condition::of(&live.object, Dialect::ACK.synced));
        said.is_some_and(|said| said.is_true()) && Lag::of(&live.object, self.child.has_status).is_none()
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
fn parts_of(object: &Value) -> Vec<Reference> {
    let spec = &object["spec"];
    let recorded = &object["status"][plumb_api::names::RECORD]["resources"];
    let lists = [&spec["crossplane"]["resourceRefs"], &spec["resourceRefs"], recorded];
    let entries = lists.into_iter().map(items).find(|entries| !entries.is_empty()).unwrap_or_default();
    let mut parts: Vec<Reference> = entries.iter().map(Reference::from_entry).collect();
    if let Some(namespace) = Reference::to(object).namespace {
        parts.iter_mut().for_each(|part| part.namespace = Some(namespace.clone()));
    }
    if spec["compositeDeletePolicy"].is_string() || spec["compositionRef"].is_object() {
        parts.push(Reference::from_entry(&spec["resourceRef"]));
    }
    parts.retain(|part| !part.name.is_empty() && !part.r#type.kind.is_empty());
    parts
}

/// Something beneath the root of a tree that has `prune: hold`. An Object's target lies beneath the Object.
fn first_held(tree: &[Document]) -> Option<Reference> {
    let objects = tree.iter().filter(|object| is_kubernetes_object(&Reference::to(object).r#type));
    let targets = objects.map(|object| &object["spec"]["forProvider"]["manifest"]);
    let mut beneath = tree.iter().skip(1).map(|object| &**object).chain(targets);
    beneath.find(|object| Prune::of(object, &PruneDefaults::NONE) == Prune::Hold).map(Reference::to)
}

/// A doomed object and a surviving one that manage the same external resource.
fn shared_resource(doomed: &[Document], surviving: &[Document]) -> Option<(Reference, Reference)> {
    // Of two Objects that share a target, the one that goes leaves it.
    let destroys = |object: &&Document| is_managed(object) && !is_kubernetes_object(&Reference::to(object).r#type);
    for lost in doomed.iter().filter(destroys) {
        let Some(resource) = ExternalResource::of(lost) else { continue };
        let is_twin = |other: &&Document| ExternalResource::of(other).is_some_and(|it| it.is_same_as(&resource));
        if let Some(twin) = surviving.iter().find(is_twin) {
            return Some((Reference::to(lost), Reference::to(twin)));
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
    if annotation_of(&child.object, PRUNE) != Some(Prune::Delete.as_str()) {
        return Ok(false);
    }
    let live = lookup.get(&child.reference).await?.unwrap_or_default();
    let manager = composite.child_manager();
    let ours = items(&live["metadata"]["managedFields"]).iter().find(|entry| entry["manager"] == manager.as_str());
    Ok(ours.is_some_and(|ours| ours["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{PRUNE}")].is_null()))
}

#[cfg(test)]
mod tests;
