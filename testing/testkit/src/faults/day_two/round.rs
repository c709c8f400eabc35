//! Runs several seeds side by side, each on a thread of its own. They take each step together, and so share its
//! restarts and its waits.

use std::fs;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{ScopedJoinHandle, scope, sleep};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::clock::{Clock, POLL};
use super::plan::{Change, Plan, STEPS, STEPS_THAT_BEGIN_DOWN};
use super::platform::KINDS;
use super::schedule::Schedule;
use super::seed::Seed;
use super::summary::Verdict;
use super::watch;
use crate::block_on;
use crate::faults::engines::{Engines, Mode};
use crate::faults::harness::Harness;
use crate::faults::scenario::{Scenario, State};
use crate::faults::schedule::GlobalFault;

const TICK: Duration = Duration::from_secs(1);
/// A schedule that has reached its crash point waits at most so many ticks for others to reach theirs.
const TICKS_BEFORE_KILL: usize = 10;

pub(super) fn run(harness: &Harness, plans: &[Plan]) -> Vec<Verdict> {
    let clock = Clock::default();
    let mut seeds: Vec<Seed<'_>> = plans.iter().map(|plan| Seed::new(plan, harness, &clock)).collect();
    let _watches = watch_platforms(harness, &seeds);
    let engines = Engines::start(harness, Mode { with_aws: harness.programs.aws.is_some(), ..Mode::default() });
    let mut round = Round { harness, clock: &clock, engines, scenarios: harness.relay.scenarios.all() };

    round.together("create", &mut seeds, &[], Seed::create);
    // It would learn of the new kinds only within 30 s, and until then a deletion that should not cascade could not.
    harness.restart_garbage_collector();
    for step in 1..=STEPS {
        if STEPS_THAT_BEGIN_DOWN.contains(&step) {
            round.restart(|| {
                scope(|scope| {
                    join_all(seeds.iter_mut().map(|seed| scope.spawn(|| seed.act_while_down())).collect());
                });
            });
        }
        let shared = plans.iter().filter_map(|plan| plan.shared_fault).filter(|(due, _)| *due == step);
        let shared: Vec<GlobalFault> = shared.map(|(_, fault)| fault).collect();
        round.together(&format!("step {step}"), &mut seeds, &shared, Seed::act);
        // The collector keeps addressing an object under the version in which it first saw it, even once that has gone.
        if plans.iter().any(|plan| matches!(plan.changes[step - 1], Change::RetireVersion(_))) {
            harness.restart_garbage_collector();
        }
    }
    round.together("delete", &mut seeds, &[], Seed::delete);

    let (log, mut of_programs) = round.engines.collect_logs();
    let mut verdicts = Vec::new();
    for seed in &mut seeds {
        for schedule in &mut seed.schedules {
            schedule.conclude();
            // The log is every schedule's, and one report of it is enough.
            schedule.violations.append(&mut of_programs);
        }
        verdicts.push(Verdict::of(seed));
        report(harness, seed, &log);
    }
    clean_up(harness, &seeds);
    verdicts
}

/// Passes on a thread's panic with its message, which the end of a scope would replace by a general one.
fn join_all(threads: Vec<ScopedJoinHandle<'_, ()>>) {
    for thread in threads {
        if let Err(panic) = thread.join() {
            resume_unwind(panic);
        }
    }
}

fn watch_platforms(harness: &Harness, seeds: &[Seed<'_>]) -> JoinSet<()> {
    let relay = &harness.relay;
    block_on(async {
        let mut watches = JoinSet::new();
        for seed in seeds {
            for kind in KINDS {
                watches.spawn(watch::follow(
                    seed.platform.group.clone(),
                    kind,
                    relay.admin.clone(),
                    relay.scenarios.clone(),
                ));
            }
        }
        watches
    })
}

struct Round<'a> {
    harness: &'a Harness,
    clock: &'a Clock,
    engines: Engines,
    scenarios: Vec<Arc<Scenario>>,
}

impl Round<'_> {
    /// Lets every seed do its part, and meanwhile keeps the clock and injects the faults that hit them all.
    fn together<'a>(
        &mut self,
        what: &str,
        seeds: &mut [Seed<'a>],
        shared_faults: &[GlobalFault],
        part: fn(&mut Seed<'a>),
    ) {
        let started = Instant::now();
        scope(|scope| {
            let threads: Vec<_> = seeds.iter_mut().map(|seed| scope.spawn(move || part(seed))).collect();
            for fault in shared_faults {
                self.note(&format!("FAULT   {fault:?}"));
                fault.inject(self.harness, &mut self.engines);
            }
            let mut last_tick = Instant::now();
            let mut ticks_cut_off = 0;
            while !threads.iter().all(|thread| thread.is_finished()) {
                sleep(POLL);
                if last_tick.elapsed() < TICK {
                    continue;
                }
                self.tick();
                ticks_cut_off = if self.any(|state| state.is_cut_off) { ticks_cut_off + 1 } else { 0 };
                if ticks_cut_off >= TICKS_BEFORE_KILL || self.engines.has_ended() {
                    self.crash();
                    ticks_cut_off = 0;
                }
                last_tick = Instant::now();
            }
            join_all(threads);
        });
        self.harness.forget_calls();
        eprintln!("  {what}: {} s", started.elapsed().as_secs());
    }

    fn tick(&self) {
        self.engines.await_answers(&self.harness.http);
        let _ = block_on(self.harness.relay.admin.revision());
        let mut has_anything_changed = false;
        for scenario in &self.scenarios {
            has_anything_changed |= scenario.update(|state| std::mem::take(&mut state.has_activity) && !state.is_over);
        }
        self.clock.tick(has_anything_changed);
    }

    /// One kill serves every schedule that has reached its crash point. The step's other crash points lapse.
    fn crash(&mut self) {
        for scenario in &self.scenarios {
            scenario.update(|state| {
                let step = state.step;
                state.pending.retain(|fault| !fault.effect.kills() || fault.point.step > step);
            });
        }
        self.restart(|| {});
    }

    fn restart(&mut self, while_down: impl FnOnce()) {
        self.note("KILL");
        let scenarios = &self.scenarios;
        self.engines.restart(self.harness, || {
            // The programs' last calls to AWS may still be in a socket, and any request may be delayed by a fault.
            sleep(POLL);
            crate::until("no request is on its way", || scenarios.iter().all(|scenario| scenario.read(State::is_idle)));
            for scenario in scenarios {
                scenario.update(|state| state.is_cut_off = false);
            }
            while_down();
        });
        self.note("RESTARTED");
    }

    fn any(&self, test: fn(&State) -> bool) -> bool {
        self.scenarios.iter().any(|scenario| scenario.read(test))
    }

    fn note(&self, note: &str) {
        for scenario in &self.scenarios {
            scenario.update(|state| {
                state.trace.note(note.to_owned());
                state.note_activity();
            });
        }
    }
}

/// Writes the timeline of each schedule that has failed, and that of its platform.
fn report(harness: &Harness, seed: &Seed<'_>, log: &str) {
    let write = |scenario: &Scenario, heading: String| {
        let timeline = scenario.read(|state| state.trace.timeline());
        let log: Vec<&str> =
            log.lines().filter(|line| line.contains(&scenario.name) || line.starts_with("==>")).collect();
        let file = harness.reports.join(format!("{}.txt", scenario.schedule.name.replace('/', "_")));
        fs::write(file, format!("{heading}\n{timeline}\n{}\n", log.join("\n"))).unwrap();
    };
    let failed: Vec<&Schedule<'_>> = seed.schedules.iter().filter(|schedule| !schedule.is_running()).collect();
    for schedule in &failed {
        let violations: String = schedule.violations.iter().map(|violation| format!("{violation}\n")).collect();
        write(&schedule.scenario, format!("{violations}{:?}\n", schedule.script));
    }
    if !failed.is_empty() {
        write(&seed.platform.scenario, format!("{:?}\n", seed.platform.plan.changes));
    }
}

fn clean_up(harness: &Harness, seeds: &[Seed<'_>]) {
    scope(|scope| {
        for seed in seeds {
            scope.spawn(|| {
                seed.platform.remove();
                for object in seed.schedules.iter().flat_map(Schedule::live) {
                    seed.platform.api.force_delete(&seed.platform.at_current_version(object));
                }
            });
        }
    });
    harness.relay.scenarios.close_all();
    harness.relay.watch_faults.relists.lock().clear();
}
