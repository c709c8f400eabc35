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
use crate::faults::lab::Lab;
use crate::faults::lane::{Lane, State};
use crate::faults::weather::Weather;

const TICK: Duration = Duration::from_secs(1);
/// A schedule that has reached its crash point waits at most so many ticks for others to reach theirs.
const TICKS_BEFORE_KILL: usize = 10;

pub(super) fn run(lab: &Lab, plans: &[Plan]) -> Vec<Verdict> {
    let clock = Clock::default();
    let mut seeds: Vec<Seed<'_>> = plans.iter().map(|plan| Seed::new(plan, lab, &clock)).collect();
    let _watches = watch_platforms(lab, &seeds);
    let engines = Engines::start(lab, Mode { with_aws: lab.programs.aws.is_some(), ..Mode::default() });
    let mut round = Round { lab, clock: &clock, engines, lanes: lab.relay.lanes.all() };

    round.together("create", &mut seeds, &[], Seed::create);
    // It would learn of the new kinds only within 30 s, and until then a deletion that should not cascade could not.
    lab.restart_garbage_collector();
    for step in 1..=STEPS {
        if STEPS_THAT_BEGIN_DOWN.contains(&step) {
            round.restart(|| {
                scope(|scope| {
                    join_all(seeds.iter_mut().map(|seed| scope.spawn(|| seed.act_while_down())).collect());
                });
            });
        }
        let shared = plans.iter().filter_map(|plan| plan.shared_fault).filter(|(due, _)| *due == step);
        let shared: Vec<Weather> = shared.map(|(_, fault)| fault).collect();
        round.together(&format!("step {step}"), &mut seeds, &shared, Seed::act);
        // The collector keeps addressing an object under the version in which it first saw it, even once that has gone.
        if plans.iter().any(|plan| matches!(plan.changes[step - 1], Change::RetireVersion(_))) {
            lab.restart_garbage_collector();
        }
    }
    round.together("delete", &mut seeds, &[], Seed::delete);

    let (log, mut of_programs) = round.engines.testify();
    let mut verdicts = Vec::new();
    for seed in &mut seeds {
        for schedule in &mut seed.schedules {
            schedule.conclude();
            // The log is every schedule's, and one report of it is enough.
            schedule.breaches.append(&mut of_programs);
        }
        verdicts.push(Verdict::of(seed));
        report(lab, seed, &log);
    }
    clear_away(lab, &seeds);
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

fn watch_platforms(lab: &Lab, seeds: &[Seed<'_>]) -> JoinSet<()> {
    let relay = &lab.relay;
    block_on(async {
        let mut watches = JoinSet::new();
        for seed in seeds {
            for kind in KINDS {
                watches.spawn(watch::follow(
                    seed.platform.group.clone(),
                    kind,
                    relay.admin.clone(),
                    relay.lanes.clone(),
                ));
            }
        }
        watches
    })
}

struct Round<'a> {
    lab: &'a Lab,
    clock: &'a Clock,
    engines: Engines,
    lanes: Vec<Arc<Lane>>,
}

impl Round<'_> {
    /// Lets every seed do its part, and meanwhile keeps the clock and injects the faults that hit them all.
    fn together<'a>(&mut self, what: &str, seeds: &mut [Seed<'a>], shared_faults: &[Weather], part: fn(&mut Seed<'a>)) {
        let started = Instant::now();
        scope(|scope| {
            let threads: Vec<_> = seeds.iter_mut().map(|seed| scope.spawn(move || part(seed))).collect();
            for fault in shared_faults {
                self.note(&format!("FAULT   {fault:?}"));
                fault.strike(self.lab, &mut self.engines);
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
        self.lab.forget_calls();
        eprintln!("  {what}: {} s", started.elapsed().as_secs());
    }

    fn tick(&self) {
        self.engines.await_answers(&self.lab.http);
        let _ = block_on(self.lab.relay.admin.revision());
        let mut has_anything_changed = false;
        for lane in &self.lanes {
            has_anything_changed |= lane.update(|state| std::mem::take(&mut state.has_moved) && !state.is_over);
        }
        self.clock.tick(has_anything_changed);
    }

    /// One kill serves every schedule that has reached its crash point. The step's other crash points lapse.
    fn crash(&mut self) {
        for lane in &self.lanes {
            lane.update(|state| {
                let step = state.step;
                state.pending.retain(|fault| !fault.harm.kills() || fault.point.step > step);
            });
        }
        self.restart(|| {});
    }

    fn restart(&mut self, while_down: impl FnOnce()) {
        self.note("KILL");
        let lanes = &self.lanes;
        self.engines.restart(self.lab, || {
            // The programs' last calls to AWS may still be in a socket, and any request may be delayed by a fault.
            sleep(POLL);
            crate::until("no request is on its way", || lanes.iter().all(|lane| lane.read(State::is_idle)));
            for lane in lanes {
                lane.update(|state| state.is_cut_off = false);
            }
            while_down();
        });
        self.note("RESTARTED");
    }

    fn any(&self, test: fn(&State) -> bool) -> bool {
        self.lanes.iter().any(|lane| lane.read(test))
    }

    fn note(&self, note: &str) {
        for lane in &self.lanes {
            lane.update(|state| {
                state.trace.note(note.to_owned());
                state.stir();
            });
        }
    }
}

/// Writes the timeline of each schedule that has failed, and that of its platform.
fn report(lab: &Lab, seed: &Seed<'_>, log: &str) {
    let write = |lane: &Lane, heading: String| {
        let timeline = lane.read(|state| state.trace.timeline());
        let log: Vec<&str> = log.lines().filter(|line| line.contains(&lane.name) || line.starts_with("==>")).collect();
        let file = lab.reports.join(format!("{}.txt", lane.schedule.name.replace('/', "_")));
        fs::write(file, format!("{heading}\n{timeline}\n{}\n", log.join("\n"))).unwrap();
    };
    let failed: Vec<&Schedule<'_>> = seed.schedules.iter().filter(|schedule| !schedule.is_running()).collect();
    for schedule in &failed {
        let breaches: String = schedule.breaches.iter().map(|breach| format!("{breach}\n")).collect();
        write(&schedule.lane, format!("{breaches}{:?}\n", schedule.script));
    }
    if !failed.is_empty() {
        write(&seed.platform.lane, format!("{:?}\n", seed.platform.plan.changes));
    }
}

fn clear_away(lab: &Lab, seeds: &[Seed<'_>]) {
    scope(|scope| {
        for seed in seeds {
            scope.spawn(|| {
                seed.platform.remove();
                for object in seed.schedules.iter().flat_map(Schedule::live) {
                    seed.platform.api.wipe(&seed.platform.at_current_version(object));
                }
            });
        }
    });
    lab.relay.lanes.close_all();
    lab.relay.sky.relists.lock().clear();
}
