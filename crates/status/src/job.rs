//! Jobs that Kubernetes removes once they have finished. Making such a Job again would run it again.

use plumb_object::ObjectExt;
use serde_json::Value;

use crate::Condition;

/// Whether an object is a Job that has completed or failed for good.
pub fn is_finished(object: &Value) -> bool {
    let holds = |r#type| Condition::of(object, r#type).is_some_and(|condition| condition.is_true());
    is_job(object) && (holds("Complete") || holds("Failed"))
}

/// Whether an object or manifest is a Job that Kubernetes removes some time after it has finished.
pub fn expires(object: &Value) -> bool {
    is_job(object) && object["spec"]["ttlSecondsAfterFinished"].is_number()
}

fn is_job(object: &Value) -> bool {
    object.api_version() == "batch/v1" && object.kind() == "Job"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(condition: &str, status: &str) -> Value {
        let conditions = json!([{"type": condition, "status": status}]);
        json!({"apiVersion": "batch/v1", "kind": "Job", "status": {"conditions": conditions}})
    }

    #[test]
    fn only_a_final_condition_finishes_a_job() {
        assert!(is_finished(&job("Complete", "True")) && is_finished(&job("Failed", "True")));
        assert!(!is_finished(&job("Complete", "False")) && !is_finished(&job("SuccessCriteriaMet", "True")));
    }

    #[test]
    fn a_ttl_of_zero_expires_too() {
        let mut job = job("Complete", "True");
        assert!(!expires(&job));
        job["spec"] = json!({"ttlSecondsAfterFinished": 0});
        assert!(expires(&job));
    }
}
