//! Runs the engine on one composite or claim, and does what the controller runtime would do around it.

use std::collections::BTreeMap;

use plumb_engine::backend::{Backend, Error, Result};
use plumb_engine::{
    Changes, Child, Composite, Definition, PruneCandidate, Rules, reconcile_claim, reconcile_composite,
};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, json};
use plumb_status::{Activity, Report, reasons};

use super::backend::{DryRunBackend, Log};
use super::planned_removal::{CONNECTION_SECRET, PlannedRemoval};
use super::writes::ApplyAttempt;
use super::{ReadinessWarning, Simulation};
use crate::definitions::Role;
use crate::dry_run::DryRun;

/// How often a composite is reconciled again because its runs have not settled. The controller never gives up.
const MAX_REQUEUES: usize = 8;

/// What came of reconciling one composite or claim.
pub(super) struct Outcome {
    pub(super) reference: ObjectRef,
    /// The children that should exist, by key.
    pub(super) children: BTreeMap<String, DesiredObject>,
    /// The applies to its connection Secret or its composite, by key. A later reconcile need not repeat them.
    pub(super) others: BTreeMap<String, DesiredObject>,
    /// The children that are no longer wanted, and still there.
    pub(super) prune_candidates: Vec<PruneCandidate>,
    /// Whether something keeps them from being pruned.
    pub(super) is_blocked: bool,
    /// Why the engine refuses other children, by key.
    pub(super) refusals: BTreeMap<String, String>,
    pub(super) warnings: Vec<String>,
    pub(super) readiness_warning: Option<ReadinessWarning>,
    /// Why it does nothing.
    pub(super) skipped: Option<&'static str>,
    /// Why it got no further. What earlier runs did is done by then.
    pub(super) failure: Option<String>,
    requeues: usize,
}

/// One object that should exist.
pub(super) struct DesiredObject {
    pub(super) apply: ApplyAttempt,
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
            readiness_warning: None,
            skipped: None,
            failure: None,
            requeues: 0,
        }
    }

    pub(super) fn desired_objects(&self) -> impl Iterator<Item = (&String, &DesiredObject)> {
        self.children.iter().chain(&self.others)
    }

    fn has_refusal(&self) -> bool {
        let is_refused = |desired: &DesiredObject| desired.waits_for.is_empty() && desired.apply.dry_run.is_err();
        !self.refusals.is_empty() || self.desired_objects().any(|(_, desired)| is_refused(desired))
    }
}

impl Simulation<'_> {
    /// Reconciles an object of the view, and notes what came of it.
    pub(super) async fn reconcile(&mut self, reference: &ObjectRef) {
        let Some(role) = self.context.definitions.role_of(&reference.r#type) else { return };
        let before = match self.view.get(reference).await {
            Ok(Some(object)) => object,
            Ok(None) => return,
            Err(error) => return self.outcome_of(reference).failure = Some(format!("{error:#}")),
        };
        if before.is_deleting()
            && let Ok(Some(stored)) = self.view.stored(reference).await
            && let Some(removal) = PlannedRemoval::resumed(&stored, &before)
        {
            return self.removals.push(removal);
        }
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
        self.view.put(after.clone());
        let manager = Composite::new(after, &Rules::from(role.xrd())).child_manager();
        self.record_outcome(reference, &manager, report.ok(), log).await;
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

    async fn record_outcome(&mut self, reference: &ObjectRef, manager: &str, report: Option<Report>, log: Log) {
        let earlier = self.outcomes.remove(&reference.unversioned()).unwrap_or_else(|| Outcome::new(reference));
        let mut outcome = Outcome { others: earlier.others, requeues: earlier.requeues, ..Outcome::new(reference) };
        outcome.readiness_warning = log.readiness_warning;
        for (key, apply) in log.other_applies {
            outcome.others.insert(key, DesiredObject { apply, waits_for: Vec::new() });
        }
        let has_plan = log.run.is_some();
        if let Some(run) = log.run {
            let desired_objects =
                run.children.into_iter().map(|(child, waits_for)| self.desired_child(manager, child, waits_for));
            outcome.children = plumb_engine::in_parallel(desired_objects.collect()).await.into_iter().collect();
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
        for (child, action) in log.removed {
            self.removals.push(PlannedRemoval::of_child(reference, child, action));
        }
        self.outcomes.insert(reference.unversioned(), outcome);
    }

    /// A child as its last run would apply it. The server has been asked about all but those that are withheld.
    async fn desired_child(&self, manager: &str, child: Child, waits_for: Vec<String>) -> (String, DesiredObject) {
        let mut apply = match self.try_apply(manager, child.manifest.clone()).await {
            Ok(attempt) => attempt,
            Err(error) => {
                ApplyAttempt { manifest: child.manifest.clone(), stored: None, dry_run: Err(format!("{error:#}")) }
            }
        };
        if !child.is_served() {
            apply.dry_run =
                Ok(DryRun { object: apply.manifest.clone().into(), unchecked: Some("its kind is not served yet") });
        }
        (child.key, DesiredObject { apply, waits_for })
    }
}
