//! What is due of a CronOperation.
//!
//! An Operation is named after the time that it was due, so one time can never get two.

use jiff::{SignedDuration, Timestamp};
use plumb_api::names::label;
use plumb_api::operation::{ConcurrencyPolicy, CronOperation, TriggerStatus};
use serde_json::Value;

use super::history::{instantiate, manifest, time};
use super::naming::operation_name;
use super::{Effects, History, Run, Schedule};

/// How far ahead of ours an earlier leader's clock may have been.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// What a CronOperation needs now.
#[derive(Clone, Debug, PartialEq)]
pub struct CronPlan {
    /// What to do.
    pub effects: Effects,
    /// The status once that is done.
    pub status: TriggerStatus,
    /// The time of a run that is skipped, because its starting deadline has passed.
    pub missed: Option<Timestamp>,
    /// When the next run is due.
    pub next: Option<Timestamp>,
}

/// Plans for a CronOperation that was `created` then. Of several runs that are overdue, only the last is made up for.
pub fn plan_cron(
    cron: &CronOperation,
    schedule: &Schedule,
    created: Timestamp,
    history: &History,
    now: Timestamp,
) -> CronPlan {
    // Believed, a stray name or a clock that once jumped ahead would stop every run until that time.
    let has_come = |time: &Timestamp| time.duration_since(now) <= MAX_CLOCK_SKEW;
    // A run from before a restore is not the last: those between the backup and the restore would be made up for.
    let due_at = |run: &Run| named_time(run).filter(|due| has_come(due) && *due > created);
    let trigger = &cron.spec.trigger;
    let recorded = time(cron.status.last_schedule_time.as_deref()).filter(has_come);
    let mut last = history.0.iter().filter_map(due_at).max().max(recorded);
    let due = schedule.last_between(last.unwrap_or(created), now);
    let next = schedule.after(due.or(last).unwrap_or(created));
    let deadline = cron.spec.starting_deadline_seconds;
    let missed = due.filter(|due| deadline.is_some_and(|deadline| now.duration_since(*due).as_secs() > deadline));

    let mut effects = Effects::default();
    let must_wait = trigger.concurrency_policy == ConcurrencyPolicy::Forbid && history.running().next().is_some();
    if let Some(due) = due
        && missed.is_none()
        && !must_wait
    {
        if trigger.concurrency_policy == ConcurrencyPolicy::Replace {
            effects.replace = history.running().map(|run| run.name.clone()).collect();
        }
        effects.create.push(scheduled_operation(cron, due));
        last = Some(due);
    }
    history.expire(trigger, |run| due_at(run) <= recorded, &mut effects);
    let before = TriggerStatus { last_schedule_time: None, ..cron.status.clone() };
    CronPlan { status: history.status(&before, last, &effects), effects, missed, next }
}

/// The Operation that a CronOperation creates for a time.
pub fn scheduled_operation(cron: &CronOperation, due: Timestamp) -> Value {
    let name = operation_name(&cron.metadata.name, &due.as_second().to_string());
    manifest(&instantiate::<CronOperation>(&cron.metadata, &cron.spec.trigger, label::CRON_OPERATION, name))
}

/// The time that a run was due, from its name. Its creation time is by the API server's clock, which may be behind
/// ours.
fn named_time(run: &Run) -> Option<Timestamp> {
    Timestamp::from_second(run.name.rsplit_once('-')?.1.parse().ok()?).ok()
}
