//! What a cluster would make of a plan, where the documents do not show it.

use std::collections::HashMap;

use plumb_api::composition::Composition;
use plumb_engine::{Child, Composite, Plan, PruneAction};
use plumb_schema::check_name;

use super::Renderer;
use crate::diagnostic::ViolationExt;
use crate::{Declared, Diagnostic, Level};

impl Renderer<'_> {
    /// Says what the plan holds that the documents do not show.
    pub(super) fn diagnose_plan(
        &mut self,
        plan: &Plan,
        composite: &Composite<'_>,
        composition: &Declared<Composition>,
    ) {
        let mut faults = Vec::new();
        for (key, why) in &plan.refusals {
            faults.push(Diagnostic::error(format!("resource {key:?}: {why}")));
        }
        for child in &plan.children {
            if let Some(violation) = check_name(&child.manifest) {
                faults.push(violation.about(&format!("resource {:?}", child.key)));
            }
        }
        for (first, again) in duplicates(plan) {
            let message = format!("resources {:?} and {:?} are both {}", first.key, again.key, again.reference);
            faults.push(Diagnostic::warning(message).help("a cluster applies neither: give them different names"));
        }
        faults.extend(plan.faults.iter().map(Diagnostic::warning));
        for fault in faults {
            self.rendering.diagnostics.push(fault.at(&composition.manifest, "spec.pipeline"));
        }

        let mut note = |message: String| self.rendering.diagnostics.push(Diagnostic::new(Level::Note, message));
        if !self.options.include.withheld {
            for withheld in &plan.withheld {
                let key = &withheld.child.key;
                let awaited = withheld.waits_for.join(", ");
                note(format!(
                    "resource {key:?} is not created before these are ready: {awaited}. --include-withheld shows it"
                ));
            }
        }
        for removal in &plan.removals(composite) {
            let outcome = if removal.delete.is_some() { "deleted" } else { "released" };
            note(format!("{} is no longer returned, and would be {outcome}", removal.child.reference));
        }
        for child in &plan.prune_candidates {
            let outcome = match &child.action {
                PruneAction::Held => "held".to_owned(),
                PruneAction::Protected(why) => format!("held, because {why}"),
                PruneAction::AwaitsReplacement(keys) => format!("deleted once these are Ready: {}", keys.join(", ")),
                _ => continue,
            };
            note(format!("{} is no longer returned, and would be {outcome}", child.reference));
        }
    }
}

/// Each child that names the same object as an earlier one, after that earlier one.
pub(super) fn duplicates(plan: &Plan) -> Vec<(&Child, &Child)> {
    let mut first_by_identity = HashMap::new();
    let mut pairs = Vec::new();
    for child in &plan.children {
        let first = *first_by_identity.entry(child.reference.identity()).or_insert(child);
        if first.key != child.key {
            pairs.push((first, child));
        }
    }
    pairs
}
