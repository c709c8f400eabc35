//! Checks `depends-on`, `moved-from`, `prune` and `ready-when` where they can be read without running a function.

use std::collections::BTreeSet;

use plumb_api::manifest::Manifest;
use plumb_api::names::annotation::{DEPENDS_ON, MOVED_FROM, PRUNE, PRUNE_DEFAULTS, READY_WHEN};
use plumb_engine::PruneDefaults;
use plumb_function::protocol::State;
use plumb_object::json::{items, text};
use plumb_object::{Metadata, ObjectExt};
use serde_json::{Value, json};

use super::input::Input;
use crate::Diagnostic;
use crate::text::suggest;

pub(super) fn prune_defaults(manifest: &Manifest, metadata: &Metadata) -> Vec<Diagnostic> {
    let mut defaults = PruneDefaults::NONE;
    defaults.overlay(&format!("this {}", manifest.object.kind()), &metadata.annotations);
    let field = format!("metadata.annotations[{PRUNE_DEFAULTS}]");
    defaults.faults().iter().map(|fault| Diagnostic::error(fault).at(manifest, &field)).collect()
}

/// A resource of function-patch-and-transform.
struct Base<'a> {
    key: &'a str,
    annotations: &'a Value,
    input: &'a Input<'a>,
    index: usize,
}

impl Base<'_> {
    fn locate(&self, diagnostic: Diagnostic, annotation: &str) -> Diagnostic {
        self.input.locate(diagnostic, &format!("resources[{}].base.metadata.annotations[{annotation}]", self.index))
    }

    fn dependencies(&self) -> impl Iterator<Item = &str> {
        text(&self.annotations[DEPENDS_ON]).split(',').map(str::trim).filter(|key| !key.is_empty())
    }
}

/// `is_complete` says that no other step can add a resource, so that a key which is not here is unknown.
pub(super) fn on_bases(inputs: &[Input<'_>], is_complete: bool) -> Vec<Diagnostic> {
    let mut bases = Vec::new();
    for input in inputs {
        for (index, resource) in items(&input.value["resources"]).iter().enumerate() {
            let annotations = &resource["base"]["metadata"]["annotations"];
            bases.push(Base { key: text(&resource["name"]), annotations, input, index });
        }
    }
    let keys: BTreeSet<&str> = bases.iter().map(|base| base.key).collect();
    let mut found: Vec<Diagnostic> = bases.iter().flat_map(values).collect();
    found.extend(cycle(&bases, &keys));
    found.extend(repeated(&bases));
    if !is_complete {
        return found;
    }
    for base in &bases {
        for unknown in base.dependencies().filter(|key| !keys.contains(key)) {
            let error = Diagnostic::error(format!("the pipeline has no resource {unknown:?}"));
            found.push(base.locate(error.maybe_help(suggest(unknown, keys.iter().copied())), DEPENDS_ON));
        }
    }
    found
}

/// Of two resources with one name in one step, only the later is composed.
fn repeated(bases: &[Base<'_>]) -> Vec<Diagnostic> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for base in bases.iter().filter(|base| !base.key.is_empty()) {
        if !seen.insert((base.input.path(""), base.key)) {
            let error =
                Diagnostic::error(format!("an earlier resource is called {:?} too", base.key)).help("rename one");
            found.push(base.input.locate(error, &format!("resources[{}].name", base.index)));
        }
    }
    found
}

/// Asks the planner about each annotation by itself, so that its complaint has a place.
fn values(base: &Base<'_>) -> Vec<Diagnostic> {
    let complaints = |name: &'static str| {
        let value = base.annotations.get(name).filter(|value| name != DEPENDS_ON || !value.is_string())?;
        let complaint = check([(base.key, json!({name: value}))]).ok()?.into_iter().next()?;
        Some(base.locate(Diagnostic::error(complaint), name))
    };
    [DEPENDS_ON, MOVED_FROM, PRUNE, READY_WHEN].into_iter().filter_map(complaints).collect()
}

fn cycle(bases: &[Base<'_>], keys: &BTreeSet<&str>) -> Option<Diagnostic> {
    let first = bases.iter().find(|base| base.dependencies().next().is_some())?;
    let known = |base: &Base<'_>| Vec::from_iter(base.dependencies().filter(|key| keys.contains(key))).join(",");
    let cycle = check(bases.iter().map(|base| (base.key, json!({DEPENDS_ON: known(base)})))).err()?;
    let member = bases.iter().find(|base| cycle.ends_with(&format!("-> {}", base.key))).unwrap_or(first);
    Some(member.locate(Diagnostic::error(cycle), DEPENDS_ON))
}

/// The engine's complaints about resources that have nothing but these keys and annotations.
fn check<'a>(resources: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Vec<String>, String> {
    let mut desired = State::default();
    for (key, annotations) in resources {
        let resource = json!({"apiVersion": "v1", "kind": "Any", "metadata": {"annotations": annotations}});
        desired.resources.insert(key.to_owned(), resource.into());
    }
    plumb_engine::check_annotations(desired)
}
