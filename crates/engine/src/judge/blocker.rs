//! Finds everything below a composite that is not as it should be, and which of it holds `Ready` back.

use std::collections::HashMap;
use std::fmt;

use plumb_object::ObjectRef;
use plumb_status::{Lag, Severity, reasons};
use serde_json::Value;

use super::{Evaluation, Outcome};
use crate::message::listed;
use crate::metadata::changed_at;
use crate::{Child, PruneAction, PruneCandidate, Withheld};

/// Something below a composite that has not caught up, or is not ready.
pub(super) struct Blocker<'a> {
    pub(super) key: &'a str,
    reference: &'a ObjectRef,
    pub(super) lag: Lag,
    /// Whether it keeps `Ready` from being True for the composite's generation.
    pub(super) blocks_ready: bool,
    pub(super) kind: Kind,
}

/// What sort of blocker something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It is behind, failing or not ready.
    Lagging,
    /// Another writer keeps changing one of its fields.
    Contested,
    /// It waits for a person to approve its deletion.
    Held,
    /// The tree beneath it composes itself, and has reached a limit.
    Endless,
}

impl Blocker<'_> {
    /// The greatest is reported. What needs a person comes first, and every composite above an endless tree must say so.
    pub(super) fn rank(&self) -> (bool, bool, bool, Severity) {
        (self.kind == Kind::Endless, self.kind == Kind::Held, self.blocks_ready, self.lag.severity)
    }

    pub(super) fn reason(&self) -> &'static str {
        match self.kind {
            Kind::Lagging if self.lag.severity == Severity::Pending => reasons::CATCHING_UP,
            Kind::Lagging => reasons::RESOURCE_FAILING,
            Kind::Contested => reasons::FIELD_CONFLICT,
            Kind::Held => reasons::PRUNE_HELD,
            Kind::Endless => reasons::NESTING_LIMIT,
        }
    }
}

impl fmt::Display for Blocker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.key, self.reference, self.lag.cause)
    }
}

impl<'a> Evaluation<'a> {
    /// All blockers. Among equally bad ones, the earlier says more: it leads to a cause, and the later only wait behind
    /// it.
    pub(super) fn blockers(&self, outcome: &Outcome) -> Vec<Blocker<'a>> {
        let of_child = |child: &'a Child| self.applied(child, outcome.children.get(&child.key)?.as_ref().ok()?);
        let applied: Vec<Blocker<'a>> = self.plan.children.iter().filter_map(of_child).collect();
        let (explained, unexplained) = self.withheld(&applied);
        let (queued, due): (Vec<_>, Vec<_>) = self.plan.prune_candidates.iter().partition(|candidate| {
            matches!(candidate.action, PruneAction::After(_) | PruneAction::AwaitsReplacement(_))
        });
        let mut blockers = explained;
        blockers.extend(applied);
        blockers.extend(unexplained);
        for candidate in due.into_iter().chain(queued) {
            blockers.push(self.prune_candidate(candidate));
        }
        blockers
    }

    fn applied(&self, child: &'a Child, object: &Value) -> Option<Blocker<'a>> {
        let blocker =
            |lag, blocks_ready, kind| Blocker { key: &child.key, reference: &child.reference, lag, blocks_ready, kind };
        // No function's word makes a tree ready that cannot be completed.
        if let Some(cause) = child.nesting_limit_in(object) {
            return Some(blocker(Lag { severity: Severity::Stalled, cause }, true, Kind::Endless));
        }
        let unready = !child.ready && self.plan.ready != Some(true);
        let lag = Lag::of(object, child.has_status).or_else(|| unready.then(|| child.readiness.why_not(object)));
        // What a child says of itself changes with each turn of a fight.
        let (lag, kind) = match child.fight.clone() {
            Some(cause) if lag.as_ref().is_none_or(|lag| lag.severity != Severity::Stalled) => {
                (Lag { severity: Severity::Failing, cause }, Kind::Contested)
            }
            _ => (lag?, Kind::Lagging),
        };
        // Only a child that the edit touched counts, so that a paused or failing sibling cannot block it.
        let touched = self.ready_since.is_none_or(|since| changed_at(object).is_some_and(|stamp| stamp > since));
        let is_awaited = || self.plan.prune_candidates.iter().any(|old| old.action.awaits(&child.key));
        let blocks_ready =
            unready || is_awaited() || (touched && !self.exempt && !child.readiness.exempts_from_catch_up(object));
        Some(blocker(lag, blocks_ready, kind))
    }

    /// The withheld children: those that can tell why their dependency is not ready, and those that cannot.
    fn withheld(&self, applied: &[Blocker<'a>]) -> (Vec<Blocker<'a>>, Vec<Blocker<'a>>) {
        let mut explained = Vec::new();
        let mut unexplained = Vec::new();
        if self.plan.withheld.is_empty() {
            return (explained, unexplained);
        }
        let by_key: HashMap<&str, &Blocker<'a>> = applied.iter().map(|blocker| (blocker.key, blocker)).collect();
        for Withheld { child, waits_for } in &self.plan.withheld {
            let causes = waits_for.iter().rev().filter_map(|key| by_key.get(key.as_str()));
            let (list, lag) = match causes.max_by_key(|cause| cause.lag.severity) {
                Some(cause) => {
                    (&mut explained, Lag { severity: cause.lag.severity, cause: format!("waits for {cause}") })
                }
                None => {
                    let keys = listed(waits_for.iter().map(String::as_str));
                    (&mut unexplained, Lag::pending(format!("waits for {keys}")))
                }
            };
            let blocks_ready = self.plan.ready != Some(true);
            list.push(Blocker { key: &child.key, reference: &child.reference, lag, blocks_ready, kind: Kind::Lagging });
        }
        (explained, unexplained)
    }

    fn prune_candidate(&self, child: &'a PruneCandidate) -> Blocker<'a> {
        Blocker {
            key: child.label(),
            reference: &child.reference,
            lag: child.lag(),
            blocks_ready: !self.exempt && self.ready_since != Some(self.generation),
            kind: if child.action.is_held() { Kind::Held } else { Kind::Lagging },
        }
    }
}
