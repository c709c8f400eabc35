//! Which deletions Usages hold up or replay, and which Usages go with a deleted object.

use std::collections::{HashMap, HashSet};

use plumb_api::decode;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::usage::{ClusterUsage, LegacyUsage, Usage};
use plumb_client::Selector;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};

use super::planned_removal::{PlannedRemoval, orphan_dependents};
use crate::Action;
use crate::view::ClusterView;

/// The Usages of a view.
#[derive(Default)]
pub(super) struct Usages {
    /// By what they protect, without its version and namespace.
    by_used: HashMap<ObjectRef, Vec<KnownUsage>>,
    /// Those that only their user owns, by its UID.
    by_user: HashMap<String, Vec<Document>>,
    /// The UIDs of those that are deleted.
    deleted: HashSet<String>,
}

struct KnownUsage {
    object: Document,
    used: ObjectRef,
    replays_deletion: bool,
}

impl KnownUsage {
    /// `None` unless the object is a Usage that has found what it protects.
    fn of(object: &Document) -> Option<Self> {
        if !usage_types().iter().any(|r#type| r#type.is_same_kind(&object.type_ref())) {
            return None;
        }
        let usage: Usage = decode(object).ok()?;
        let replays_deletion = usage.spec.replay_deletion == Some(true);
        Some(Self { object: object.clone(), used: usage.used()?, replays_deletion })
    }
}

fn usage_types() -> [TypeRef; 3] {
    [TypeRef::of::<Usage>(), TypeRef::of::<ClusterUsage>(), TypeRef::of::<LegacyUsage>()]
}

/// A Usage in a namespace gives that namespace to a cluster-scoped resource too, so the index leaves it out.
fn index_key(used: &ObjectRef) -> ObjectRef {
    ObjectRef { namespace: None, ..used.unversioned() }
}

/// Whether a deletion has to be decided by [`Usages::decide_next`].
pub(super) fn may_be_refused(removal: &PlannedRemoval) -> bool {
    let is_in_use = removal.object.label(label::IN_USE) == Some("true");
    removal.refusal.is_some() || (removal.deletes_locally() && is_in_use && !removal.skips_webhooks)
}

impl Usages {
    /// Leaves out those that the caller may not list.
    pub(super) async fn read(view: &ClusterView<'_>) -> Self {
        let mut usages = Self::default();
        for r#type in usage_types() {
            for object in view.list(&r#type, &Selector::default()).await.unwrap_or_default() {
                if let [user] = object.owners().collect::<Vec<_>>().as_slice()
                    && object.controller().is_none()
                {
                    usages.by_user.entry(user.uid.to_owned()).or_default().push(object.clone());
                }
                if let Some(usage) = KnownUsage::of(&object) {
                    usages.insert(usage);
                }
            }
        }
        usages
    }

    fn insert(&mut self, usage: KnownUsage) {
        self.by_used.entry(index_key(&usage.used)).or_default().push(usage);
    }

    /// Notes that an object is deleted, and returns the Usages that Kubernetes collects because it was their user.
    pub(super) fn note_deletion(&mut self, deleted: &Document) -> Vec<PlannedRemoval> {
        if let Some(usage) = KnownUsage::of(deleted) {
            self.deleted.insert(deleted.uid().to_owned());
            // One that was pruned had left the view before that was read.
            self.insert(usage);
        }
        if deleted.has_finalizer(finalizer::CASCADE_ORPHAN) {
            return Vec::new();
        }
        let collected = self.by_user.remove(deleted.uid()).unwrap_or_default();
        let removal = |usage| PlannedRemoval::new(Action::Delete, usage).noting("its user is deleted");
        collected.into_iter().map(removal).collect()
    }

    /// The refused deletion that the controller repeats, if `deleted` was the last Usage of a resource.
    pub(super) async fn replay_after(&self, deleted: &Document, view: &ClusterView<'_>) -> Option<PlannedRemoval> {
        let usage = KnownUsage::of(deleted)?;
        let mut used = match view.get(&usage.used).await {
            Ok(used) => used?,
            Err(error) if usage.replays_deletion => {
                return Some(PlannedRemoval::unlisted(&ObjectRef::to(deleted), &error));
            }
            Err(_) => return None,
        };
        let reference = ObjectRef::to(&used);
        // As in the controller, a Usage has no deletion replayed outside its own namespace.
        let replays = |usage: &KnownUsage| usage.replays_deletion && usage.object.namespace() == used.namespace();
        if used.is_deleting() || self.remaining(&reference).is_some() || !self.of(&reference).any(replays) {
            return None;
        }
        if used.annotation(annotation::DELETION_ATTEMPT)? == "Orphan" {
            orphan_dependents(&mut used);
        }
        Some(PlannedRemoval::new(Action::Delete, used).noting("its last Usage goes, and replays its refused deletion"))
    }

    /// Takes one of the deletions that may be refused, and says what comes of it. One whose Usages have all gone comes
    /// first, since it may take the Usages of the others along.
    pub(super) fn decide_next(&self, protected: &mut Vec<PlannedRemoval>) -> Option<PlannedRemoval> {
        if protected.is_empty() {
            return None;
        }
        let is_free = |removal: &PlannedRemoval| self.remaining(&removal.reference).is_none();
        let mut removal = protected.remove(protected.iter().position(is_free).unwrap_or(0));
        let has_usages = self.of(&removal.reference).next().is_some();
        let remaining = self.remaining(&removal.reference);
        match (removal.refusal.take(), remaining) {
            (Some(_), None) if has_usages => {
                removal
                    .notes
                    .push("it is refused until its Usages have gone, so you may have to delete it again".into());
            }
            (Some(why), _) => {
                removal.action = Action::Refuse;
                removal.notes.push(why);
            }
            (None, Some(usage)) => {
                removal.conditions.push(format!("only once {} has gone", ObjectRef::to(&usage.object)));
            }
            (None, None) => {}
        }
        Some(removal)
    }

    /// A Usage that still protects a resource.
    fn remaining(&self, used: &ObjectRef) -> Option<&KnownUsage> {
        self.of(used).find(|usage| !self.deleted.contains(usage.object.uid()))
    }

    fn of(&self, used: &ObjectRef) -> impl Iterator<Item = &KnownUsage> {
        let named = self.by_used.get(&index_key(used)).map(Vec::as_slice).unwrap_or_default();
        named.iter().filter(move |usage| used.namespace.is_none() || usage.used.namespace == used.namespace)
    }
}
