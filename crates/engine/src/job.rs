//! Composed Jobs with `ttlSecondsAfterFinished`, which stay finished after Kubernetes has removed them.
//!
//! Such a Job carries a digest of its spec, and a finalizer until it has finished. The composite notes the outcome in an
//! annotation before the finalizer goes. From then on a stand-in made from that note is observed in the Job's place.

use plumb_api::names::{annotation, finalizer};
use plumb_object::json::{items, text};
use plumb_status::job::{expires, is_finished};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::composite::set;
use crate::manifest::{add_finalizer, annotation_of, whole_floats_to_integers};
use crate::{Composite, Existing, Observed, Plan};
use plumb_object::ObjectRef;

const DIGEST_DIGITS: usize = 16;
/// What functions and readiness rules read of a finished Job, besides its conditions.
const KEPT_STATUS: [&str; 4] = ["succeeded", "failed", "startTime", "completionTime"];

/// A new TTL is no reason to run again.
fn digest(manifest: &Value) -> String {
    let mut spec = manifest["spec"].clone();
    whole_floats_to_integers(&mut spec);
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("ttlSecondsAfterFinished");
    }
    hex::encode(Sha256::digest(spec.to_string()))[..DIGEST_DIGITS].to_owned()
}

/// Whether `live` is a finished run of the spec in `manifest`.
pub(crate) fn has_run(manifest: &Value, live: &Value) -> bool {
    is_finished(live) && annotation_of(live, annotation::JOB_SPEC).is_some_and(|ran| ran == digest(manifest))
}

fn notes(composite: &Composite<'_>) -> Vec<Value> {
    let written = annotation_of(&composite.object, annotation::FINISHED_JOBS).unwrap_or_default();
    serde_json::from_str(written).unwrap_or_default()
}

fn note_on(job: &Existing) -> Option<Value> {
    let spec = annotation_of(&job.object, annotation::JOB_SPEC).filter(|_| is_finished(&job.object))?;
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

fn stand_in(note: &Value, composite: &Composite<'_>) -> Existing {
    let metadata = json!({
        "name": note["name"],
        "namespace": note["namespace"],
        "annotations": {annotation::RESOURCE_NAME: note["key"], annotation::JOB_SPEC: note["spec"]},
        "ownerReferences": [composite.owner_reference()],
    });
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": note["status"]});
    Existing { has_expired: true, ..Existing::new(job) }
}

impl Observed {
    /// Adds a stand-in for each finished Job that has been removed.
    pub fn add_expired_jobs(&mut self, composite: &Composite<'_>) {
        for note in notes(composite) {
            let job = stand_in(&note, composite);
            if self.children.iter().all(|child| child.reference.identity() != job.reference.identity()) {
                self.children.push(job);
            }
        }
    }
}

impl Composite<'_> {
    /// The merge patch that notes the outcome of the finished Jobs among these children, and of no others.
    pub fn note_finished_jobs<'c>(&self, children: impl IntoIterator<Item = &'c Existing>) -> Option<Value> {
        let mut finished: Vec<Value> = children.into_iter().filter_map(note_on).collect();
        finished.sort_by_cached_key(|note| (note["name"].to_string(), note["namespace"].to_string()));
        if finished == notes(self) {
            return None;
        }
        let written = (!finished.is_empty()).then(|| Value::from(finished).to_string());
        Some(json!({"metadata": {"annotations": {annotation::FINISHED_JOBS: written}}}))
    }
}

impl Plan {
    /// Marks the Jobs that expire, and finds those that have run already. Only a cluster has need of that.
    pub(crate) fn track_jobs(&mut self, observed: &Observed) {
        let withheld = self.withheld.iter_mut().map(|withheld| &mut withheld.child);
        for child in self.children.iter_mut().chain(withheld).filter(|child| child.reference.r#type.kind == "Job") {
            let live = observed.children.iter().find(|live| live.reference.identity() == child.reference.identity());
            let finished = live.filter(|live| has_run(&child.manifest, &live.object));
            if let Some(gone) = finished.filter(|live| live.has_expired || live.is_deleting()) {
                child.finished = Some(gone.object.clone());
            } else if expires(&child.manifest) {
                let digest = digest(&child.manifest);
                set(&mut child.manifest, &["metadata", "annotations", annotation::JOB_SPEC], digest.into());
                // Without it, a short TTL could remove the Job before anybody has seen it finish.
                if finished.is_none() && !live.is_some_and(Existing::is_deleting) {
                    add_finalizer(&mut child.manifest, finalizer::DEPENDED_ON);
                    self.ordered = true;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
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
