//! From the pipeline's answer to a list of effects.

mod jobs;
mod nesting;
mod protect;
mod withhold;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use plumb_api::KindFacts;
use plumb_api::names::{RECORD, annotation, label};
use plumb_function::Document;
use plumb_function::pipeline::MAX_CONDITIONS;
use plumb_function::protocol::{Ready, Resource, SecretData, State};
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_status::types::{RECONCILING, STALLED};
use plumb_status::{Condition, Event};
use serde_json::{Map, Value};

pub(crate) use self::protect::Lookup;
pub use self::withhold::Withheld;
use crate::child::readiness::ReadinessSource;
use crate::child::{manifest, order};
use crate::deletion::prune::{RemovalTrigger, assign_actions};
use crate::metadata::keys_in;
use crate::{Composite, Existing, Observed, Prune, PruneCandidate, Removal, results};

/// More than fit in a composite's references within etcd's limit on the size of an object.
const MAX_CHILDREN: usize = 10_000;

/// The facts of a kind, or why it cannot be used.
pub(crate) type Kinds<'a> = &'a dyn Fn(&TypeRef) -> Result<KindFacts, String>;

/// A child that should exist.
#[derive(Clone, Debug)]
pub struct Child {
    /// Its key in the pipeline.
    pub key: String,
    /// Where it lives.
    pub reference: ObjectRef,
    /// What to apply.
    pub manifest: Value,
    /// Whether the functions call it ready, or its `ready-when` does.
    pub ready: bool,
    /// Whether its kind has a status subresource.
    pub has_status: bool,
    /// What is known of a Job that has run this spec and is being removed, or has been. It must not be applied.
    pub finished: Option<Document>,
    /// Whether it was observed.
    pub exists: bool,
    /// Whether it is a composite or claim.
    composes: bool,
    pub(crate) readiness: ReadinessSource,
    /// Who keeps changing which of its fields, if comparing it has shown that anyone does.
    pub(crate) fight: Option<String>,
    /// The keys that must be ready before it is created.
    awaits: BTreeSet<String>,
    /// Why its kind cannot be used. That is no fault while it is withheld: a dependency may define the kind.
    unserved: Option<String>,
}

/// What to do for a composite: save [`Plan::references`], apply the children, and then perform [`Plan::removals`].
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The children to apply, in order of their keys.
    pub children: Vec<Child>,
    /// The children that wait for their dependencies.
    pub withheld: Vec<Withheld>,
    /// Why each of the others cannot be applied, by key.
    pub refusals: BTreeMap<String, String>,
    /// How many of those refusals are of a kind that composes itself. No retry helps them.
    pub(crate) past_nesting_limit: usize,
    /// The keys of all desired children that are not called ready.
    pub unready: Vec<String>,
    /// The children that the composite controls and no longer wants.
    pub prune_candidates: Vec<PruneCandidate>,
    /// Whether the children have an order, which the composite must record: see [`Composite::with_ordered_teardown`].
    pub(crate) ordered: bool,
    /// Mistakes in annotations that have a safe reading, and so stop nothing.
    pub faults: Vec<String>,
    /// The functions' verdict on the composite itself, if they gave one.
    pub ready: Option<bool>,
    /// The status fields that the functions set.
    pub status: Map<String, Value>,
    /// The conditions that functions put directly into that status.
    pub conditions: Vec<Condition>,
    /// What the composite's connection Secret should hold.
    pub connection_details: SecretData,
    /// What the user should hear about.
    pub events: Vec<Event>,
    /// Children that this run can neither apply nor judge unwanted. Their references stay, or they would be forgotten,
    /// and while there are any, nothing is pruned.
    unresolved: Vec<ObjectRef>,
    /// Children from a backup that the pipeline does not return. It may yet, once the rest has been restored.
    unadopted: Vec<ObjectRef>,
}

impl Plan {
    /// What the composite should record. A child that is being pruned stays there until it has gone, and one that is
    /// withheld is there already, so that creating it costs no further write.
    pub fn references(&self) -> Vec<&ObjectRef> {
        let withheld = self.withheld.iter().map(|withheld| &withheld.child).filter(|child| child.unserved.is_none());
        let desired = self.children.iter().chain(withheld).map(|child| &child.reference);
        let kept =
            self.prune_candidates.iter().map(|child| &child.reference).chain(&self.unresolved).chain(&self.unadopted);
        let mut seen = HashSet::new();
        let mut references = Vec::new();
        for reference in desired.chain(kept) {
            if seen.insert(reference.identity()) {
                references.push(reference);
            }
        }
        references.sort_by_cached_key(|reference| sort_key(reference));
        references
    }

    /// The deletions and releases to perform once every apply has succeeded.
    pub fn removals(&self, composite: &Composite<'_>) -> Vec<Removal<'_>> {
        self.due().filter_map(|child| Removal::of(child, composite.uid(), RemovalTrigger::Prune)).collect()
    }

    /// The children that [`Plan::removals`] deletes.
    #[cfg(test)]
    pub(crate) fn prunes(&self) -> Vec<&Existing> {
        self.due()
            .filter(|child| child.action == crate::PruneAction::Delete)
            .map(|candidate| &candidate.child)
            .collect()
    }

    /// Takes back the refused prunes of children that are wanted again.
    pub(crate) fn withdrawn_prunes<'a>(&self, observed: &'a Observed) -> Vec<Removal<'a>> {
        let mut withdrawals = Vec::new();
        for child in observed.children.iter().filter(|child| child.is_marked_for_pruning()) {
            if self.children.iter().any(|wanted| wanted.reference.is_same_as(&child.reference)) {
                withdrawals.push(Removal::withdrawing_prune(child));
            }
        }
        withdrawals
    }

    /// Whether anything may be pruned. Nothing is if the functions may have been misled, or while what may be its
    /// replacement does not exist.
    pub fn may_prune(&self) -> bool {
        self.refusals.is_empty() && self.unresolved.is_empty() && self.withheld.is_empty()
    }

    fn due(&self) -> impl Iterator<Item = &PruneCandidate> {
        self.prune_candidates.iter().filter(|_| self.may_prune())
    }

    /// Takes in one desired resource.
    fn add(&mut self, key: String, resource: Resource, composite: &Composite<'_>, index: &Index<'_>, kinds: Kinds<'_>) {
        let ready = resource.ready() == Ready::True;
        let manifest = resource.resource.into_value();
        if !ready && manifest.annotation(annotation::READY_WHEN).is_none() {
            self.unready.push(key.clone());
        }
        if let Some(fault) = Prune::fault(&manifest) {
            self.faults.push(format!("resource {key:?}: {fault}"));
        }
        match prepare_child(manifest, &key, composite, index, kinds, &mut self.events) {
            Ok(child) => self.children.push(Child { ready, ..child }),
            Err(why) => {
                self.refusals.insert(key, why);
            }
        }
    }

    /// Withdraws a child, because something that the planner could not see rules it out.
    pub(crate) fn refuse(&mut self, key: &str, why: &str) {
        for child in self.children.extract_if(.., |child| child.key == key) {
            self.refusals.insert(child.key, format!("{} {why}", child.reference));
            if child.exists {
                self.unresolved.push(child.reference);
            }
        }
    }
}

/// Plans one run. A fault in one child refuses that child, and a fault in the whole is an error.
pub(crate) fn plan(
    composite: &Composite<'_>,
    observed: &Observed,
    desired: State,
    kinds: Kinds<'_>,
) -> Result<Plan, String> {
    if desired.resources.len() > MAX_CHILDREN {
        return Err(format!(
            "the pipeline returned {} resources; the limit is {MAX_CHILDREN}",
            desired.resources.len()
        ));
    }
    if items(&desired.composite.resource["status"]["conditions"]).len() > MAX_CONDITIONS {
        return Err(format!("the pipeline returned a status with more than {MAX_CONDITIONS} conditions"));
    }
    order::check(&desired)?;
    let unserved_references = references_of_unserved_kinds(composite, &desired, kinds);
    let ready = match desired.composite.ready() {
        Ready::Unspecified => None,
        stated => Some(stated == Ready::True),
    };
    let (status, conditions) = split_status(composite, desired.composite.resource.into_value());
    let connection_details = desired.composite.connection_details;
    let mut plan = Plan {
        ready,
        status,
        conditions,
        connection_details,
        faults: composite.rules.prune_defaults.faults().to_vec(),
        unresolved: unserved_references,
        ..Plan::default()
    };

    let index = Index::new(observed, &desired.resources);
    for (key, resource) in desired.resources {
        plan.add(key, resource, composite, &index, kinds);
    }
    if composite.rules.mode != crate::Mode::Render {
        refuse_duplicates(&mut plan);
    }
    plan.follow_annotations(composite, observed);
    for child in plan.children.extract_if(.., |child| child.unserved.is_some()) {
        plan.refusals.insert(child.key, child.unserved.unwrap_or_default());
    }
    plan.limit_nesting(composite, observed);
    classify_existing(&mut plan, composite, observed)?;
    let existing: HashSet<_> = observed.children.iter().map(|child| child.reference.identity()).collect();
    for child in &mut plan.children {
        child.exists = existing.contains(&child.reference.identity());
    }
    Ok(plan)
}

/// What is wrong with the annotations of some desired resources, as far as that shows without a composite.
///
/// # Errors
/// If they do not fit together, as when their dependencies form a cycle.
pub fn check_annotations(desired: State) -> Result<Vec<String>, String> {
    let rules = crate::Rules::new(plumb_api::xrd::Scope::Cluster);
    let composite = Composite::new(serde_json::json!({"metadata": {"name": "any"}}), &rules);
    let plan = plan(&composite, &Observed::default(), desired, &|_| Ok(KindFacts::default()))?;
    Ok(plan.refusals.into_values().chain(plan.faults).collect())
}

/// The observed children, indexed for matching the desired ones to them.
struct Index<'a> {
    by_key: HashMap<&'a str, Vec<&'a Existing>>,
    key_by_name: HashMap<&'a str, &'a str>,
    desired_keys: HashSet<String>,
}

impl<'a> Index<'a> {
    fn new(observed: &'a Observed, desired: &BTreeMap<String, Resource>) -> Self {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        let mut key_by_name = HashMap::new();
        for child in &observed.children {
            let Some(key) = child.key() else { continue };
            by_key.entry(key).or_default().push(child);
            key_by_name.insert(child.reference.name.as_str(), key);
        }
        Self { by_key, key_by_name, desired_keys: desired.keys().cloned().collect() }
    }

    fn with_key(&self, key: &str) -> &[&'a Existing] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// Refuses a resource that would be created although the child that it has moved from exists, and would be pruned.
    fn check_move(&self, manifest: &Value) -> Result<(), String> {
        for old_key in keys_in(manifest, annotation::MOVED_FROM) {
            let Some(old) = self.with_key(old_key).iter().find(|old| !old.is_deleting()) else { continue };
            let why = if self.desired_keys.contains(old_key) {
                "the pipeline still returns that key"
            } else if !old.reference.r#type.is_same_kind(&manifest.type_ref()) {
                "it is of another kind"
            } else {
                "another resource names it too"
            };
            return Err(format!("cannot move {} from {old_key:?}, because {why}", old.reference));
        }
        Ok(())
    }
}

/// The composite's references to desired kinds that are not served now. They are kept, because an aggregated API comes
/// back with its objects, and they must be observed again then.
fn references_of_unserved_kinds(composite: &Composite<'_>, desired: &State, kinds: Kinds<'_>) -> Vec<ObjectRef> {
    let asked = desired.resources.values().map(|resource| resource.resource.type_ref());
    let unserved: HashSet<TypeRef> = asked.filter(|r#type| kinds(r#type).is_err()).collect();
    if unserved.is_empty() {
        return Vec::new();
    }
    let mut references = composite.references();
    references.retain(|reference| unserved.iter().any(|r#type| reference.r#type.is_same_kind(r#type)));
    references
}

/// Gives a manifest its name, namespace and marks.
fn prepare_child(
    mut given: Value,
    key: &str,
    composite: &Composite<'_>,
    index: &Index<'_>,
    kinds: Kinds<'_>,
    events: &mut Vec<Event>,
) -> Result<Child, String> {
    let manifest = &mut given;
    if key.is_empty() {
        return Err("its key is empty".into());
    }
    manifest::check_shape(manifest, composite)?;
    let asked = ObjectRef::to(manifest);
    let readiness = ReadinessSource::of(manifest)?;
    let same_key = index.with_key(key);
    let (facts, unserved) = match kinds(&asked.r#type) {
        Ok(facts) => (facts, None),
        Err(why) if same_key.is_empty() && order::dependencies(manifest).next().is_some() => {
            (KindFacts::default(), Some(why))
        }
        Err(why) => return Err(why),
    };
    let same_kind = same_key.iter().filter(|existing| existing.reference.r#type.is_same_kind(&asked.r#type));
    let existing = same_kind.max_by_key(|existing| existing.precedence()).copied();
    if existing.is_none() {
        index.check_move(manifest)?;
    }
    let is_taken = |name: &str| index.key_by_name.get(name).is_some_and(|other| *other != key);
    manifest::name(manifest, key, composite, existing, is_taken);

    match (composite.namespace(), facts.namespaced) {
        (Some(_), Some(false)) => {
            return Err(format!(
                "a namespaced composite cannot compose {}, which is cluster-scoped",
                asked.r#type.kind
            ));
        }
        (Some(own), _) => {
            if let Some(other) = asked.namespace.filter(|other| other != own) {
                let message = format!(
                    "Resource {key:?} asks for namespace {other:?}, and is composed in {own:?} with its composite"
                );
                events.push(Event::warning("NamespaceOverridden", message));
            }
            manifest.set_metadata("namespace", own);
        }
        (None, Some(false)) => {
            manifest.remove_metadata("namespace");
        }
        (None, _) => {}
    }
    manifest::mark(manifest, key, composite, existing);

    let reference = ObjectRef::to(manifest);
    if facts.namespaced == Some(true) && reference.namespace.is_none() {
        return Err(format!("{} is namespaced, so it needs metadata.namespace", asked.r#type.kind));
    }
    manifest::check_name("name", &reference.name)?;
    manifest::check_name("namespace", reference.namespace.as_deref().unwrap_or_default())?;
    Ok(Child {
        key: key.to_owned(),
        reference,
        manifest: given,
        ready: false,
        has_status: facts.has_status,
        finished: None,
        exists: false,
        composes: facts.composes,
        readiness,
        fight: None,
        awaits: BTreeSet::new(),
        unserved,
    })
}

/// Crossplane's order of `resourceRefs`, so that neither rewrites the other's list.
fn sort_key(reference: &ObjectRef) -> String {
    let ObjectRef { r#type, namespace, name } = reference;
    [&r#type.api_version, &r#type.kind, name, namespace.as_deref().unwrap_or_default()].concat()
}

/// Refuses keys that name the same object, since they would overwrite each other for ever.
fn refuse_duplicates(plan: &mut Plan) {
    let mut first_key = HashMap::new();
    let mut duplicates = HashMap::new();
    for child in &plan.children {
        let first = *first_key.entry(child.reference.identity()).or_insert(&child.key);
        if *first != child.key {
            duplicates.insert(child.key.clone(), first.clone());
            duplicates.entry(first.clone()).or_insert_with(|| child.key.clone());
        }
    }
    for child in plan.children.extract_if(.., |child| duplicates.contains_key(&child.key)) {
        let why = format!("{} is also resource {:?}", child.reference, duplicates[&child.key]);
        plan.refusals.insert(child.key, why);
    }
}

/// Decides what becomes of the existing children that are not about to be applied.
fn classify_existing(plan: &mut Plan, composite: &Composite<'_>, observed: &Observed) -> Result<(), String> {
    let desired: HashSet<_> = plan.children.iter().map(|child| child.reference.identity()).collect();
    let mut prune_candidates = Vec::new();
    for child in &observed.children {
        let wanted = desired.contains(&child.reference.identity());
        match child.key() {
            // Functions were not shown it. If they still name it, the apply mends it; if not, they may be replacing it.
            None if !wanted && !child.is_deleting() => {
                let key = annotation::RESOURCE_NAME;
                return Err(format!(
                    "{} has lost its annotation {key}: restore it, or delete the object",
                    child.reference
                ));
            }
            None if wanted => plan.unresolved.push(child.reference.clone()),
            Some(key) if plan.refusals.contains_key(key) => plan.unresolved.push(child.reference.clone()),
            _ if !wanted && (composite.controls(&child.object) || child.has_depended_on_finalizer()) => {
                prune_candidates.push(child)
            }
            _ if !wanted && child.object.label(label::COMPOSITE) == Some(composite.root_name()) => {
                plan.unadopted.push(child.reference.clone());
            }
            _ => {}
        }
    }
    // One that is not ours to delete is here only to be rid of our finalizer.
    let policy = |child: &Existing| match composite.controls(&child.object) {
        true if child.has_expired => Prune::Delete,
        true => Prune::of(&child.object, &composite.rules.prune_defaults),
        false => Prune::Orphan,
    };
    plan.prune_candidates = assign_actions(&prune_candidates, RemovalTrigger::Prune, policy);
    Ok(())
}

/// The status fields and the conditions that functions gave the desired composite, without the runtime's own.
fn split_status(composite: &Composite<'_>, mut desired: Value) -> (Map<String, Value>, Vec<Condition>) {
    // A function that copies the observed status would otherwise keep our own verdict alive.
    let is_from_functions =
        |condition: &Condition| results::is_allowed(condition) && ![RECONCILING, STALLED].contains(&&*condition.r#type);
    let conditions = Condition::all_of(&desired).into_iter().filter(is_from_functions).collect();
    manifest::whole_floats_to_integers(&mut desired);
    let Some(Value::Object(mut status)) = desired.get_mut("status").map(Value::take) else {
        return (Map::new(), conditions);
    };
    status.remove("conditions");
    status.remove(RECORD);
    if !composite.rules.declares_observed_generation {
        status.remove("observedGeneration");
    }
    (status, conditions)
}

#[cfg(test)]
mod safe_change_tests;
#[cfg(test)]
mod tests;
