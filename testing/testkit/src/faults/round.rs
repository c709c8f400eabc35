//! Runs one round: a thread for each scenario's user, and this one for kills, global faults and the clock.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::engines::{Engines, Mode};
use super::harness::Harness;
use super::invariants::Violation;
use super::kinds::path;
use super::neighbours::Neighbours;
use super::scenario::Scenario;
use super::schedule::{GlobalFault, Round};
use super::user::{Recording, User};
use crate::block_on;

const POLL: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);

/// The clean run of each workload, by its name.
pub(super) type Recordings = HashMap<&'static str, Recording>;

/// How one schedule went.
pub(super) struct Outcome {
    pub(super) name: String,
    pub(super) recording: Recording,
    /// The faults that hit it, global faults included.
    pub(super) injected: Vec<String>,
    pub(super) violations: Vec<Violation>,
}

impl Harness {
    /// Runs a round on processes of its own.
    pub(super) fn run(&self, round: &Round, clean: &Recordings) -> Vec<Outcome> {
        self.run_on(&mut Engines::start(self, Mode::of(round)), round, clean)
    }

    pub(super) fn run_on(&self, engines: &mut Engines, round: &Round, clean: &Recordings) -> Vec<Outcome> {
        let mut neighbours = round.neighbours.map(|sort| Neighbours::start(self, sort));
        let scenarios: Vec<_> = round.schedules.iter().map(|schedule| self.relay.scenarios.open(schedule)).collect();
        for scenario in &scenarios {
            super::packages::publish(&self.registry, scenario);
        }
        let (played, global_faults) = scope(|scope| {
            let user = |scenario: &'_ Arc<Scenario>| {
                let (scenario, admin, has_noisy_neighbours) =
                    (scenario.clone(), &self.relay.admin, round.neighbours.is_some());
                scope.spawn(move || {
                    User {
                        scenario: &scenario,
                        admin,
                        clean: clean.get(scenario.schedule.workload.name),
                        has_noisy_neighbours,
                    }
                    .play()
                })
            };
            let users: Vec<_> = scenarios.iter().map(user).collect();
            let coordinator = Coordinator {
                harness: self,
                engines,
                scenarios: &scenarios,
                neighbours: neighbours.as_mut(),
                injected: vec![Vec::new(); scenarios.len()],
            };
            let global_faults = coordinator.run(&round.global_faults, || users.iter().all(|user| user.is_finished()));
            (users.into_iter().map(|user| user.join().unwrap()).collect::<Vec<_>>(), global_faults)
        });
        if let Some(neighbours) = neighbours {
            neighbours.stop(self);
        }
        let (log, mut shared) = engines.collect_logs();
        let mut outcomes = Vec::new();
        for ((scenario, (recording, mut violations)), global_faults) in scenarios.iter().zip(played).zip(global_faults)
        {
            // The log is every scenario's, and one report of it is enough.
            violations.append(&mut shared);
            let mut injected: Vec<String> =
                scenario.read(|state| state.injected.iter().map(|effect| format!("{effect:?}")).collect());
            injected
                .extend(global_faults.iter().map(|fault| format!("{fault:?}").split('(').next().unwrap().to_owned()));
            injected.extend(round.neighbours.map(|sort| format!("{sort:?}Neighbours")));
            let outcome = Outcome { name: scenario.schedule.name.clone(), recording, injected, violations };
            self.report(&outcome, scenario, &log);
            outcomes.push(outcome);
        }
        self.clean_up(&scenarios);
        outcomes
    }

    fn report(&self, outcome: &Outcome, scenario: &Scenario, log: &str) {
        if outcome.violations.is_empty() {
            return;
        }
        let violations: String = outcome.violations.iter().map(|violation| format!("{violation}\n")).collect();
        let is_others =
            |line: &str| self.relay.scenarios.named_in(line).is_some_and(|other| other.name != scenario.name);
        let log: Vec<&str> = log.lines().filter(|line| !is_others(line)).collect();
        let timeline = scenario.read(|state| state.trace.timeline());
        let file = self.reports.join(format!("{}.txt", outcome.name.replace('/', "_")));
        fs::write(file, format!("{violations}\n{timeline}\n{}\n", log.join("\n"))).unwrap();
    }

    fn clean_up(&self, scenarios: &[Arc<Scenario>]) {
        let left = scenarios
            .iter()
            .flat_map(|scenario| scenario.read(|state| state.live().into_iter().cloned().collect::<Vec<_>>()));
        let mut left: Vec<Value> = left.collect();
        // Parents first, or they would make their children again.
        left.sort_by_cached_key(|object| (super::tree::role(object).len(), path(object)));
        for object in &left {
            block_on(self.relay.admin.force_delete(object));
        }
        self.relay.scenarios.close_all();
        self.relay.watch_faults.relists.lock().clear();
        self.forget_calls();
    }
}

struct Coordinator<'a> {
    harness: &'a Harness,
    engines: &'a mut Engines,
    scenarios: &'a [Arc<Scenario>],
    neighbours: Option<&'a mut Neighbours>,
    /// The global faults that each scenario has met.
    injected: Vec<Vec<GlobalFault>>,
}

impl Coordinator<'_> {
    fn run(mut self, mut remaining: &[(usize, GlobalFault)], is_over: impl Fn() -> bool) -> Vec<Vec<GlobalFault>> {
        let mut last_tick = Instant::now();
        while !is_over() {
            let writes: usize = self.scenarios.iter().map(|scenario| scenario.read(|state| state.points.len())).sum();
            if let [(due, fault), later @ ..] = remaining
                && writes >= *due
            {
                self.inject(*fault);
                remaining = later;
                last_tick = Instant::now();
            } else if self.is_kill_due() || self.engines.has_ended() {
                self.kill();
                last_tick = Instant::now();
            } else if last_tick.elapsed() >= TICK {
                self.tick();
                last_tick = Instant::now();
            }
            sleep(POLL);
        }
        self.injected
    }

    fn inject(&mut self, fault: GlobalFault) {
        for (scenario, injected) in self.scenarios.iter().zip(&mut self.injected) {
            if !scenario.read(|state| state.is_over) {
                injected.push(fault);
            }
        }
        self.note(&format!("GLOBAL  {fault:?}"));
        fault.inject(self.harness, self.engines);
        self.note("GLOBAL  fault is over");
    }

    /// One kill serves every scenario that is cut off, as nothing that the engine did since has reached any of them.
    fn is_kill_due(&self) -> bool {
        let any = |test: fn(&super::scenario::State) -> bool| self.scenarios.iter().any(|scenario| scenario.read(test));
        any(|state| state.is_cut_off) && !any(|state| state.is_heading_for_a_kill())
    }

    fn kill(&mut self) {
        self.note("KILL");
        let scenarios = self.scenarios;
        self.engines.restart(self.harness, || {
            // Its last calls to AWS may still be in a socket.
            sleep(2 * POLL);
            for scenario in scenarios {
                scenario.update(|state| state.is_cut_off = false);
            }
        });
        self.note("RESTARTED");
    }

    /// A second has passed in which the engine and the API server were able to answer.
    fn tick(&mut self) {
        if let Some(neighbours) = &mut self.neighbours {
            neighbours.stir(self.harness);
        }
        self.engines.await_answers(&self.harness.http);
        let _ = block_on(self.harness.relay.admin.revision());
        let moved: Vec<bool> =
            self.scenarios.iter().map(|it| it.update(|state| std::mem::take(&mut state.has_activity))).collect();
        let is_round_idle = !moved.contains(&true);
        for (scenario, _) in self.scenarios.iter().zip(moved).filter(|(_, has_activity)| !has_activity) {
            scenario.update(|state| {
                if !state.is_cut_off {
                    state.idle_ticks += 1;
                    state.round_idle_ticks += usize::from(is_round_idle);
                }
            });
        }
    }

    fn note(&self, note: &str) {
        for scenario in self.scenarios {
            scenario.update(|state| {
                state.trace.note(note.to_owned());
                state.note_activity();
            });
        }
    }
}
