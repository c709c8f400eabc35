//! Ends a tree in which a kind composes itself, directly or through other composites, claims or Objects.
//!
//! No owner reference leads up from a claim's composite or an Object's target, so the way from the root is handed down
//! in an annotation. Only the creation of a child is ever refused, and only of a kind that is already above it.

use std::collections::BTreeSet;

use plumb_api::names::annotation::NESTING;
use plumb_object::json::items;
use plumb_object::{ObjectExt, TypeRef};
use plumb_status::types::STALLED;
use plumb_status::{Condition, reasons};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Child, Plan};
use crate::child::external::is_kubernetes_object;
use crate::{Composite, Mode, Observed};

/// How many composites may be nested in each other, the root included.
const MAX_DEPTH: u32 = 16;
/// With depth alone, two such children of each would make 65,535 composites.
const MAX_WIDTH: u32 = 500;

/// The way from the root of a tree to one of its members.
#[derive(Debug, Deserialize, Serialize)]
struct Nesting {
    /// The root is at 1. A claim or an Object has the depth of the composite that it leads to.
    depth: u32,
    /// How many members its level would have if every branch were like its own: the product of the numbers of children
    /// that repeat a kind, at each step. So no level has more members than the limit on this, and nobody has to count.
    width: u32,
    /// The kinds of the composites and claims on the way.
    kinds: BTreeSet<String>,
}

impl Nesting {
    /// A composite that was made before the annotation existed counts as a root.
    fn of(composite: &Composite<'_>) -> Self {
        let stated = composite.object.annotation(NESTING).and_then(|text| serde_json::from_str(text).ok());
        let mut nesting = stated.unwrap_or(Self { depth: 1, width: 1, kinds: BTreeSet::new() });
        nesting.kinds.insert(kind_name(&composite.object.type_ref()));
        nesting.kinds.extend(composite.claim().map(|claim| kind_name(&claim.r#type)));
        nesting
    }

    /// The kind that a child makes, if that is on the way already.
    fn repeated_by(&self, child: &Child) -> Option<String> {
        let mut made = &child.manifest;
        while is_kubernetes_object(&made.type_ref()) && may_create(made) {
            made = &made["spec"]["forProvider"]["manifest"];
        }
        Some(kind_name(&made.type_ref())).filter(|kind| self.kinds.contains(kind))
    }

    /// The way to a child that is one of `siblings` which repeat a kind, or else has 1 there.
    fn below(&self, child: &Child, siblings: u32) -> Self {
        let mut kinds = self.kinds.clone();
        if child.composes {
            kinds.insert(kind_name(&child.reference.r#type));
        }
        Self { depth: self.depth.saturating_add(1), width: self.width.saturating_mul(siblings), kinds }
    }

    /// The limit that a repeated kind would pass at `below`. One composite's own children are limited elsewhere.
    fn limit_passed_by(&self, below: &Self) -> Option<String> {
        if below.depth > MAX_DEPTH {
            return Some(format!("be more than {MAX_DEPTH} composites deep"));
        }
        (self.width > 1 && below.width > MAX_WIDTH).then(|| format!("fan out to more than {MAX_WIDTH} composites"))
    }
}

impl Plan {
    /// Hands the way down to the children that may lead to composites, and refuses the new ones that are past a limit.
    pub(super) fn limit_nesting(&mut self, composite: &Composite<'_>, observed: &Observed) {
        for child in &mut self.children {
            // A function may have copied the composite's.
            child.manifest.remove_annotation(NESTING);
        }
        if composite.rules.mode == Mode::Render || !self.children.iter().any(Child::may_nest) {
            return;
        }
        let here = Nesting::of(composite);
        let desired = self.children.iter().chain(self.withheld.iter().map(|withheld| &withheld.child));
        let repeating = desired.filter(|child| here.repeated_by(child).is_some()).count() as u32;
        let existing = observed.by_identity();
        for child in self.children.iter_mut().filter(|child| child.may_nest()) {
            let live = existing.get(&child.reference.identity());
            // The annotation alone is no reason to write to a child.
            if live.is_some_and(|live| live.object.annotation(NESTING).is_none()) {
                continue;
            }
            let repeated = here.repeated_by(child);
            let below = here.below(child, if repeated.is_some() { repeating } else { 1 });
            if let (None, Some(kind), Some(limit)) = (live, repeated, here.limit_passed_by(&below)) {
                let why = format!("it is not created, because {kind} composes itself and the tree would {limit}");
                self.refusals.insert(child.key.clone(), why);
                self.past_nesting_limit += 1;
            }
            child.manifest.set_annotation(NESTING, &serde_json::to_string(&below).unwrap_or_default());
        }
        self.children.retain(|child| !self.refusals.contains_key(&child.key));
    }
}

impl Child {
    fn may_nest(&self) -> bool {
        self.composes || is_kubernetes_object(&self.reference.r#type)
    }

    /// What the child says, or the composite that it wraps, if the tree beneath it has reached a limit.
    ///
    /// That stands until it says otherwise, so that an edit on its way down does not make the root Ready meanwhile.
    pub(crate) fn nesting_limit_in(&self, mut object: &Value) -> Option<String> {
        if !self.may_nest() {
            return None;
        }
        while is_kubernetes_object(&object.type_ref()) && may_create(object) {
            object = &object["status"]["atProvider"]["manifest"];
        }
        let stalled = Condition::of(object, STALLED)?;
        (stalled.is_true() && stalled.reason == reasons::NESTING_LIMIT).then_some(stalled.message)
    }
}

/// An Object that only observes a composite, as its own parent, nests nothing.
fn may_create(object: &Value) -> bool {
    let spec = &object["spec"];
    let policies = items(&spec["managementPolicies"]);
    let is_allowed = policies.is_empty() || policies.iter().any(|policy| policy == "*" || policy == "Create");
    is_allowed && spec["managementPolicy"] != "Observe" && spec["managementPolicy"] != "ObserveDelete"
}

fn kind_name(r#type: &TypeRef) -> String {
    format!("{}.{}", r#type.kind, r#type.group())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NAMESPACED, app, desired};
    use crate::{Existing, KindFacts};

    fn kind(kind: &str) -> Value {
        json!({"apiVersion": "example.org/v1", "kind": kind})
    }

    fn wrapped(manifest: Value, policy: &str) -> Value {
        let spec = json!({"forProvider": {"manifest": manifest}, "managementPolicies": [policy]});
        json!({"apiVersion": "kubernetes.m.crossplane.io/v1alpha1", "kind": "Object", "spec": spec})
    }

    fn plan(composite: &Value, observed: &Observed, children: Vec<Value>) -> Plan {
        let keys: Vec<String> = (0..children.len()).map(|index| index.to_string()).collect();
        let desired = desired(keys.iter().map(String::as_str).zip(children));
        let facts = |r#type: &TypeRef| {
            Ok(KindFacts { namespaced: Some(true), has_status: true, composes: r#type.group() == "example.org" })
        };
        crate::plan::plan(&Composite::new(composite.clone(), &NAMESPACED), observed, desired, &facts).unwrap()
    }

    /// Grows a tree from an App. Returns its composites, level by level, and the last refusal.
    fn grow(children_of: impl Fn(&str) -> Vec<Value>) -> (Vec<Value>, String) {
        let (mut all, mut refusal) = (vec![Value::clone(&app().object)], String::new());
        let mut next = 0;
        while let Some(composite) = all.get(next) {
            let mut plan = plan(composite, &Observed::default(), children_of(composite.kind()));
            refusal = plan.refusals.pop_first().map_or(refusal, |(_, why)| why);
            for Child { mut manifest, .. } in plan.children {
                // As the provider does, an Object passes the annotation on.
                if let Some(target) = manifest.pointer("/spec/forProvider/manifest/kind") {
                    manifest["kind"] = target.clone();
                    manifest["apiVersion"] = json!("example.org/v1");
                }
                all.push(manifest);
            }
            next += 1;
        }
        (all, refusal)
    }

    #[test]
    fn every_kind_of_recursion_ends_at_the_stated_depth() {
        let direct = grow(|_| vec![kind("App")]);
        let mutual = grow(|parent| vec![kind(if parent == "App" { "Net" } else { "App" })]);
        let through_objects = grow(|_| vec![wrapped(kind("App"), "*")]);
        for (all, refusal) in [direct, mutual, through_objects] {
            assert_eq!(all.len(), 16);
            assert!(refusal.contains("App.example.org composes itself") && refusal.contains("16"), "{refusal}");
        }
    }

    #[test]
    fn fan_out_ends_sooner() {
        for (children, composites) in [(2, 511), (3, 364), (30, 31)] {
            let (all, refusal) = grow(|_| vec![kind("App"); children]);
            assert_eq!(all.len(), composites);
            assert!(refusal.contains("more than 500"), "{refusal}");
        }
    }

    #[test]
    fn a_tree_that_repeats_no_kind_may_be_as_deep_and_wide_as_it_likes() {
        let chain = |parent: &str| Vec::from_iter((parent.len() < 30).then(|| kind(&format!("{parent}x"))));
        let wide = |parent: &str| vec![kind(&format!("{parent}x")); if parent.len() < 5 { 25 } else { 0 }];
        let outcomes = [grow(chain), grow(wide)].map(|(all, refusal)| (all.len(), refusal));
        assert_eq!(outcomes, [(28, String::new()), (651, String::new())]);
    }

    #[test]
    fn a_child_that_exists_or_only_observes_is_never_refused_and_an_older_one_is_not_written_to() {
        let (all, _) = grow(|_| vec![kind("App")]);
        let deepest = all.last().unwrap();
        assert!(plan(deepest, &Observed::default(), vec![wrapped(kind("App"), "Observe")]).refusals.is_empty());

        for is_annotated in [true, false] {
            let mut child = all[1].clone();
            child.remove_metadata("ownerReferences");
            if !is_annotated {
                child.remove_annotation(NESTING);
            }
            let observed = Observed { children: vec![Existing::new(child)], ..Observed::default() };
            let plan = plan(deepest, &observed, vec![kind("App")]);
            assert!(plan.refusals.is_empty() && plan.prune_candidates.is_empty());
            assert_eq!(plan.children[0].manifest.annotation(NESTING).is_some(), is_annotated);
        }
    }
}
