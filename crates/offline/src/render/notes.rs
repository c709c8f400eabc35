//! What a cluster would make of a plan, where the documents do not show it.

use std::collections::HashMap;

use plumb_api::composition::Composition;
use plumb_engine::{Child, Composite, Plan, PruneAction};
use plumb_object::ObjectRef;
use plumb_schema::check_name;

use super::Renderer;
use crate::diagnostic::ViolationExt;
use crate::{Declared, Diagnostic, Level};

impl Renderer<'_> {
    /// Says what the plan holds that the documents do not show.
    pub(super) fn remark_on(&mut self, plan: &Plan, composite: &Composite<'_>, composition: &Declared<Composition>) {
        let refused = plan.refusals.iter().map(|(key, why)| Diagnostic::error(format!("resource {key:?}: {why}")));
        let misnamed = plan
            .children
            .iter()
            .filter_map(|it| Some(check_name(&it.manifest)?.about(&format!("resource {:?}", it.key))));
        let repeated = duplicates(plan).into_iter().map(|(first, again)| {
            let message = format!("resources {:?} and {:?} are both {}", first.key, again.key, again.reference);
            Diagnostic::warning(message).help("a cluster applies neither: give them different names")
        });
        let faults = refused.chain(misnamed).chain(repeated).chain(plan.faults.iter().map(Diagnostic::warning));
        self.rendering.diagnostics.extend(faults.map(|fault| fault.at(&composition.manifest, "spec.pipeline")));

        let withheld = plan.withheld.iter().filter(|_| !self.options.include.withheld).map(|withheld| {
            let (key, awaited) = (&withheld.child.key, withheld.waits_for.join(", "));
            format!("resource {key:?} is not created before these are ready: {awaited}. --include-withheld shows it")
        });
        let removals = plan.removals(composite);
        let removed = removals.iter().map(|removal| {
            let fate = if removal.delete.is_some() { "deleted" } else { "released" };
            format!("{} is no longer returned, and would be {fate}", removal.child.reference)
        });
        let held = plan.prune_candidates.iter().filter_map(|child| {
            let fate = match &child.action {
                PruneAction::Held => "held".to_owned(),
                PruneAction::Protected(stake) => format!("held, because {stake}"),
                PruneAction::AwaitsReplacement(keys) => format!("deleted once these are Ready: {}", keys.join(", ")),
                _ => return None,
            };
            Some(format!("{} is no longer returned, and would be {fate}", child.reference))
        });
        let notes = withheld.chain(removed).chain(held).map(|note| Diagnostic::new(Level::Note, note));
        self.rendering.diagnostics.extend(notes);
    }
}

/// Each child that names the same object as an earlier one, after that earlier one.
pub(super) fn duplicates(plan: &Plan) -> Vec<(&Child, &Child)> {
    let mut first = HashMap::new();
    let pairs = plan.children.iter().map(|child| (*first.entry(identity(&child.reference)).or_insert(child), child));
    pairs.filter(|(first, child)| first.key != child.key).collect()
}

/// The same for every version of an object.
pub(super) fn identity(reference: &ObjectRef) -> String {
    format!("{} {reference}", reference.r#type.group())
}
