//! Runs the engine on one composite or claim, and does what the controller runtime would do around it.

use std::collections::BTreeMap;

use plumb_engine::backend::{Backend, Error, Result};
use plumb_engine::{
    Changes, Child, Composite, Definition, PruneCandidate, Rules, reconcile_claim, reconcile_composite,
};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, json};
use plumb_status::{Activity, Report, reasons};

use super::backend::{CONNECTION_SECRET, DryRunBackend, Log};
use super::deletion::Departure;
use super::writes::Tried;
use super::{Doubt, Simulation};
use crate::platform::Role;
use crate::trial::Trial;

/// How often a composite is reconciled again because its runs have not settled. The controller never gives up.
const MAX_REQUEUES: usize = 8;

/// What came of reconciling one composite or claim.
pub(super) struct Outcome {
    pub(super) reference: ObjectRef,
    /// The children that should exist, by key.
    pub(super) children: BTreeMap<String, Step>,
    /// The applies to its connection Secret or its composite, by key. A later reconcile need not repeat them.
    pub(super) others: BTreeMap<String, Step>,
    /// The children that are no longer wanted, and still there.
    pub(super) prune_candidates: Vec<PruneCandidate>,
    /// Whether something keeps them from being pruned.
    pub(super) is_blocked: bool,
    /// Why the engine refuses other children, by key.
    pub(super) refusals: BTreeMap<String, String>,
    pub(super) warnings: Vec<String>,
    pub(super) doubt: Option<Doubt>,
    /// Why it does nothing.
    pub(super) skipped: Option<&'static str>,
    /// Why it got no further. What earlier runs did is done by then.
    pub(super) failure: Option<String>,
    requeues: usize,
}

/// One object that should exist.
pub(super) struct Step {
    pub(super) apply: Tried,
    /// The siblings that must be ready before it is created.
    pub(super) waits_for: Vec<String>,
}

impl Outcome {
    pub(super) fn new(reference: &ObjectRef) -> Self {
        Self {
            reference: reference.clone(),
            children: BTreeMap::new(),
            others: BTreeMap::new(),
            prune_candidates: Vec::new(),
            is_blocked: false,
            refusals: BTreeMap::new(),
            warnings: Vec::new(),
            doubt: None,
            skipped: None,
            failure: None,
            requeues: 0,
        }
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = (&String, &Step)> {
        self.children.iter().chain(&self.others)
    }

    fn has_refusal(&self) -> bool {
        let is_refused = |step: &Step| step.waits_for.is_empty() && step.apply.trial.is_err();
        !self.refusals.is_empty() || self.steps().any(|(_, step)| is_refused(step))
    }
}

impl Simulation<'_> {
    /// Reconciles an object of the world, and notes what came of it.
    pub(super) async fn reconcile(&mut self, reference: &ObjectRef) {
        let Some(role) = self.context.platform.role_of(&reference.r#type) else { return };
        let before = match self.world.get(reference).await {
            Ok(Some(object)) => object,
            Ok(None) => return,
            Err(error) => return self.outcome_of(reference).failure = Some(format!("{error:#}")),
        };
        if before.is_paused() || before.is_deleting() {
            let why = if before.is_paused() { "it is paused" } else { "it is being deleted" };
            self.outcome_of(reference).skipped = Some(why);
            return;
        }

        let (report, after, log) = self.run_engine(before.clone(), role).await;
        let changes = Changes::in_status(&after["status"], &before["status"]);
        // The conditions of a composite that exists say only that it is catching up, which passes.
        let has_new_conditions = changes.condition_statuses && self.has_created(reference);
        if changes.status_fields || has_new_conditions || log.other_applies.contains_key(CONNECTION_SECRET) {
            self.enqueue_parent_of(&after);
        }
        self.world.put(after.clone());
        let manager = Composite::new(after, &Rules::from(role.xrd())).child_manager();
        self.note(reference, &manager, report.ok(), log).await;
    }

    /// Returns the report, the object with that in its status, and what happened.
    pub(super) async fn run_engine(&self, object: Document, role: Role<'_>) -> (Result<Report>, Document, Log) {
        let backend = DryRunBackend::new(self, object, role.xrd());
        let definition = Definition::new(role.xrd());
        let ended = match role {
            Role::Composite(_) => Box::pin(reconcile_composite(&backend, &definition)).await.map(|ended| ended.report),
            Role::Claim(xrd) => match xrd.composite_type() {
                Some(composite_type) => Box::pin(reconcile_claim(&backend, &definition, &composite_type)).await,
                None => Err(Error::Failed("its XRD has no referenceable version".into())),
            },
        };
        let report = match ended {
            Err(Error::Failed(message)) => Ok(Report::failed(&message)),
            ended => ended,
        };
        let status = report.as_ref().ok().and_then(|report| backend.status_after(report).ok());
        let (mut object, log) = backend.finish();
        if let Some(status) = status {
            json::set(object.make_mut(), &["status"], status);
        }
        (report, object, log)
    }

    async fn note(&mut self, reference: &ObjectRef, manager: &str, report: Option<Report>, log: Log) {
        let earlier = self.outcomes.remove(&reference.unversioned()).unwrap_or_else(|| Outcome::new(reference));
        let mut outcome = Outcome { others: earlier.others, requeues: earlier.requeues, ..Outcome::new(reference) };
        outcome.doubt = log.doubt;
        for (key, apply) in log.other_applies {
            outcome.others.insert(key, Step { apply, waits_for: Vec::new() });
        }
        let has_plan = log.run.is_some();
        if let Some(run) = log.run {
            let steps = run.children.into_iter().map(|(child, waits_for)| self.step(manager, child, waits_for));
            outcome.children = plumb_engine::in_parallel(steps.collect()).await.into_iter().collect();
            outcome.prune_candidates = run.prune_candidates;
            outcome.is_blocked = !run.may_prune;
            outcome.refusals = run.refusals;
            outcome.warnings = run.warnings;
        }

        if let Some(report) = report {
            let is_explained = outcome.has_refusal() && (log.is_last_run || !has_plan);
            outcome.is_blocked |= report.error().is_some();
            match &report.activity {
                Activity::Stalled { reason, .. } if reason == reasons::AWAITING_RESTORE && report.error().is_some() => {
                    outcome.skipped = Some("it waits for the rest of its backup");
                }
                _ => outcome.failure = report.error().filter(|_| !is_explained).map(str::to_owned),
            }
        }
        if log.is_unsettled && !log.is_non_deterministic && outcome.requeues < MAX_REQUEUES {
            outcome.requeues += 1;
            self.enqueue(reference.clone());
        }
        self.departures.extend(log.removed.into_iter().map(|(child, action)| Departure::new(reference, child, action)));
        self.outcomes.insert(reference.unversioned(), outcome);
    }

    /// A child as its last run would apply it. The server has been asked about all but those that are withheld.
    async fn step(&self, manager: &str, child: Child, waits_for: Vec<String>) -> (String, Step) {
        let mut apply = match self.try_apply(manager, child.manifest.clone()).await {
            Ok(tried) => tried,
            Err(error) => Tried { manifest: child.manifest.clone(), stored: None, trial: Err(format!("{error:#}")) },
        };
        if !child.is_served() {
            apply.trial =
                Ok(Trial { object: apply.manifest.clone().into(), unchecked: Some("its kind is not served yet") });
        }
        (child.key, Step { apply, waits_for })
    }
}
