//! The runs of one pass: observe, plan, apply and judge, until a run leaves nothing for the next to see.
//!
//! Our own writes wake nothing, yet values travel through them: from one child to another, or through the composite's
//! status. So a run that changes either is followed at once by another.

use std::collections::BTreeMap;
use std::time::Duration;

use plumb_api::composition::CompositionRevision;
use plumb_compose::selection::{Selection, current_revision};
use plumb_compose::{Composite, Observed, Outcome, Plan, Rules, judge, judge_failed_pipeline};
use plumb_function::Document;
use plumb_function::pipeline::{self, Cause, Remarks, StepError};
use plumb_runtime::{Halt, Pass};
use plumb_status::{Event, Report};
use serde_json::{Map, Value, json};

use super::apply::{self, Apis, Applies};
use super::host::ClusterHost;
use super::{observe, remove};
use crate::Context;

const MAX_RUNS: usize = 5;
const LAST_PUBLISHED: &str = "lastPublishedTime";

pub(super) struct Runs<'a> {
    pass: &'a Pass,
    host: ClusterHost<'a>,
    rules: &'a Rules,
    selection: &'a Selection,
    revision: &'a CompositionRevision,
    /// The status that the last run arrived at, which the next is shown in place of the stored one.
    status: Option<Value>,
    /// The fields in that status, if they are news to the schema.
    untried_fields: Option<Map<String, Value>>,
    /// Whether any run has changed something besides the status.
    wrote: bool,
    published_at: Option<String>,
    /// Keeps the children parsed from one run to the next.
    parsed: Outcome,
}

struct Run {
    report: Report,
    remarks: Remarks,
    settled: bool,
}

impl<'a> Runs<'a> {
    pub(super) fn new(
        context: &'a Context,
        pass: &'a Pass,
        rules: &'a Rules,
        selection: &'a Selection,
        revision: &'a CompositionRevision,
    ) -> Self {
        let (host, parsed) = (ClusterHost::new(pass, &context.functions), Outcome::default());
        Self {
            pass,
            host,
            rules,
            selection,
            revision,
            status: None,
            untried_fields: None,
            wrote: false,
            published_at: None,
            parsed,
        }
    }

    /// Returns the last run's report, and how long its functions say that it holds.
    pub(super) async fn until_settled(mut self) -> Result<(Report, Option<Duration>), Halt> {
        let mut run = self.run(false).await?;
        for count in 2..=MAX_RUNS {
            if run.settled {
                break;
            }
            if count == MAX_RUNS {
                self.host.start_checking_stability();
            }
            run = self.run(count == MAX_RUNS).await?;
        }
        if !run.settled {
            self.pass.retry();
        }
        if let Some(step) = self.host.unstable_step().filter(|_| !run.settled) {
            self.pass.slow_down();
            let message = format!("The {step} gives different output for equal input, so it is run less often");
            self.pass.record(Event::warning("UnstableFunction", message));
        }
        plumb_compose::events(&run.remarks).for_each(|event| self.pass.record(event));
        // A child may hold a value from this status, and a later pass must not go back to the stored one.
        run.report.may_wait &= !self.wrote;
        Ok((run.report, run.remarks.ttl))
    }

    async fn run(&mut self, last: bool) -> Result<Run, Halt> {
        self.pass.start_over();
        let selected = self.stored()?.with_finalizer().with_selection(self.selection);
        let shown = self.status.take().into_iter().fold(selected, Composite::with_status);
        let observed = self.observe(&shown).await?;
        let (planned, remarks) = self.plan(&shown, &observed).await?;
        let (mut plan, apis) = match planned {
            Ok(planned) => planned,
            Err(why) => {
                self.save(|composite| composite).await?;
                return Ok(Run { report: judge_failed_pipeline(&why, &remarks), remarks, settled: true });
            }
        };
        plan.events.drain(..).for_each(|event| self.pass.record(event));

        let (mut outcome, patched) = self.apply(&shown, &apis, &mut plan).await?;
        let stored = self.stored()?;
        let published = self.publish(&stored, &mut plan, &mut outcome).await;
        let mut report = judge(&stored, &plan, &remarks, &outcome);
        let status = self.pass.status_after(&report)?;
        let fields_moved = !same_fields(&status, &shown.object["status"]);
        let mut settled = !(outcome.changed || patched || published || fields_moved)
            && truths(&status) == truths(&shown.object["status"]);

        // A run that has yet to see what it changed may want a child back, so pruning waits for one that has.
        let removals = plan.removals(&stored);
        if (settled || last) && report.error().is_none() && !removals.is_empty() {
            self.try_out_fields().await?;
            outcome.error = remove::perform(self.pass, removals).await.err().map(|halt| halt.to_string());
            settled = outcome.error.is_some();
            report = judge(&stored, &plan, &remarks, &outcome);
            self.wrote = true;
        }
        self.wrote |= outcome.changed || patched || published;
        self.untried_fields = if fields_moved { Some(plan.status) } else { self.untried_fields.take() };
        (self.status, self.parsed) = (Some(status), outcome);
        Ok(Run { report, remarks, settled })
    }

    async fn observe(&self, composite: &Composite<'_>) -> Result<Observed, Halt> {
        let observed = observe::children(self.pass, composite).await?;
        if !remove::unblock(self.pass, composite, &observed).await? {
            return Ok(observed);
        }
        self.pass.start_over();
        observe::children(self.pass, composite).await
    }

    /// Runs the pipeline and plans from its answer. The inner error is the pipeline's or the planner's.
    async fn plan(
        &self,
        composite: &Composite<'_>,
        observed: &Observed,
    ) -> Result<(Result<(Plan, Apis), String>, Remarks), Halt> {
        let steps = &self.revision.spec.pipeline;
        let (output, remarks) = pipeline::run(&self.host, steps, observed.state(composite), Document::default()).await;
        let planned = match output {
            Err(StepError { cause: Cause::Call(Halt::Superseded), .. }) => return Err(Halt::Superseded),
            Err(error) => Err(error.to_string()),
            Ok(output) => {
                let apis = Apis::discover(self.pass, &output.desired).await;
                plumb_compose::plan(composite, observed, output.desired, &|r#type| apis.facts(r#type))
                    .map(|plan| (plan, apis))
            }
        };
        Ok((planned, remarks))
    }

    /// Saves the references, then applies the children. Also returns whether the composite was patched.
    async fn apply(
        &mut self,
        composite: &Composite<'_>,
        apis: &Apis,
        plan: &mut Plan,
    ) -> Result<(Outcome, bool), Halt> {
        let applies = Applies::work_out(self.pass, composite, apis, plan).await;
        if applies.any() {
            self.try_out_fields().await?;
        }
        let patched =
            self.save(|composite| composite.with_references(&plan.references()).with_order(plan.ordered)).await?;
        // A child may be missing because its composite is being deleted, which the cache has yet to hear.
        if applies.any_creates() && !patched {
            self.pass.confirm_subject().await?;
        }
        Ok((applies.send(self.pass, self.pass.subject().generation()).await, patched))
    }

    /// Publishes the connection Secret, and adds the status fields that are ours and not the functions'.
    async fn publish(&mut self, composite: &Composite<'_>, plan: &mut Plan, outcome: &mut Outcome) -> bool {
        let published = apply::publish(self.pass, composite, &plan.connection_details).await.unwrap_or_else(|halt| {
            outcome.error = Some(halt.while_trying_to("publish the connection Secret").to_string());
            false
        });
        if published {
            self.published_at = Some(format!("{:.0}", jiff::Timestamp::now()));
        }
        let stored = composite.object["status"]["connectionDetails"][LAST_PUBLISHED].as_str();
        if let Some(time) = self.published_at.as_deref().or(stored).filter(|_| composite.connection_secret().is_some())
        {
            plan.status.insert("connectionDetails".into(), json!({LAST_PUBLISHED: time}));
        }
        published
    }

    /// Children are not changed on the strength of a status that will be refused: each retry would change them back.
    async fn try_out_fields(&mut self) -> Result<(), Halt> {
        match self.untried_fields.take() {
            Some(fields) => self.pass.check_status(fields).await,
            None => Ok(()),
        }
    }

    /// Saves the finalizer, the selection and an edit in one patch. Returns whether there was anything to save.
    async fn save(&self, edit: impl FnOnce(Composite<'a>) -> Composite<'a>) -> Result<bool, Halt> {
        let stored = self.stored()?;
        let Some(patch) = edit(stored.clone().with_finalizer().with_selection(self.selection)).patch_from(&stored)
        else {
            return Ok(false);
        };
        self.pass.patch_subject(patch).await.map_err(|halt| halt.while_trying_to("save its references"))?;
        if current_revision(&stored) != Some(&self.selection.revision) {
            self.pass.record(Event::normal(
                "SelectComposition",
                format!("Selected composition revision: {}", self.selection.revision),
            ));
        }
        Ok(true)
    }

    fn stored(&self) -> Result<Composite<'a>, Halt> {
        Ok(Composite::new(self.pass.subject().json()?, self.rules))
    }
}

fn same_fields(a: &Value, b: &Value) -> bool {
    let is_field = |(name, _): &(&String, &Value)| !matches!(name.as_str(), "conditions" | "observedGeneration");
    let fields = |status| Value::as_object(status).into_iter().flatten().filter(is_field);
    fields(a).eq(fields(b))
}

/// Functions may act on whether a condition holds. Its wording changes with every step of a child, and is no news.
fn truths(status: &Value) -> BTreeMap<Option<&str>, Option<&str>> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.map(|condition| (condition["type"].as_str(), condition["status"].as_str())).collect()
}
