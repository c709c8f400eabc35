//! Plays a workload in a lane, and judges the invariants that hold once faults stop.
//!
//! No verdict depends on a clock. Time is counted in the round's pulses, which slow down with the machine.

use serde_json::{Value, json};

use super::admin::Admin;
use super::cloud;
use super::invariants::{self, Breach};
use super::kinds::path;
use super::lane::{Lane, State};
use super::portrait::{Portrait, is_of_wording};
use super::schedule::{Harm, Meddling, Point, REST};
use super::tree::{ROOT, is_bystander, is_orphan, role, shortfall, synced};
use super::workload::{Goal, Step};
use crate::manifests::With;
use crate::{Object, block_on};

/// Calm pulses after which a lane counts as stuck: twice the engine's longest delay before a retry.
const PATIENCE: usize = 60;
/// Pulses without a change that show a lane to have settled. A report may be held for two seconds.
const QUIET: usize = 4;
/// More versions than any schedule has cause for.
const ENDLESS: usize = 600;

/// What a run without faults came to.
#[derive(Clone, Default)]
pub(super) struct Recording {
    pub(super) points: Vec<Point>,
    /// At the end of each step.
    portraits: Vec<Portrait>,
    lives: Portrait,
}

pub(super) struct User<'a> {
    pub(super) lane: &'a Lane,
    pub(super) admin: &'a Admin,
    /// Absent in the clean run itself.
    pub(super) clean: Option<&'a Recording>,
    pub(super) has_hogs: bool,
}

impl User<'_> {
    /// Returns what this run came to, and the invariants that it broke.
    pub(super) fn play(&self) -> (Recording, Vec<Breach>) {
        let (workload, mut portraits) = (self.lane.schedule.workload, Vec::new());
        let played = workload.steps.iter().enumerate().try_for_each(|(index, step)| {
            self.act(index, step);
            self.settle(index, step).map(|portrait| portraits.push(portrait))
        });
        self.lane.update(|state| {
            (state.is_over, state.is_cut_off) = (true, false);
            state.pending.clear();
            let mut breaches = invariants::check(&state.trace, workload);
            let lives = Portrait::of_lives(&state.trace);
            let comparable = self.clean.filter(|_| !state.is_robbed);
            let differences = comparable.map(|clean| lives.differences(&clean.lives)).filter(|it| !it.is_empty());
            breaches.extend(played.err().or(differences.map(|it| Breach::new(14, it.join("; ")))));
            (Recording { points: state.points.clone(), portraits, lives }, breaches)
        })
    }

    fn act(&self, index: usize, step: &Step) {
        let (workload, admin) = (self.lane.schedule.workload, self.admin);
        let (root, patch) =
            (workload.root(&self.lane.name), workload.resized(&self.lane.name, step.size).with(step.patch.clone()));
        self.lane.update(|state| state.trace.note(format!("STEP {index}  {:?} {patch}", step.goal)));
        let answer = block_on(async {
            match step.goal {
                Goal::Gone(policy) => admin.delete(&path(&root), policy).await,
                _ if index > 0 => admin.merge(&root, "", &patch).await,
                _ => {
                    if let Some(given) = workload.given(&self.lane.name) {
                        let _ = admin.create(&given).await;
                    }
                    admin.create(&root.with(patch).with(self.polling())).await
                }
            }
        });
        // A refusal may be of a second try, across a restart of the server. If not, the goal is missed.
        self.lane.update(|state| match answer {
            Ok(stored) => state.expect(&stored),
            Err(refusal) => state.trace.note(format!("REFUSED {refusal}")),
        });
    }

    /// Nothing tells of drift in the cloud, so a lane whose faults can cause it is polled.
    fn polling(&self) -> Value {
        let drifts = |harm| matches!(harm, Harm::CommitLate | Harm::Delay | Harm::Meddle(Meddling::DeleteInCloud));
        let schedule = &self.lane.schedule;
        if schedule.workload.needs_aws() && schedule.faults.iter().any(|fault| drifts(fault.harm)) {
            return json!({"metadata": {"annotations": {"crossplane.io/poll-interval": "10s"}}});
        }
        json!({})
    }

    /// Waits until a step has reached its goal and the clean run's state, and goes on to the next.
    fn settle(&self, index: usize, step: &Step) -> Result<Portrait, Breach> {
        let steps = self.lane.schedule.workload.steps.len();
        let restarts = self.lane.read(|state| state.pending.iter().any(|fault| fault.point.target == REST));
        let has_rested = |state: &State| match self.clean {
            Some(_) if !restarts => index + 2 != steps || state.idle >= QUIET / 2,
            _ => state.calm >= QUIET,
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
    ) -> Result<Portrait, Breach> {
        let mark = |state: &State| (state.struck.len(), state.trace.versions.len(), state.trace.writes.len());
        loop {
            let (portrait, seen, calm) = self.lane.wait(|state| {
                if state.trace.versions.len() > ENDLESS {
                    return Some(Err(Breach::new(16, "its objects never stop changing")));
                }
                let is_stuck = state.calm >= PATIENCE;
                if !(is_stuck || state.is_current() && has_rested(state)) {
                    return None;
                }
                let arrival = self.examine(index, step, state).map(|portrait| (portrait, mark(state), state.calm));
                (arrival.is_ok() || is_stuck).then_some(arrival)
            })?;
            match self.examine_cloud(step) {
                Err(breach) if calm >= PATIENCE || breach.invariant == 6 => return Err(breach),
                Err(_) => self.lane.wait(|state| (mark(state) != seen || state.calm > calm).then_some(())),
                Ok(()) => {
                    let is_unchanged =
                        |state: &mut State| (calm >= PATIENCE || state.is_current()) && mark(state) == seen;
                    if self.lane.update(|state| is_unchanged(state).then(|| then(state))).is_some() {
                        return Ok(portrait);
                    }
                }
            }
        }
    }

    /// The lane's portrait, or the breach that it would be if things stayed as they are.
    fn examine(&self, index: usize, step: &Step, state: &State) -> Result<Portrait, Breach> {
        let objects = state.live();
        if let Some(why) = unmet(step.goal, &objects) {
            return Err(Breach::new(self.blame(index, &objects), format!("step {index} never ends: {why}")));
        }
        let portrait = Portrait::of(&objects, step.goal);
        let differences = self.clean.map(|clean| portrait.differences(&clean.portraits[index])).unwrap_or_default();
        if differences.is_empty() {
            return Ok(portrait);
        }
        let invariant = if differences.iter().all(|it| is_of_wording(it)) { 5 } else { 14 };
        Err(Breach::new(invariant, format!("after step {index}: {}", differences.join("; "))))
    }

    /// Which invariant is broken if a goal is never reached.
    fn blame(&self, index: usize, objects: &[&Value]) -> u8 {
        let steps = &self.lane.schedule.workload.steps;
        let root = objects.iter().find(|object| role(object) == ROOT);
        let has_error = |object: &&Value| object.reason(synced(object)) == "ReconcileError";
        match (steps[index].goal, index.checked_sub(1).map(|last| steps[last].goal)) {
            (Goal::Gone(_), _) if root.is_none() => 7,
            _ if self.has_hogs && root.is_some_and(|root| root.conditions().is_empty()) => 17,
            (Goal::Failing(_), _) => 13,
            (_, Some(Goal::Failing(_))) => 15,
            _ if objects.iter().any(has_error) => 13,
            _ => 12,
        }
    }

    fn examine_cloud(&self, step: &Step) -> Result<(), Breach> {
        let (workload, name) = (self.lane.schedule.workload, &self.lane.name);
        if !workload.needs_aws() {
            return Ok(());
        }
        match (step.goal, cloud::count(workload.kind(), name)) {
            (_, many @ 2..) => Err(Breach::new(6, format!("AWS has {many} resources for it"))),
            (Goal::Gone(_), 1) => Err(Breach::new(7, "the object has gone, and its resource has not")),
            (Goal::Ready, _) if !cloud::has_size(workload.kind(), name, step.size) => {
                Err(Breach::new(12, format!("it is Ready, and AWS has no resource of the size {}", step.size)))
            }
            _ => Ok(()),
        }
    }

    fn restart_at_rest(&self) -> Result<(), Breach> {
        let Some(before) = self.lane.update(|state| state.arrive(&[REST]).map(|_| state.trace.writes.len())) else {
            return Ok(());
        };
        self.lane.wait(|state| {
            if let Some(write) = state.trace.writes[before..].iter().find(|write| write.succeeded()) {
                return Some(Err(Breach::new(16, format!("a restart at rest causes {} {}", write.target, write.name))));
            }
            (!state.is_cut_off && state.calm >= QUIET).then_some(Ok(()))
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
        _ => return shortfall(root, objects),
    };
    (!is_met).then(|| format!("it is not {goal:?}, but has {}", root.condition(synced)))
}
