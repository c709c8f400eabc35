//! Takes one platform and its schedules through the steps.

use std::thread::sleep;
use std::time::Instant;

use super::clock::{Clock, POLL, TIMEOUT, TIMEOUT_WITH_COLLECTOR};
use super::plan::{Action, Operation, Plan, STEPS};
use super::platform::Platform;
use super::schedule::{Saved, Schedule};
use crate::faults::harness::Harness;
use crate::faults::invariants::Violation;
use crate::faults::schedule as faults;

pub(super) struct Seed<'a> {
    pub(super) platform: Platform<'a>,
    pub(super) schedules: Vec<Schedule<'a>>,
    /// The labels of the platform's changes so far.
    pub(super) changes: Vec<String>,
    step: usize,
    /// What is yet to be restored, with the index of its schedule.
    backups: Vec<(usize, Saved)>,
}

impl<'a> Seed<'a> {
    pub(super) fn new(plan: &'a Plan, harness: &'a Harness, clock: &'a Clock) -> Self {
        let open = |name: &str, workload, planned: &[faults::Fault]| {
            harness.relay.scenarios.open(&faults::Schedule { name: name.into(), workload, faults: planned.to_vec() })
        };
        let any_workload = plan.scripts[0].root_kind.workload();
        let scenario = open(&format!("day-two/{}", plan.seed), any_workload, &plan.platform_faults);
        let platform = Platform::new(plan, scenario, harness, clock);
        let mut schedules = Vec::new();
        for script in &plan.scripts {
            let scenario = open(&script.name, script.root_kind.workload(), &script.faults);
            schedules.push(Schedule::new(script, scenario, platform.api));
        }
        Self { platform, schedules, changes: Vec::new(), step: 0, backups: Vec::new() }
    }

    pub(super) fn create(&mut self) {
        if let Err(violation) = self.platform.install() {
            self.fail_all(&violation);
        }
        self.each(Schedule::resize);
        self.finish_step();
    }

    /// The part of a step in which the programs are down.
    pub(super) fn act_while_down(&mut self) {
        self.operate(|action| action.while_down || action.operation == Operation::Restore);
        let step = self.step;
        let is_due = |(index, _): &(usize, Saved)| {
            self.schedules[*index].script.actions[step - 1].is_some_and(|action| action.while_down)
        };
        let (due, later) = std::mem::take(&mut self.backups).into_iter().partition(is_due);
        self.backups = later;
        self.restore(due, false);
    }

    /// The rest of the step. The platform changes while the programs are still busy with the operations.
    pub(super) fn act(&mut self) {
        self.operate(|action| !action.while_down && action.operation != Operation::Restore);
        let backups = std::mem::take(&mut self.backups);
        self.restore(backups, true);
        if self.schedules.iter().any(Schedule::is_running) {
            let change = self.platform.plan.changes[self.step - 1];
            self.note(&format!("CHANGE  {change:?}"));
            self.changes.push(change.label());
            if let Err(violation) = self.change(change) {
                self.fail_all(&Violation { what: format!("{change:?}: {}", violation.what), ..violation });
            }
        }
        let step = self.step;
        self.each(|schedule, platform| {
            let is_due = step == STEPS || schedule.script.actions[step - 1].is_some() || schedule.is_deleted();
            if is_due { schedule.resize(platform) } else { Ok(()) }
        });
        self.finish_step();
    }

    pub(super) fn delete(&mut self) {
        self.each(Schedule::delete);
        self.finish_step();
    }

    fn operate(&mut self, is_due: impl Fn(Action) -> bool) {
        for (index, schedule) in self.schedules.iter_mut().enumerate() {
            let Some(action) = schedule.script.actions[self.step - 1].filter(|action| is_due(*action)) else {
                continue;
            };
            if let Some(backup) = schedule.attempt(|it| it.operate(action.operation, &self.platform)) {
                let when = if action.while_down { "/while-down" } else { "" };
                schedule.done.push(format!("{}{when}", action.operation.label()));
                self.backups.extend(backup.into_iter().map(|saved| (index, saved)));
            }
        }
    }

    /// The pauses let running programs see each object before the next arrives.
    fn restore(&mut self, mut backups: Vec<(usize, Saved)>, with_pauses: bool) {
        backups.sort_by_key(|(_, saved)| saved.delay);
        let started = Instant::now();
        for (index, saved) in backups {
            if with_pauses {
                sleep(saved.delay.saturating_sub(started.elapsed()));
            }
            self.schedules[index].attempt(|schedule| schedule.restore(&saved));
        }
    }

    /// Does something in each schedule that is still running.
    pub(super) fn each(&mut self, work: impl Fn(&mut Schedule<'a>, &Platform<'_>) -> Result<(), Violation>) {
        for schedule in &mut self.schedules {
            schedule.attempt(|schedule| work(schedule, &self.platform));
        }
    }

    /// Waits until each schedule has settled or failed.
    pub(super) fn settle(&mut self) {
        let (invariant, timeout) = if self.step > STEPS { (7, TIMEOUT_WITH_COLLECTOR) } else { (12, TIMEOUT) };
        self.wait_for_each(invariant, timeout, Schedule::blocker);
    }

    /// Waits until each schedule has no blocker. One that keeps it for too long fails, and the others go on.
    pub(super) fn wait_for_each(
        &mut self,
        invariant: u8,
        timeout: usize,
        blocker: impl Fn(&mut Schedule<'a>, &Platform<'_>) -> Result<Option<String>, Violation>,
    ) {
        let (clock, step) = (self.platform.clock, self.step);
        let started = clock.now();
        let mut waiting: Vec<&mut Schedule<'a>> = self.schedules.iter_mut().collect();
        while !waiting.is_empty() {
            sleep(POLL);
            let is_too_late = clock.has_timed_out(started, timeout);
            waiting.retain_mut(|schedule| {
                let found = schedule.attempt(|schedule| match blocker(schedule, &self.platform)? {
                    Some(why) if is_too_late => {
                        Err(Violation::new(invariant, format!("step {step} never ends: {why}")))
                    }
                    found => Ok(found),
                });
                found.flatten().is_some()
            });
        }
    }

    fn finish_step(&mut self) {
        self.settle();
        self.note(&format!("STEP {} is over", self.step));
        self.step += 1;
        for scenario in self.schedules.iter().map(|schedule| &schedule.scenario).chain([&self.platform.scenario]) {
            scenario.update(|state| state.next_step());
        }
    }

    pub(super) fn note(&self, note: &str) {
        self.platform.scenario.update(|state| state.trace.note(note.to_owned()));
        for schedule in &self.schedules {
            schedule.note(note.to_owned());
        }
    }

    fn fail_all(&mut self, violation: &Violation) {
        self.each(|_, _| Err(violation.clone()));
        self.platform.scenario.update(|state| state.is_over = true);
    }
}
