//! Plays a workload in a scenario, and judges the invariants that hold once faults stop.
//!
//! No verdict depends on a clock. Time is counted in the round's ticks, which slow down with the machine.

use serde_json::{Value, json};

use super::admin::Admin;
use super::aws_state;
use super::invariants::{self, Violation};
use super::kinds::path;
use super::scenario::{Scenario, State};
use super::schedule::{ConcurrentWrite, FaultEffect, Point, REST};
use super::snapshot::{Snapshot, is_of_wording};
use super::tree::{ROOT, is_bystander, is_orphan, role, synced, why_unsettled};
use super::workload::{Goal, Step};
use crate::manifests::With;
use crate::{Object, block_on};

/// Ticks without activity in the whole round after which a scenario counts as stuck.
/// It is twice the engine's longest delay before a retry.
const TIMEOUT: usize = 60;
/// Ticks without a change that show a scenario to have settled. A report may be held for two seconds.
const QUIET: usize = 4;
/// More versions than any schedule has cause for.
const MAX_VERSIONS: usize = 600;

/// What a run without faults came to.
#[derive(Clone, Default)]
pub(super) struct Recording {
    pub(super) points: Vec<Point>,
    /// The state at the end of each step.
    snapshots: Vec<Snapshot>,
    lifecycles: Snapshot,
}

pub(super) struct User<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) admin: &'a Admin,
    /// The recording of the clean run, which is absent in that run itself.
    pub(super) clean: Option<&'a Recording>,
    pub(super) has_noisy_neighbours: bool,
}

impl User<'_> {
    /// Returns what this run came to, and the invariants that it broke.
    pub(super) fn play(&self) -> (Recording, Vec<Violation>) {
        let workload = self.scenario.schedule.workload;
        let mut snapshots = Vec::new();
        let mut failure = None;
        for (index, step) in workload.steps.iter().enumerate() {
            self.act(index, step);
            match self.settle(index, step) {
                Ok(snapshot) => snapshots.push(snapshot),
                Err(violation) => {
                    failure = Some(violation);
                    break;
                }
            }
        }
        self.scenario.update(|state| {
            state.is_over = true;
            state.is_cut_off = false;
            state.pending.clear();
            let mut violations = invariants::check(&state.trace, workload);
            let lifecycles = Snapshot::of_lifecycles(&state.trace);
            if let Some(violation) = failure {
                violations.push(violation);
            } else if let Some(clean) = self.clean
                && !state.has_external_deletion
            {
                let differences = lifecycles.differences(&clean.lifecycles);
                if !differences.is_empty() {
                    violations.push(Violation::new(14, differences.join("; ")));
                }
            }
            (Recording { points: state.points.clone(), snapshots, lifecycles }, violations)
        })
    }

    fn act(&self, index: usize, step: &Step) {
        let (workload, admin) = (self.scenario.schedule.workload, self.admin);
        let root = workload.root(&self.scenario.name);
        let patch = workload.resized(&self.scenario.name, step.size).with(step.patch.clone());
        self.scenario.update(|state| state.trace.note(format!("STEP {index}  {:?} {patch}", step.goal)));
        let answer = block_on(async {
            match step.goal {
                Goal::Gone(policy) => admin.delete(&path(&root), policy).await,
                _ if index > 0 => admin.merge(&root, "", &patch).await,
                _ => {
                    if let Some(given) = workload.given(&self.scenario.name) {
                        let _ = admin.create(&given).await;
                    }
                    admin.create(&root.with(patch).with(self.polling())).await
                }
            }
        });
        // A refusal may be of a second try, across a restart of the server. If not, the goal is missed.
        self.scenario.update(|state| match answer {
            Ok(stored) => state.expect(&stored),
            Err(refusal) => state.trace.note(format!("REFUSED {refusal}")),
        });
    }

    /// Nothing tells of drift in the cloud, so a scenario whose faults can cause it is polled.
    fn polling(&self) -> Value {
        let drifts = |effect| {
            matches!(
                effect,
                FaultEffect::CommitLate
                    | FaultEffect::Delay
                    | FaultEffect::ConcurrentWrite(ConcurrentWrite::DeleteInCloud)
            )
        };
        let schedule = &self.scenario.schedule;
        if schedule.workload.needs_aws() && schedule.faults.iter().any(|fault| drifts(fault.effect)) {
            return json!({"metadata": {"annotations": {"crossplane.io/poll-interval": "10s"}}});
        }
        json!({})
    }

    /// Waits until a step has reached its goal and the clean run's state, and goes on to the next.
    fn settle(&self, index: usize, step: &Step) -> Result<Snapshot, Violation> {
        let steps = self.scenario.schedule.workload.steps.len();
        let restarts = self.scenario.read(|state| state.pending.iter().any(|fault| fault.point.target == REST));
        let has_rested = |state: &State| match self.clean {
            Some(_) if !restarts => index + 2 != steps || state.idle_ticks >= QUIET / 2,
            _ => state.round_idle_ticks >= QUIET,
        };
        if restarts {
            self.reach(index, step, has_rested, |_| {})?;
            self.restart_at_rest()?;
        }
        self.reach(index, step, has_rested, |state| {
            if index + 1 < steps {
                state.next_step();
            }
        })
    }

    /// `then` runs at the very moment of arrival, so that no fault comes between.
    fn reach(
        &self,
        index: usize,
        step: &Step,
        has_rested: impl Fn(&State) -> bool,
        then: impl Fn(&mut State),
    ) -> Result<Snapshot, Violation> {
        let mark = |state: &State| (state.injected.len(), state.trace.versions.len(), state.trace.writes.len());
        loop {
            let (snapshot, seen, round_idle_ticks) = self.scenario.wait(|state| {
                if state.trace.versions.len() > MAX_VERSIONS {
                    return Some(Err(Violation::new(16, "its objects never stop changing")));
                }
                let is_stuck = state.round_idle_ticks >= TIMEOUT;
                if !(is_stuck || state.is_current() && has_rested(state)) {
                    return None;
                }
                let arrival =
                    self.examine(index, step, state).map(|snapshot| (snapshot, mark(state), state.round_idle_ticks));
                (arrival.is_ok() || is_stuck).then_some(arrival)
            })?;
            match self.examine_cloud(step) {
                Err(violation) if round_idle_ticks >= TIMEOUT || violation.invariant == 6 => return Err(violation),
                Err(_) => self
                    .scenario
                    .wait(|state| (mark(state) != seen || state.round_idle_ticks > round_idle_ticks).then_some(())),
                Ok(()) => {
                    let has_arrived = self.scenario.update(|state| {
                        let is_unchanged = (round_idle_ticks >= TIMEOUT || state.is_current()) && mark(state) == seen;
                        if is_unchanged {
                            then(state);
                        }
                        is_unchanged
                    });
                    if has_arrived {
                        return Ok(snapshot);
                    }
                }
            }
        }
    }

    /// The scenario's snapshot, or the violation that it would be if things stayed as they are.
    fn examine(&self, index: usize, step: &Step, state: &State) -> Result<Snapshot, Violation> {
        let objects = state.live();
        if let Some(why) = unmet(step.goal, &objects) {
            return Err(Violation::new(
                self.invariant_if_stuck(index, &objects),
                format!("step {index} never ends: {why}"),
            ));
        }
        let snapshot = Snapshot::of(&objects, step.goal);
        let differences = self.clean.map(|clean| snapshot.differences(&clean.snapshots[index])).unwrap_or_default();
        if differences.is_empty() {
            return Ok(snapshot);
        }
        let invariant = if differences.iter().all(|it| is_of_wording(it)) { 5 } else { 14 };
        Err(Violation::new(invariant, format!("after step {index}: {}", differences.join("; "))))
    }

    /// Which invariant is broken if a goal is never reached.
    fn invariant_if_stuck(&self, index: usize, objects: &[&Value]) -> u8 {
        let steps = &self.scenario.schedule.workload.steps;
        let root = objects.iter().find(|object| role(object) == ROOT);
        let has_error = |object: &&Value| object.reason(synced(object)) == "ReconcileError";
        match (steps[index].goal, index.checked_sub(1).map(|last| steps[last].goal)) {
            (Goal::Gone(_), _) if root.is_none() => 7,
            _ if self.has_noisy_neighbours && root.is_some_and(|root| root.conditions().is_empty()) => 17,
            (Goal::Failing(_), _) => 13,
            (_, Some(Goal::Failing(_))) => 15,
            _ if objects.iter().any(has_error) => 13,
            _ => 12,
        }
    }

    fn examine_cloud(&self, step: &Step) -> Result<(), Violation> {
        let (workload, name) = (self.scenario.schedule.workload, &self.scenario.name);
        if !workload.needs_aws() {
            return Ok(());
        }
        match (step.goal, aws_state::count(workload.kind(), name)) {
            (_, many @ 2..) => Err(Violation::new(6, format!("AWS has {many} resources for it"))),
            (Goal::Gone(_), 1) => Err(Violation::new(7, "the object has gone, and its resource has not")),
            (Goal::Ready, _) if !aws_state::has_size(workload.kind(), name, step.size) => {
                Err(Violation::new(12, format!("it is Ready, and AWS has no resource of the size {}", step.size)))
            }
            _ => Ok(()),
        }
    }

    fn restart_at_rest(&self) -> Result<(), Violation> {
        let Some(before) = self.scenario.update(|state| state.arrive(&[REST]).map(|_| state.trace.writes.len())) else {
            return Ok(());
        };
        self.scenario.wait(|state| {
            if let Some(write) = state.trace.writes[before..].iter().find(|write| write.succeeded()) {
                return Some(Err(Violation::new(
                    16,
                    format!("a restart at rest causes {} {}", write.target, write.name),
                )));
            }
            (!state.is_cut_off && state.round_idle_ticks >= QUIET).then_some(Ok(()))
        })
    }
}

/// What keeps the objects from a goal, if anything does.
fn unmet(goal: Goal, objects: &[&Value]) -> Option<String> {
    if let Goal::Gone(_) = goal {
        let left = objects.iter().find(|object| !is_bystander(object) && !is_orphan(object))?;
        return Some(format!("{} {} is still there: {}", left["kind"], left.name(), left["status"]["conditions"]));
    }
    let Some(root) = objects.iter().find(|object| role(object) == ROOT) else { return Some("it has gone".into()) };
    let synced = synced(root);
    let is_met = match goal {
        Goal::Failing(words) => root.fails(synced) && root.message(synced).contains(words),
        Goal::Paused => root.fails(synced) && root.reason(synced) == "ReconcilePaused",
        _ => return why_unsettled(root, objects),
    };
    (!is_met).then(|| format!("it is not {goal:?}, but has {}", root.condition(synced)))
}
