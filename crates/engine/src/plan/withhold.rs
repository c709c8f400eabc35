//! Decides which children are ready, and keeps back those whose dependencies are not.

use std::collections::HashSet;

use plumb_api::names::finalizer;
use plumb_status::Lag;

use super::{Child, Plan};
use crate::child::readiness::ReadinessSource;
use crate::child::{job, order};
use crate::metadata::{add_finalizer, remove_finalizer};
use crate::{Composite, Existing, Observed, Prune};

/// A child that does not exist, and is not created yet.
#[derive(Clone, Debug)]
pub struct Withheld {
    /// The child, as it would be applied.
    pub child: Child,
    /// The keys of its dependencies that are not ready.
    pub waits_for: Vec<String>,
}

impl Plan {
    /// Follows `ready-when` and `depends-on`, if anything uses them.
    pub(super) fn follow_annotations(&mut self, composite: &Composite<'_>, observed: &Observed) {
        let objects = self.children.iter().map(|child| &child.manifest);
        let objects = objects.chain(observed.children.iter().map(|child| &*child.object));
        let needed: HashSet<String> = objects.flat_map(order::dependencies).map(str::to_owned).collect();
        self.ordered = composite.has_depended_on_finalizer()
            || !needed.is_empty()
            || observed.children.iter().any(Existing::has_depended_on_finalizer);
        if !self.ordered && self.children.iter().all(|child| matches!(child.readiness, ReadinessSource::Functions)) {
            return;
        }
        let existing = observed.by_identity();
        let mut usable = HashSet::new();
        for child in &mut self.children {
            let live = existing.get(&child.reference.identity()).copied();
            // A Job that has gone and has a new spec is created like any new child.
            let live = live.filter(|live| !live.has_expired || job::has_run(&child.manifest, &live.object));
            if let Some(ready) = child.readiness.override_ready(live.map(|live| &*live.object)) {
                child.ready = ready;
                if !ready {
                    self.unready.push(child.key.clone());
                }
            }
            let is_needed = needed.contains(&child.key);
            if is_needed && live.is_some_and(|live| child.is_usable(live, composite)) {
                usable.insert(child.key.clone());
            }
            child.set_depended_on_finalizer(is_needed || composite.has_depended_on_finalizer(), live, composite);
            if live.is_none() {
                child.awaits = order::dependencies(&child.manifest).map(str::to_owned).collect();
            }
        }
        self.unready.sort();
        self.withhold_behind(|key| !usable.contains(key));
    }

    /// Keeps back the new children that depend on a key for which `is_unready` holds. Whoever carries out the plan
    /// calls it with the keys that it is about to change, because their readiness is then about their old spec.
    pub(crate) fn withhold_behind(&mut self, is_unready: impl Fn(&str) -> bool) {
        let unmet = |child: &Child| Vec::from_iter(child.awaits.iter().filter(|key| is_unready(key)).cloned());
        for child in self.children.extract_if(.., |child| !unmet(child).is_empty()) {
            self.withheld.push(Withheld { waits_for: unmet(&child), child });
        }
    }
}

impl Child {
    /// Whether its kind is served. That of a withheld child may be one that its dependency has yet to define.
    pub fn is_served(&self) -> bool {
        self.unserved.is_none()
    }

    /// Whether its dependents may be created: it is ready, and that is a verdict on its present spec.
    fn is_usable(&self, live: &Existing, composite: &Composite<'_>) -> bool {
        let need_not_catch_up = || !composite.rules.catch_up || self.readiness.exempts_from_catch_up(&live.object);
        self.ready && !live.is_deleting() && (Lag::of(&live.object, self.has_status).is_none() || need_not_catch_up())
    }

    /// Adds or removes the finalizer that keeps it until its dependents have gone. Foreground deletion removes all
    /// owned children at once, so only a finalizer can keep one for later.
    fn set_depended_on_finalizer(&mut self, is_needed: bool, live: Option<&Existing>, composite: &Composite<'_>) {
        let keep = match live.filter(|live| live.is_deleting()) {
            // It cannot gain a finalizer, and must not lose this one to an apply.
            Some(deleting) => deleting.has_depended_on_finalizer(),
            None => is_needed && Prune::of(&self.manifest, &composite.rules.prune_defaults) != Prune::Orphan,
        };
        remove_finalizer(&mut self.manifest, finalizer::DEPENDED_ON);
        if keep {
            add_finalizer(&mut self.manifest, finalizer::DEPENDED_ON);
        }
    }
}
