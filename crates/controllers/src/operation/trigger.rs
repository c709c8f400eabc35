//! What the controllers for CronOperations and WatchOperations have in common.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::check_labels;
use plumb_api::names::annotation;
use plumb_api::operation::{Operation, Trigger};
use plumb_compose::operation::{Effects, History, Run};
use plumb_runtime::{Api, Halt, Interest, Object, Pass, Propagation, Selector, Watch};
use plumb_status::{Condition, Event, Report};
use serde_json::Value;

use crate::composite::in_parallel;

pub(super) const CREATE_OPERATION: &str = "CreateOperation";
const OPERATIONS: Watch = Watch { role: "Operation", interest: Interest::Everything };
/// The name becomes a label's value.
const MAX_NAME: usize = 63;

/// The condition that says whether a trigger is at work, and its reasons.
pub(super) struct Vitality {
    pub(super) r#type: &'static str,
    pub(super) active: &'static str,
    pub(super) paused: &'static str,
    pub(super) broken: &'static str,
}

impl Vitality {
    /// The report on a trigger that must create nothing. The runtime's own for a pause would leave the condition True.
    pub(super) fn at_rest(&self, trigger: &Object) -> Option<Report> {
        if trigger.metadata().annotations.get(annotation::PAUSED).is_some_and(|value| value == "true") {
            let why = format!("It creates no Operation while it has the annotation {}", annotation::PAUSED);
            return Some(Report::paused(&why).with(Condition::new(self.r#type, false, self.paused)));
        }
        if trigger.is_deleting() {
            return Some(Report::deleting("waiting for its finalizers"));
        }
        let why = format!("metadata.name must have at most {MAX_NAME} characters, because it labels the Operations");
        (trigger.key().name().len() > MAX_NAME).then(|| self.broken(Report::stalled("InvalidName", &why)))
    }

    /// The report on a template from which no Operation could be created.
    pub(super) fn bad_template(&self, trigger: &Trigger) -> Option<Report> {
        let why = check_labels(&trigger.operation_template.metadata.labels).err()?;
        Some(self.broken(Report::stalled("InvalidTemplate", &format!("spec.operationTemplate.metadata.labels: {why}"))))
    }

    pub(super) fn active(&self) -> Condition {
        Condition::new(self.r#type, true, self.active)
    }

    pub(super) fn broken(&self, failure: Report) -> Report {
        let why = failure.error().unwrap_or_default().to_owned();
        failure.unusable().with(Condition::new(self.r#type, false, self.broken).because(why))
    }
}

/// The Operations that one trigger has created.
pub(super) struct Created {
    api: Api,
    by_name: HashMap<String, Arc<Object>>,
    pub(super) history: History,
}

impl Created {
    pub(super) async fn read(pass: &Pass, label: &str) -> Result<Self, Halt> {
        let api = pass.cluster().api_of::<Operation>().await?;
        let objects = pass.select(&api, Selector::label(label, pass.subject().key().name()), OPERATIONS).await?;
        let (mut by_name, mut history) = (HashMap::new(), History::default());
        // A copy that somebody has made by hand has the label too.
        let subject = pass.subject();
        let is_ours = |object: &Arc<Object>| object.metadata().controller().is_some_and(|it| it.uid == subject.uid());
        for object in objects.into_iter().filter(is_ours) {
            let run = Run::of(&*object.json()?);
            // One that is deleted before it has finished never will, and must not hold up the next.
            if run.ending.is_some() || !object.is_deleting() {
                by_name.insert(run.name.clone(), object);
                history.0.push(run);
            }
        }
        Ok(Self { api, by_name, history })
    }

    /// Makes way for the new Operations, and creates them.
    pub(super) async fn start(&self, pass: &Pass, effects: &Effects) -> Result<(), Halt> {
        self.delete(&effects.replace).await?;
        for name in &effects.replace {
            pass.record(Event::normal(
                "ReplaceRunningOperation",
                format!("Deleted {name} to make way for a newer run"),
            ));
        }
        let creations = effects.create.iter().map(|operation| self.create(operation));
        in_parallel(creations.collect()).await.into_iter().collect()
    }

    /// Deletes what is beyond the history limits.
    pub(super) async fn tidy(&self, pass: &Pass, effects: &Effects) -> Result<(), Halt> {
        if effects.unfinished {
            pass.run_again_within(std::time::Duration::ZERO);
        }
        self.delete(&effects.expire).await
    }

    /// The name follows from the cause, so if it is taken, that cause has had its run.
    async fn create(&self, operation: &Value) -> Result<(), Halt> {
        match self.api.create(operation).await {
            Err(error) if !error.is_conflict() => Err(Halt::from(error).while_trying_to("create an Operation")),
            _ => Ok(()),
        }
    }

    async fn delete(&self, names: &[String]) -> Result<(), Halt> {
        let objects = names.iter().filter_map(|name| self.by_name.get(name)).filter(|object| !object.is_deleting());
        let deletions = objects.map(|object| self.api.delete(object, Propagation::Background));
        let deleted: Result<(), _> = in_parallel(deletions.collect()).await.into_iter().collect();
        deleted.map_err(|error| Halt::from(error).while_trying_to("delete an Operation"))
    }
}
