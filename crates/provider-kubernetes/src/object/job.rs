//! A Job that Kubernetes removes after it has finished is not run again until its spec changes.
//!
//! Such a Job is applied with a digest of its spec and with a finalizer. The finalizer goes once the Object has recorded
//! the outcome, so neither a TTL of zero nor an outage of Plumbline can hide it.

use plumb_api::names::annotation::{JOB_DECISION, JOB_SPEC};
use plumb_managed::{ConfigName, Failure, hidden};
use plumb_object::ObjectExt;
use plumb_status::job::{expires, is_finished};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::commands;
use super::manifest::Manifest;

pub(super) const FINALIZER: &str = "plumbline.dev/job-outcome";
/// The fields of a Job's status that are recorded. The rest can be long, and the record is in an annotation.
const RECORDED_STATUS: [&str; 5] = ["conditions", "startTime", "completionTime", "succeeded", "failed"];

/// How a Job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct JobOutcome {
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
    if manifest.target.r#type.api_version != "batch/v1" || manifest.target.r#type.kind != "Job" {
        return None;
    }
    let mut body = manifest.body.clone();
    for path in &manifest.secret_paths {
        // The patch has set this path, so it can be set again.
        let _ = path.set(&mut body, Value::Null);
    }
    let mut spec = body["spec"].take();
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("ttlSecondsAfterFinished");
    }
    spec.sort_all_objects();
    Some(hidden::digest(&format!("{} {spec}", manifest.target)))
}

impl JobOutcome {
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
        let uid = job.uid();
        if uid.is_empty() {
            return None;
        }
        let recorded = recorded.filter(|recorded| recorded.uid == uid).map(|recorded| recorded.spec.as_str());
        let spec = job.annotation(JOB_SPEC).or(recorded).or(presumed)?;
        let mut status = job["status"].as_object()?.clone();
        status.retain(|field, _| RECORDED_STATUS.contains(&field.as_str()));
        Some(Self { spec: spec.to_owned(), uid: uid.to_owned(), config: config.clone(), status })
    }

    /// Of the recorded outcomes, the one that says most about this spec under this config.
    pub(super) fn best_match(recorded: &[Self], spec: &str, config: &ConfigName) -> Option<Self> {
        recorded.iter().min_by_key(|outcome| (outcome.spec != spec, !outcome.config.is_same_as(config))).cloned()
    }

    /// The outcome of a Job that has gone, if it counts under the Object's present config.
    ///
    /// Another config may be a new name for the same cluster, or lead to one where the Job has yet to run. With the Job
    /// gone nothing tells which, so it fails until a person has said.
    pub(super) fn under_config(self, object: &Value, config: &ConfigName) -> Result<Option<Self>, Failure> {
        if self.config.is_same_as(config) {
            return Ok(Some(self));
        }
        let decision = object.annotation(JOB_DECISION).unwrap_or_default();
        match decision.split_once(':').filter(|(_, name)| *name == config.name) {
            Some(("run", _)) => Ok(None),
            Some(("done", _)) => Ok(Some(Self { config: config.clone(), ..self })),
            _ => {
                let old = &self.config;
                let command = commands::annotate_object(object, JOB_DECISION, &format!("run:{}", config.name));
                let message = format!(
                    "it has finished in the cluster of {old}, and {config} may lead to another. To run it there (or say \
                     done in place of run, to keep the outcome): {command}"
                );
                Err(Failure::terminal("JobUndecided", message))
            }
        }
    }

    /// What to show for the Job once it has gone: the Job as last observed if it had finished by then, or else its
    /// manifest with the recorded status.
    pub(super) fn placeholder(&self, observed: &Value, manifest: &Value) -> Value {
        if observed.uid() == self.uid && is_finished(observed) {
            return observed.clone();
        }
        let mut job = manifest.clone();
        job.set_metadata("uid", self.uid.as_str());
        job["status"] = self.status.clone().into();
        job
    }
}

/// The manifest with the digest and, while the outcome is still to come, the finalizer.
pub(super) fn with_tracking(manifest: &Value, digest: &str, live: Option<&Value>) -> Value {
    let mut job = manifest.clone();
    let metadata = &mut job["metadata"];
    // What is malformed is left for the server to refuse.
    if metadata["annotations"].is_object() || metadata["annotations"].is_null() {
        metadata["annotations"][JOB_SPEC] = digest.into();
    }
    // An apply never takes the finalizer off, since it cannot know that the outcome has been saved.
    if live.is_none_or(|live| live.has_finalizer(FINALIZER) || !is_finished(live)) {
        match &mut metadata["finalizers"] {
            Value::Array(finalizers) if finalizers.iter().any(|name| name == FINALIZER) => {}
            Value::Array(finalizers) => finalizers.push(FINALIZER.into()),
            absent @ Value::Null => *absent = json!([FINALIZER]),
            _ => {}
        }
    }
    job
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

    fn outcome(spec: &str, through: &str) -> JobOutcome {
        JobOutcome::of(&completed(manifest("task:1").body), None, Some(spec), &config(through)).unwrap()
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
        assert_eq!(JobOutcome::of(&with_tracking(&body, "old", None), None, Some("new"), &config("a")), None);
        let outcome =
            JobOutcome::of(&completed(with_tracking(&body, "old", None)), None, Some("new"), &config("a")).unwrap();
        assert_eq!(outcome.spec, "old");

        let unmarked = completed(body.clone());
        assert_eq!(JobOutcome::of(&unmarked, Some(&outcome), Some("new"), &config("a")).unwrap().spec, "old");
        assert_eq!(JobOutcome::of(&unmarked, None, Some("new"), &config("a")).unwrap().spec, "new");
        assert_eq!(JobOutcome::of(&unmarked, None, None, &config("a")), None);

        let placeholder = outcome.placeholder(&Value::Null, &body);
        assert!(is_finished(&placeholder) && placeholder["status"].get("completedIndexes").is_none());
    }

    #[test]
    fn an_apply_neither_removes_the_finalizer_nor_gives_it_back_to_a_finished_job() {
        let body = manifest("task:1").body;
        let applies_it = |live: Value| with_tracking(&body, "a", Some(&live)).has_finalizer(FINALIZER);
        assert!(applies_it(body.clone()) && applies_it(completed(with_tracking(&body, "a", None))));
        assert!(!applies_it(completed(body.clone())));
    }

    #[test]
    fn of_several_outcomes_that_of_the_present_spec_and_config_counts() {
        let recorded = [outcome("old", "b"), outcome("new", "a"), outcome("new", "b")];
        assert_eq!(JobOutcome::best_match(&recorded, "new", &config("b")), Some(outcome("new", "b")));
        assert_eq!(JobOutcome::best_match(&recorded[..2], "new", &config("b")), Some(outcome("new", "a")));
    }

    #[test]
    fn under_another_config_an_outcome_counts_only_by_a_decision_about_that_config() {
        let under = |name: &str, decision: &str| {
            let object = json!({"metadata": {"name": "task", "annotations": {JOB_DECISION: decision}}});
            outcome("spec", "a").under_config(&object, &config(name))
        };
        assert_eq!(under("a", "run:a"), Ok(Some(outcome("spec", "a"))));
        assert_eq!(under("b", "done:b"), Ok(Some(outcome("spec", "b"))));
        assert_eq!(under("b", "run:b"), Ok(None));
        for decision in ["", "run", "run:c", "done:a", "yes:b"] {
            assert!(under("b", decision).unwrap_err().is_terminal(), "{decision}");
        }
    }
}
