//! Composed Jobs with `ttlSecondsAfterFinished`, which stay finished after Kubernetes has removed them.
//!
//! Such a Job carries a digest of its spec, and a finalizer until it has finished. The composite notes the outcome in
//! an annotation before the finalizer goes. From then on a stand-in made from that note is observed in the Job's place.

use plumb_api::names::annotation;
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::job::is_finished;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::child::manifest::whole_floats_to_integers;
use crate::{Composite, Existing, Observed};

const DIGEST_DIGITS: usize = 16;
/// What functions and readiness rules read of a finished Job, besides its conditions.
const KEPT_STATUS: [&str; 4] = ["succeeded", "failed", "startTime", "completionTime"];

/// A digest of a Job's spec. It leaves out the TTL, because a new one is no reason to run again.
pub(crate) fn digest(manifest: &Value) -> String {
    let mut spec = manifest["spec"].clone();
    whole_floats_to_integers(&mut spec);
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("ttlSecondsAfterFinished");
    }
    hex::encode(Sha256::digest(spec.to_string()))[..DIGEST_DIGITS].to_owned()
}

/// Whether `live` is a finished run of the spec in `manifest`.
pub(crate) fn has_run(manifest: &Value, live: &Value) -> bool {
    is_finished(live) && live.annotation(annotation::JOB_SPEC).is_some_and(|ran| ran == digest(manifest))
}

/// The entries of `plumbline.dev/finished-jobs`.
fn recorded_outcomes(composite: &Composite<'_>) -> Vec<Value> {
    let written = composite.object.annotation(annotation::FINISHED_JOBS).unwrap_or_default();
    serde_json::from_str(written).unwrap_or_default()
}

/// The entry for `plumbline.dev/finished-jobs`, if the child is a finished Job that expires.
fn outcome_of(job: &Existing) -> Option<Value> {
    let spec = job.object.annotation(annotation::JOB_SPEC).filter(|_| is_finished(&job.object))?;
    let live = &job.object["status"];
    let mut status = json!({});
    for field in KEPT_STATUS.into_iter().filter(|field| !live[field].is_null()) {
        status[field] = live[field].clone();
    }
    let is_final = |condition: &&Value| matches!(text(&condition["type"]), "Complete" | "Failed");
    status["conditions"] = items(&live["conditions"]).iter().filter(is_final).cloned().collect();
    let ObjectRef { namespace, name, .. } = &job.reference;
    Some(json!({"key": job.key()?, "namespace": namespace, "name": name, "spec": spec, "status": status}))
}

/// What is observed in the place of a Job that Kubernetes has removed.
fn stand_in(outcome: &Value, composite: &Composite<'_>) -> Existing {
    let metadata = json!({
        "name": outcome["name"],
        "namespace": outcome["namespace"],
        "annotations": {annotation::RESOURCE_NAME: outcome["key"], annotation::JOB_SPEC: outcome["spec"]},
        "ownerReferences": [composite.owner_reference()],
    });
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": outcome["status"]});
    Existing { has_expired: true, ..Existing::new(job) }
}

impl Observed {
    /// Adds a stand-in for each finished Job that has been removed.
    pub(crate) fn add_expired_jobs(&mut self, composite: &Composite<'_>) {
        for outcome in recorded_outcomes(composite) {
            let job = stand_in(&outcome, composite);
            if self.children.iter().all(|child| !child.reference.is_same_as(&job.reference)) {
                self.children.push(job);
            }
        }
    }
}

impl Composite<'_> {
    /// The merge patch that notes the outcome of the finished Jobs among these children, and of no others.
    pub(crate) fn note_finished_jobs<'c>(&self, children: impl IntoIterator<Item = &'c Existing>) -> Option<Value> {
        let mut finished: Vec<Value> = children.into_iter().filter_map(outcome_of).collect();
        finished.sort_by_cached_key(|outcome| (outcome["name"].to_string(), outcome["namespace"].to_string()));
        if finished == recorded_outcomes(self) {
            return None;
        }
        let written = (!finished.is_empty()).then(|| Value::from(finished).to_string());
        Some(json!({"metadata": {"annotations": {annotation::FINISHED_JOBS: written}}}))
    }
}

#[cfg(test)]
mod tests {
    use plumb_api::names::finalizer;

    use super::*;
    use crate::testing::{app, desired, merge, plan_for};

    fn planned(observed: &Observed, image: &str, ttl: u32) -> crate::Child {
        let spec = json!({"ttlSecondsAfterFinished": ttl, "template": {"image": image}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec});
        let mut plan = plan_for(observed, desired([("migrate", job)])).unwrap();
        plan.track_jobs(observed);
        plan.children.remove(0)
    }

    #[test]
    fn a_job_that_has_gone_runs_again_only_for_another_spec() {
        let mut job = planned(&Observed::default(), "v1", 0).manifest;
        assert_eq!(job["metadata"]["finalizers"], json!([finalizer::DEPENDED_ON]));
        assert_eq!(app().note_finished_jobs([&Existing::new(job.clone())]), None);

        job["status"] = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
        let mut composite = app();
        merge(composite.object.make_mut(), &app().note_finished_jobs([&Existing::new(job)]).unwrap());
        let mut observed = Observed::default();
        observed.add_expired_jobs(&composite);
        assert_eq!(observed.state(&composite).resources["migrate"].resource["status"]["succeeded"], 1);
        assert_eq!(composite.note_finished_jobs(&observed.children), None);

        assert!(planned(&observed, "v1", 60).finished.is_some());
        assert!(planned(&observed, "v2", 0).finished.is_none());
    }
}
