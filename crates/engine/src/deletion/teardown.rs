//! What a composite that is being deleted does about its children. It goes by their annotations and needs no function.

use plumb_api::names::finalizer;
use plumb_status::types::READY;
use plumb_status::{Activity, Condition, Event, Report, Severity, reasons};

use crate::deletion::prune::{RemovalTrigger, assign_actions};
use crate::message::listed;
use crate::{Composite, Existing, Observed, Prune, PruneAction, PruneCandidate, Removal};

/// The finalizer with which Kubernetes marks `--cascade=foreground`, until all that the object owns has gone.
const CASCADE_FOREGROUND: &str = "foregroundDeletion";

/// One step of a teardown: perform [`Teardown::removals`] and look again, until it [`Teardown::is_done`].
#[derive(Clone, Debug)]
pub(crate) struct Teardown {
    /// The children that must be deleted or released before the composite goes.
    pub(crate) remaining: Vec<PruneCandidate>,
    /// Says why children go, where it is Kubernetes that deletes them.
    pub(crate) event: Option<Event>,
    /// Children that are no longer its own, and still carry its finalizer.
    disowned: Vec<Existing>,
    owner: String,
    /// Whether nothing may go yet, because siblings of the composite still depend on it.
    waits_for_parent: bool,
}

/// Plans the next step. Without an order it only releases orphans, and Kubernetes collects the rest.
pub(crate) fn teardown(composite: &Composite<'_>, observed: &Observed) -> Teardown {
    let keeps_all = composite.has_finalizer(finalizer::CASCADE_ORPHAN);
    // `hold` guards against pruning only.
    let policy = |child: &Existing| match Prune::of(&child.object, &composite.rules.prune_defaults) {
        Prune::Orphan => Prune::Orphan,
        Prune::Delete | Prune::Hold => Prune::Delete,
    };
    let (mut own, others): (Vec<&Existing>, Vec<&Existing>) = observed
        .children
        .iter()
        .partition(|child| composite.controls(&child.object) && (!keeps_all || policy(child) == Prune::Orphan));
    if !composite.has_ordered_teardown() && !own.iter().any(|child| child.has_depended_on_finalizer()) {
        own.retain(|child| policy(child) == Prune::Orphan && !child.is_deleting());
    }
    Teardown {
        remaining: assign_actions(&own, RemovalTrigger::Teardown, policy),
        event: garbage_collection_event(composite).filter(|_| !keeps_all),
        disowned: others.into_iter().filter(|child| child.has_depended_on_finalizer()).cloned().collect(),
        owner: composite.uid().to_owned(),
        waits_for_parent: composite.has_depended_on_finalizer(),
    }
}

/// What the status of a composite that is being deleted says before its next step.
pub fn teardown_report(composite: &Composite<'_>, observed: &Observed) -> Report {
    let teardown = teardown(composite, observed);
    if teardown.is_done() { Report::deleting("") } else { teardown.report(None) }
}

/// The event that says that Kubernetes deletes the children. It names none: they may have gone before the composite's
/// reconcile, and its words must not change as they go.
fn garbage_collection_event(composite: &Composite<'_>) -> Option<Event> {
    let is_collected = !composite.has_ordered_teardown() || composite.has_finalizer(CASCADE_FOREGROUND);
    let has_children = composite.has_finalizer(finalizer::COMPOSITE) && !composite.references().is_empty();
    let message = "Kubernetes deletes the composed resources that it owns, because it is being deleted";
    (is_collected && has_children).then(|| Event::normal("DeleteComposedResource", message))
}

/// The report of a deleted composite or claim that its siblings still depend on.
pub(crate) fn waiting_for_parent() -> Report {
    let finalizer = finalizer::DEPENDED_ON;
    Report::deleting(&format!("waiting for its parent to remove the finalizer {finalizer}, once nothing depends on it"))
}

impl Teardown {
    /// What can be done now, in any order.
    pub(crate) fn removals(&self) -> Vec<Removal<'_>> {
        if self.waits_for_parent {
            return Vec::new();
        }
        let due = self.remaining.iter().filter_map(|child| Removal::of(child, &self.owner, RemovalTrigger::Teardown));
        due.chain(self.disowned.iter().map(Removal::unblocking)).collect()
    }

    /// Whether the composite may go.
    pub(crate) fn is_done(&self) -> bool {
        !self.waits_for_parent && self.remaining.is_empty() && self.disowned.is_empty()
    }

    /// Names what blocks the teardown, and what waits behind that. `error` is why a removal failed.
    pub(crate) fn report(&self, error: Option<&str>) -> Report {
        if self.waits_for_parent {
            return waiting_for_parent();
        }
        let (waiting, due): (Vec<&PruneCandidate>, Vec<&PruneCandidate>) =
            self.remaining.iter().partition(|child| matches!(child.action, PruneAction::After(_)));
        let worst = due.iter().rev().map(|child| (child, child.lag())).max_by_key(|(_, lag)| lag.severity);
        let mut message = match &worst {
            Some((child, lag)) => format!("{} ({}): {}", child.label(), child.reference, lag.cause),
            None => format!("taking {} off its children", finalizer::DEPENDED_ON),
        };
        if !waiting.is_empty() {
            message += &format!(". Waiting for their turn: {}", listed(waiting.iter().map(|child| child.label())));
        }
        match (error, worst.map(|(_, lag)| lag.severity)) {
            (Some(error), _) => Report::failed(error)
                .while_deleting()
                .with(Condition::new(READY, false, reasons::DELETING).because(message)),
            (None, Some(Severity::Stalled)) => Report::deleting(&message)
                .with_activity(Activity::Stalled { reason: reasons::DELETING.into(), message }),
            (None, _) => Report { may_wait: true, ..Report::deleting(&message) },
        }
    }
}

#[cfg(test)]
mod tests;
