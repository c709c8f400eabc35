//! Creates the Operations of a CronOperation.

use std::time::Duration;

use jiff::Timestamp;
use plumb_api::names::label;
use plumb_api::operation::CronOperation;
use plumb_engine::operation::{Run, Schedule, plan_cron};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Event, Report};
use serde_json::json;

use super::trigger::{OwnedOperations, TriggerCondition};

const SCHEDULING: TriggerCondition = TriggerCondition {
    r#type: "Scheduling",
    active: "ScheduleActive",
    paused: "SchedulePaused",
    failed: "ScheduleInvalid",
};
/// Timers stand still while a machine sleeps, and do not follow a clock that is set.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct CronOperations;

impl Reconciler for CronOperations {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let object = ctx.object();
        if let Some(report) = SCHEDULING.paused_or_deleting(&object) {
            return Ok(report);
        }
        let cron = object.view::<CronOperation>()?;
        if let Some(report) = SCHEDULING.invalid_template(&cron.spec.trigger) {
            return Ok(report);
        }
        let schedule: Schedule = match cron.spec.schedule.parse() {
            Ok(schedule) => schedule,
            Err(why) => {
                let why = format!("spec.schedule {:.100?} is invalid: {why}", cron.spec.schedule);
                return Ok(SCHEDULING.failed(Report::stalled(SCHEDULING.failed, &why)));
            }
        };
        let operations = OwnedOperations::read::<CronOperation>(ctx, label::CRON_OPERATION, &cron.status).await?;
        let since = Run::of(&*object.json()?).created;
        let plan = plan_cron(&cron, &schedule, since, &operations.history, Timestamp::now());
        if let Some(missed) = plan.missed {
            let message = format!("Skipped the run of {missed:.0}, because its starting deadline had passed");
            ctx.record(Event::warning("MissedSchedule", message));
        }
        if let Err(error) = operations.start(ctx, &plan.effects).await {
            return Ok(SCHEDULING.failed(Report::failed(&error.to_string())));
        }
        operations.prune_history(ctx, &plan.effects).await?;
        if let Some(next) = plan.next {
            let wait = Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default();
            ctx.run_again_within(wait.min(LONGEST_SLEEP));
        }
        Ok(Report { fields: json!(plan.status).as_object().cloned(), ..Report::ready().with(SCHEDULING.active()) })
    }
}
