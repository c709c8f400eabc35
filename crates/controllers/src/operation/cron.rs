//! Creates the Operations of a CronOperation.

use std::time::Duration;

use jiff::Timestamp;
use plumb_api::names::label;
use plumb_api::operation::CronOperation;
use plumb_engine::operation::{Run, Schedule, plan_cron};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Event, Report};
use serde_json::json;

use super::trigger::{Created, Vitality};

const SCHEDULING: Vitality =
    Vitality { r#type: "Scheduling", active: "ScheduleActive", paused: "SchedulePaused", broken: "ScheduleInvalid" };
/// Timers stand still while a machine sleeps, and do not follow a clock that is set.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct CronOperations;

impl Reconciler for CronOperations {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let subject = ctx.object();
        if let Some(report) = SCHEDULING.at_rest(&subject) {
            return Ok(report);
        }
        let cron = subject.view::<CronOperation>()?;
        if let Some(report) = SCHEDULING.bad_template(&cron.spec.trigger) {
            return Ok(report);
        }
        let schedule: Schedule = match cron.spec.schedule.parse() {
            Ok(schedule) => schedule,
            Err(why) => {
                let why = format!("spec.schedule {:.100?} is invalid: {why}", cron.spec.schedule);
                return Ok(SCHEDULING.broken(Report::stalled(SCHEDULING.broken, &why)));
            }
        };
        let created = Created::read::<CronOperation>(ctx, label::CRON_OPERATION, &cron.status).await?;
        let since = Run::of(&*subject.json()?).created;
        let plan = plan_cron(&cron, &schedule, since, &created.history, Timestamp::now());
        if let Some(missed) = plan.missed {
            let message = format!("Skipped the run of {missed:.0}, because its starting deadline had passed");
            ctx.record(Event::warning("MissedSchedule", message));
        }
        if let Err(error) = created.start(ctx, &plan.effects).await {
            return Ok(SCHEDULING.broken(Report::failed(&error.to_string())));
        }
        created.tidy(ctx, &plan.effects).await?;
        if let Some(next) = plan.next {
            let wait = Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default();
            ctx.run_again_within(wait.min(LONGEST_SLEEP));
        }
        Ok(Report { fields: json!(plan.status).as_object().cloned(), ..Report::ready().with(SCHEDULING.active()) })
    }
}
