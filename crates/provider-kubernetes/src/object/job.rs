//! A Job that Kubernetes removes after it has finished is not run again until its spec changes.
//!
//! Such a Job is applied with a digest of its spec and with a finalizer. The finalizer goes once the Object has recorded
//! the outcome, so neither a TTL of zero nor an outage of Plumbline can hide it.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::{JOB_DECISION, JOB_SPEC};
use plumb_managed::{ConfigName, Failure, hidden};
use plumb_runtime::{Api, ApiError, Object, ReconcileContext};
use plumb_status::Event;
use plumb_status::job::{expires, is_finished};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::former;
use super::manifest::Manifest;
use super::record::{Held, is_same_config};
use crate::Context;
use crate::access::Connection;

const FINALIZER: &str = "plumbline.dev/job-outcome";
/// The rest of a Job's status can be long, and the record is in an annotation.
const RECORDED_STATUS: [&str; 5] = ["conditions", "startTime", "completionTime", "succeeded", "failed"];
const MAX_CONFLICTS: usize = 5;
/// An Object that orphans its target must be able to go though the cluster does not answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// How a Job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Finished {
    /// The [`spec_digest`] that it ran with.
    pub(super) spec: String,
    pub(super) uid: String,
    /// What led to the cluster in which it ran.
    config: ConfigName,
    status: Map<String, Value>,
}

/// Tells one run from another, if the manifest is a Job's. The TTL is left out, as it does not change what runs. So are
/// values from Secrets, as a digest would let its reader test guesses.
pub(super) fn spec_digest(manifest: &Manifest) -> Option<String> {
    if manifest.place.r#type.api_version != "batch/v1" || manifest.place.r#type.kind != "Job" {
        return None;
    }
    let mut body = manifest.body.clone();
    for path in &manifest.secret_paths {
        // The patch has set this path, so it can be set again.
        drop(path.set(&mut body, Value::Null));
    }
    let mut spec = body["spec"].take();
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("ttlSecondsAfterFinished");
    }
    spec.sort_all_objects();
    Some(hidden::digest(&format!("{} {spec}", manifest.place)))
}

impl Finished {
    /// The outcome of a Job that has finished and will be removed.
    ///
    /// A Job that was applied without a digest has the one that was `recorded` for it, or else the `presumed` one.
    pub(super) fn of(
        job: &Value,
        recorded: Option<&Self>,
        presumed: Option<&str>,
        config: &ConfigName,
    ) -> Option<Self> {
        if !is_finished(job) || !expires(job) {
            return None;
        }
        let uid = job["metadata"]["uid"].as_str()?;
        let recorded = recorded.filter(|recorded| recorded.uid == uid).map(|recorded| recorded.spec.as_str());
        let spec = job["metadata"]["annotations"][JOB_SPEC].as_str().or(recorded).or(presumed)?;
        let mut status = job["status"].as_object()?.clone();
        status.retain(|field, _| RECORDED_STATUS.contains(&field.as_str()));
        Some(Self { spec: spec.to_owned(), uid: uid.to_owned(), config: config.clone(), status })
    }

    /// Of the recorded outcomes, the one that says most about this spec under this config.
    pub(super) fn closest(recorded: &[Self], spec: &str, config: &ConfigName) -> Option<Self> {
        recorded.iter().min_by_key(|it| (it.spec != spec, !is_same_config(&it.config, config))).cloned()
    }

    /// The outcome of a Job that has gone, if it counts under the Object's present config.
    ///
    /// Another config may be a new name for the same cluster, or lead to one where the Job has yet to run. With the Job
    /// gone nothing tells which, so it fails until a person has said.
    pub(super) fn carried_over(self, object: &Value, config: &ConfigName) -> Result<Option<Self>, Failure> {
        if is_same_config(&self.config, config) {
            return Ok(Some(self));
        }
        let decision = object["metadata"]["annotations"][JOB_DECISION].as_str().unwrap_or_default();
        match decision.split_once(':').filter(|(_, name)| *name == config.name) {
            Some(("run", _)) => Ok(None),
            Some(("done", _)) => Ok(Some(Self { config: config.clone(), ..self })),
            _ => {
                let (old, name, command) = (&self.config, &config.name, former::annotate_object_command(object));
                let message = format!(
                    "it has finished in the cluster of {old}, and {config} may lead to another. To run it there (or say \
                     done in place of run, to keep the outcome): {command} {JOB_DECISION}=run:{name}"
                );
                Err(Failure::terminal("JobUndecided", message))
            }
        }
    }

    /// What to show for the Job once it has gone: the last sight of it if that was after its end, or else its manifest
    /// with the recorded status.
    pub(super) fn stand_in(&self, last_shown: &Value, manifest: &Value) -> Value {
        if last_shown["metadata"]["uid"] == self.uid && is_finished(last_shown) {
            return last_shown.clone();
        }
        let mut job = manifest.clone();
        job["metadata"]["uid"] = self.uid.as_str().into();
        job["status"] = self.status.clone().into();
        job
    }
}

/// The manifest with the digest and, while the outcome is still to come, the finalizer.
pub(super) fn marked(manifest: &Value, digest: &str, live: Option<&Value>) -> Value {
    let mut job = manifest.clone();
    let metadata = &mut job["metadata"];
    // What is malformed is left for the server to refuse.
    if metadata["annotations"].is_object() || metadata["annotations"].is_null() {
        metadata["annotations"][JOB_SPEC] = digest.into();
    }
    // An apply never takes the finalizer off, since it cannot know that the outcome has been saved.
    if live.is_none_or(|live| has_finalizer(live) || !is_finished(live)) {
        match &mut metadata["finalizers"] {
            Value::Array(finalizers) if finalizers.iter().any(|it| it == FINALIZER) => {}
            Value::Array(finalizers) => finalizers.push(FINALIZER.into()),
            absent @ Value::Null => *absent = json!([FINALIZER]),
            _ => {}
        }
    }
    job
}

fn has_finalizer(job: &Value) -> bool {
    job["metadata"]["finalizers"].as_array().is_some_and(|all| all.iter().any(|it| it == FINALIZER))
}

/// Takes the finalizer off a Job. Returns the Job as it then is.
pub(super) async fn remove_finalizer(api: &Api, mut job: Arc<Object>) -> Result<Arc<Object>, ApiError> {
    let mut conflicts = 0;
    loop {
        let metadata = job.metadata();
        let others: Vec<_> = metadata.finalizers.iter().filter(|it| *it != FINALIZER).collect();
        if others.len() == metadata.finalizers.len() {
            return Ok(job);
        }
        match api.merge(&job, json!({"metadata": {"finalizers": others}})).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && conflicts < MAX_CONFLICTS => conflicts += 1,
            outcome => return outcome,
        }
        match api.get(job.key()).await? {
            Some(newer) if newer.uid() == job.uid() => job = newer,
            _ => return Ok(job),
        }
    }
}

/// Takes the finalizer off a Job that the Object no longer follows. If its cluster is out of reach, an event says so.
///
/// `followed` is the UID of the Job that it does follow, to which an earlier config may lead as well.
pub(super) async fn let_go(
    context: &Context,
    ctx: &ReconcileContext,
    held: &Held,
    followed: Option<&str>,
) -> Result<(), Failure> {
    let place = &held.place;
    let removal = async {
        let connection = Connection::open(context, ctx, &held.config).await?;
        let api = connection.api(ctx, &place.r#type).await?;
        Ok::<_, Failure>(match api.get(&api.key(place.namespace.as_deref(), &place.name)).await {
            Ok(Some(job)) if Some(job.uid()) != followed => remove_finalizer(&api, job).await.map(drop),
            other => other.map(drop),
        })
    };
    let why = match tokio::time::timeout(PATIENCE, removal).await {
        Ok(Ok(Ok(()))) => return Ok(()),
        Ok(Ok(Err(error @ ApiError::Refused { code: 409 | 429 | 500.., .. }))) => {
            return Err(Failure::from(error).while_trying_to(format_args!("take the finalizer off {place}")));
        }
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(failure)) => failure.message,
        Err(_) => "its cluster does not answer".to_owned(),
    };
    ctx.record(Event::warning("LeftFinalizer", format!("{place} may still have the finalizer {FINALIZER}: {why}")));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(image: &str) -> Manifest {
        let spec = json!({"ttlSecondsAfterFinished": 0, "image": image, "password": "a"});
        Manifest::new(json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec}), "task", &[]).unwrap()
    }

    fn config(name: &str) -> ConfigName {
        ConfigName { kind: None, name: name.into() }
    }

    fn outcome(spec: &str, through: &str) -> Finished {
        Finished::of(&completed(manifest("task:1").body), None, Some(spec), &config(through)).unwrap()
    }

    fn completed(mut job: Value) -> Value {
        job["metadata"]["uid"] = "1".into();
        job["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}], "completedIndexes": "0-9"});
        job
    }

    #[test]
    fn the_digest_follows_the_spec_but_not_the_ttl_labels_or_secret_values() {
        let digest = |image, password: &str, label: &str| {
            let mut manifest = Manifest { secret_paths: vec!["spec.password".parse().unwrap()], ..manifest(image) };
            manifest.body["spec"]["password"] = password.into();
            manifest.body["metadata"]["labels"] = json!({"chart": label});
            manifest.body["spec"]["ttlSecondsAfterFinished"] = label.len().into();
            spec_digest(&manifest).unwrap()
        };
        assert_eq!(digest("task:1", "a", "a"), digest("task:1", "b", "bb"));
        assert_ne!(digest("task:1", "a", "a"), digest("task:2", "a", "a"));
    }

    #[test]
    fn an_outcome_is_that_of_the_spec_which_ran() {
        let body = manifest("task:1").body;
        assert_eq!(Finished::of(&marked(&body, "old", None), None, Some("new"), &config("a")), None);
        let outcome = Finished::of(&completed(marked(&body, "old", None)), None, Some("new"), &config("a")).unwrap();
        assert_eq!(outcome.spec, "old");

        let unmarked = completed(body.clone());
        assert_eq!(Finished::of(&unmarked, Some(&outcome), Some("new"), &config("a")).unwrap().spec, "old");
        assert_eq!(Finished::of(&unmarked, None, Some("new"), &config("a")).unwrap().spec, "new");
        assert_eq!(Finished::of(&unmarked, None, None, &config("a")), None);

        let stand_in = outcome.stand_in(&Value::Null, &body);
        assert!(is_finished(&stand_in) && stand_in["status"].get("completedIndexes").is_none());
    }

    #[test]
    fn an_apply_neither_removes_the_finalizer_nor_gives_it_back_to_a_finished_job() {
        let body = manifest("task:1").body;
        let applies_it = |live: Value| has_finalizer(&marked(&body, "a", Some(&live)));
        assert!(applies_it(body.clone()) && applies_it(completed(marked(&body, "a", None))));
        assert!(!applies_it(completed(body.clone())));
    }

    #[test]
    fn of_several_outcomes_that_of_the_present_spec_and_config_counts() {
        let recorded = [outcome("old", "b"), outcome("new", "a"), outcome("new", "b")];
        assert_eq!(Finished::closest(&recorded, "new", &config("b")), Some(outcome("new", "b")));
        assert_eq!(Finished::closest(&recorded[..2], "new", &config("b")), Some(outcome("new", "a")));
    }

    #[test]
    fn under_another_config_an_outcome_counts_only_by_a_decision_about_that_config() {
        let under = |name: &str, decision: &str| {
            let object = json!({"metadata": {"name": "task", "annotations": {JOB_DECISION: decision}}});
            outcome("spec", "a").carried_over(&object, &config(name))
        };
        assert_eq!(under("a", "run:a"), Ok(Some(outcome("spec", "a"))));
        assert_eq!(under("b", "done:b"), Ok(Some(outcome("spec", "b"))));
        assert_eq!(under("b", "run:b"), Ok(None));
        for decision in ["", "run", "run:c", "done:a", "yes:b"] {
            assert!(under("b", decision).unwrap_err().is_terminal(), "{decision}");
        }
    }
}
