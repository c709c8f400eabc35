//! One schedule while it runs: which faults are still to come, and what is known to be true.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::kinds::{Kind, revision};
use super::schedule::{Fault, FaultEffect, Point, Schedule, WRITE};
use super::trace::{Arrival, Trace, Version};
use crate::Object;
use crate::object::{items, text};

/// A scenario's name is this prefix and [`DIGITS`] digits, and begins the names of its objects.
const PREFIX: &str = "scenario";
const DIGITS: usize = 6;

pub(super) struct Scenario {
    pub(super) name: String,
    pub(super) schedule: Schedule,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) step: usize,
    pub(super) pending: Vec<Fault>,
    pub(super) injected: Vec<FaultEffect>,
    /// The writes that the engine has attempted.
    pub(super) points: Vec<Point>,
    pub(super) trace: Trace,
    /// To this scenario the engine is dead: none of its requests gets through until it really has been killed.
    pub(super) is_cut_off: bool,
    pub(super) is_over: bool,
    /// Whether something besides the user has deleted what the engine made.
    pub(super) has_external_deletion: bool,
    /// How many more reads AWS answers with "not found".
    pub(super) concealed_reads: usize,
    /// Ticks since the scenario's last activity.
    pub(super) idle_ticks: usize,
    /// Ticks since the scenario's last activity in which no other scenario had any either.
    pub(super) round_idle_ticks: usize,
    pub(super) has_activity: bool,
    counts: HashMap<String, usize>,
    in_flight: usize,
    live: BTreeMap<String, Arc<Value>>,
    /// The newest revision that the watch has shown of each UID.
    seen: HashMap<String, u64>,
    /// Writes that the watch has yet to show.
    awaited: Vec<(&'static Kind, String, u64)>,
}

/// Keeps a step from ending while something is on its way.
pub(super) struct InFlight(pub(super) Arc<Scenario>);

impl Scenario {
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// Asks after each change, and at each tick, until there is an answer.
    pub(super) fn wait<T>(&self, mut probe: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut state = self.state.lock();
        loop {
            if let Some(answer) = probe(&mut state) {
                return answer;
            }
            self.changed.wait(&mut state);
        }
    }

    /// Lets a request in, unless the scenario is cut off, and says what is to happen to it.
    pub(super) fn admit(
        self: &Arc<Self>,
        targets: &[&str],
        process: Option<usize>,
    ) -> Option<(InFlight, Arrival, Option<FaultEffect>)> {
        let mut state = self.state.lock();
        if state.is_cut_off {
            return None;
        }
        state.in_flight += 1;
        let moment = Arrival { time: Instant::now(), step: state.step, process };
        Some((InFlight(self.clone()), moment, state.arrive(targets)))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.update(|state| state.in_flight -= 1);
    }
}

impl State {
    /// Counts a request under each of its targets, the most exact first.
    pub(super) fn arrive(&mut self, targets: &[&str]) -> Option<FaultEffect> {
        let points: Vec<Point> = targets.iter().map(|target| self.count(target)).collect();
        if targets.contains(&WRITE) {
            self.points.push(points[0].clone());
        }
        let index = self.pending.iter().position(|fault| points.contains(&fault.point))?;
        let fault = &mut self.pending[index];
        let effect = fault.effect;
        fault.times -= 1;
        fault.point.nth += 1;
        if fault.times == 0 {
            self.pending.remove(index);
        }
        // Whatever was due at the same request takes the next.
        for fault in self.pending.iter_mut().filter(|fault| points.contains(&fault.point)) {
            fault.point.nth += 1;
        }
        self.is_cut_off |= effect.kills();
        self.injected.push(effect);
        self.trace.note(format!("FAULT   {effect:?} at {:?}", points[0]));
        self.note_activity();
        Some(effect)
    }

    fn count(&mut self, target: &str) -> Point {
        let count = self.counts.entry(target.to_owned()).or_default();
        *count += 1;
        Point { step: self.step, target: target.to_owned(), nth: *count - 1 }
    }

    pub(super) fn next_step(&mut self) {
        self.step += 1;
        self.counts.clear();
        self.pending.retain(|fault| fault.point.step >= self.step);
        self.note_activity();
    }

    pub(super) fn note_activity(&mut self) {
        self.idle_ticks = 0;
        self.round_idle_ticks = 0;
        self.has_activity = true;
    }

    /// Whether AWS is to answer this read with "not found".
    pub(super) fn take_concealed_read(&mut self) -> bool {
        let is_concealed = self.concealed_reads > 0;
        self.concealed_reads = self.concealed_reads.saturating_sub(1);
        is_concealed
    }

    /// Whether the engine must live on for this scenario to reach a kill.
    pub(super) fn is_heading_for_a_kill(&self) -> bool {
        !self.is_over && !self.is_cut_off && self.pending.iter().any(|fault| fault.effect.kills())
    }

    /// Notes the server's answer to anybody's write.
    pub(super) fn expect(&mut self, stored: &Value) {
        if let Some(kind) = Kind::find(stored) {
            self.awaited.push((kind, stored.uid().to_owned(), revision(stored)));
        }
    }

    /// Whether no request is on its way.
    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    /// Whether nothing is on its way, and the watch has shown every write.
    pub(super) fn is_current(&mut self) -> bool {
        self.awaited.retain(|(_, uid, revision)| self.seen.get(uid) < Some(revision));
        self.in_flight == 0 && self.awaited.is_empty()
    }

    pub(super) fn saw(&mut self, version: Version) {
        let uid = version.object.uid().to_owned();
        if version.is_last {
            self.live.remove(&uid);
        } else {
            self.live.insert(uid.clone(), version.object.clone());
        }
        self.seen.insert(uid, if version.is_last { u64::MAX } else { version.revision });
        self.trace.insert(version);
        self.note_activity();
    }

    /// Stops waiting for the writes that a list covers, which the watch will not show any more.
    pub(super) fn saw_list(&mut self, of: &Kind, listed: u64) {
        self.awaited.retain(|(kind, _, revision)| kind.name != of.name || *revision > listed);
    }

    pub(super) fn live(&self) -> Vec<&Value> {
        self.live.values().map(|object| &**object).collect()
    }
}

/// The scenarios that are running.
#[derive(Default)]
pub(super) struct Scenarios {
    by_name: Mutex<HashMap<String, Arc<Scenario>>>,
    /// The scenarios of objects that the engine names after a UID.
    aliases: Mutex<HashMap<String, String>>,
    opened: AtomicUsize,
}

impl Scenarios {
    pub(super) fn open(&self, schedule: &Schedule) -> Arc<Scenario> {
        let name = format!("{PREFIX}{:0DIGITS$}", self.opened.fetch_add(1, Ordering::Relaxed));
        let state = Mutex::new(State { pending: schedule.faults.clone(), ..State::default() });
        let scenario =
            Arc::new(Scenario { name: name.clone(), schedule: schedule.clone(), state, changed: Condvar::new() });
        self.by_name.lock().insert(name, scenario.clone());
        scenario
    }

    pub(super) fn close_all(&self) {
        self.by_name.lock().clear();
        self.aliases.lock().clear();
    }

    pub(super) fn all(&self) -> Vec<Arc<Scenario>> {
        self.by_name.lock().values().cloned().collect()
    }

    /// Puts a version into the trace of the scenario that its object belongs to, if there is one.
    pub(super) fn record(&self, version: Version) {
        if let Some(scenario) = self.of(version.object.name(), &version.object) {
            scenario.update(|state| state.saw(version));
        }
    }

    /// The first scenario that a text names.
    pub(super) fn named_in(&self, text: &str) -> Option<Arc<Scenario>> {
        let by_name = self.by_name.lock();
        text.match_indices(PREFIX)
            .find_map(|(start, _)| by_name.get(text.get(start..start + PREFIX.len() + DIGITS)?))
            .cloned()
    }

    /// The scenario of the object with this name, of which `object` may tell more.
    pub(super) fn of(&self, name: &str, object: &Value) -> Option<Arc<Scenario>> {
        self.named_in(name).or_else(|| {
            let mut aliases = self.aliases.lock();
            let owners = items(&object["metadata"]["ownerReferences"]);
            if let Some(owner) = owners.iter().find_map(|owner| self.named_in(text(&owner["name"]))) {
                aliases.insert(name.to_owned(), owner.name.clone());
            }
            self.named_in(aliases.get(name)?)
        })
    }
}

/// A text without what differs from scenario to scenario: the names of objects.
pub(super) fn anonymous(text: &str) -> String {
    let mut pieces = text.split(PREFIX);
    let mut anonymous = pieces.next().unwrap_or_default().to_owned();
    for rest in pieces {
        if rest.starts_with(|c: char| c.is_ascii_digit()) {
            anonymous.push_str("NAME");
            anonymous.push_str(rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-'));
        } else {
            anonymous.push_str(PREFIX);
            anonymous.push_str(rest);
        }
    }
    anonymous
}
