//! Which deletions Usages hold up, and which Usages go with a deleted object.

use plumb_api::decode;
use plumb_api::names::label;
use plumb_api::usage::{ClusterUsage, LegacyUsage, Usage};
use plumb_client::Selector;
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::Value;

use super::removal::Removal;
use crate::Action;
use crate::view::ClusterView;

/// The Usages of a view.
pub(super) struct Usages(Vec<KnownUsage>);

struct KnownUsage {
    object: Document,
    used: Option<ObjectRef>,
    is_deleted: bool,
}

/// Whether a deletion has to be decided by [`Usages::decide_next`].
pub(super) fn may_be_refused(removal: &Removal) -> bool {
    let is_in_use = removal.object.label(label::IN_USE) == Some("true");
    removal.refusal.is_some() || (removal.deletes_locally() && is_in_use && !removal.skips_webhooks)
}

impl Usages {
    /// Leaves out those that the caller may not list.
    pub(super) async fn read(view: &ClusterView<'_>) -> Self {
        let mut usages = Vec::new();
        for r#type in [TypeRef::of::<Usage>(), TypeRef::of::<ClusterUsage>(), TypeRef::of::<LegacyUsage>()] {
            for object in view.list(&r#type, &Selector::default()).await.unwrap_or_default() {
                let used = decode::<Usage>(&object).ok().and_then(|usage| usage.used());
                usages.push(KnownUsage { object, used, is_deleted: false });
            }
        }
        Self(usages)
    }

    /// Notes that an object is deleted, and returns the Usages that Kubernetes collects because it was their user.
    pub(super) fn note_deletion(&mut self, deleted: &Value) -> Vec<Removal> {
        let mut collected = Vec::new();
        for usage in &mut self.0 {
            usage.is_deleted |= usage.object.uid() == deleted.uid();
            let is_only_owner = usage.object.owners().map(|owner| owner.uid).eq([deleted.uid()]);
            if is_only_owner && usage.object.controller().is_none() {
                collected.push(Removal::new(Action::Delete, usage.object.clone()).noting("its user is deleted"));
            }
        }
        collected
    }

    /// Takes one of the deletions that may be refused, and says what comes of it. One whose Usages have all gone comes
    /// first, since it may take the Usages of the others along.
    pub(super) fn decide_next(&self, protected: &mut Vec<Removal>) -> Option<Removal> {
        if protected.is_empty() {
            return None;
        }
        let is_free = |removal: &Removal| self.of(&removal.reference).all(|usage| usage.is_deleted);
        let mut removal = protected.remove(protected.iter().position(is_free).unwrap_or(0));
        let has_usages = self.of(&removal.reference).next().is_some();
        let remaining = self.of(&removal.reference).find(|usage| !usage.is_deleted);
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

    fn of(&self, used: &ObjectRef) -> impl Iterator<Item = &KnownUsage> {
        // A Usage in a namespace gives that namespace to a cluster-scoped resource too.
        let is_it = |named: &ObjectRef| {
            named.r#type.is_same_kind(&used.r#type)
                && named.name == used.name
                && (used.namespace.is_none() || named.namespace == used.namespace)
        };
        self.0.iter().filter(move |usage| usage.used.as_ref().is_some_and(is_it))
    }
}
