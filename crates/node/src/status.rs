//! A Deployment's status, from the state of its one pod.

use jiff::Timestamp;
use plumb_status::Condition;
use serde_json::{Value, json};

use crate::workload::Workload;

/// The state of a pod. Its message is shown after the package's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// The Deployment is scaled to zero.
    Idle,
    /// No program runs, and there is no error.
    Absent(&'static str),
    /// Its program runs, and does not serve yet.
    Starting(String),
    Serving(String),
    /// It cannot start, or has ended, and will be tried again.
    Failing(String),
}

impl State {
    pub(crate) fn message(&self) -> &str {
        match self {
            Self::Idle => "it is scaled to zero",
            Self::Absent(message) => message,
            Self::Starting(message) | Self::Serving(message) | Self::Failing(message) => message,
        }
    }

    /// The status that follows `before`. It is equal to that if nothing has changed.
    pub(crate) fn status(&self, workload: &Workload, before: &Value, now: Timestamp) -> Value {
        let (running, ready) = match self {
            Self::Idle | Self::Absent(_) | Self::Failing(_) => (0, 0),
            Self::Starting(_) => (1, 0),
            Self::Serving(_) => (1, 1),
        };
        let (status, reason) = match self {
            Self::Idle | Self::Serving(_) => ("True", "MinimumReplicasAvailable"),
            _ => ("False", "MinimumReplicasUnavailable"),
        };
        let earlier = Condition::of(&json!({"status": before}), "Available");
        let since = earlier
            .filter(|condition| condition.is_true() == (status == "True"))
            .map(|condition| condition.last_transition_time);
        let since = since.unwrap_or_else(|| format!("{now:.0}"));
        json!({
            "observedGeneration": workload.generation(),
            "replicas": running,
            "updatedReplicas": running,
            "readyReplicas": ready,
            "availableReplicas": ready,
            "unavailableReplicas": workload.deployment["spec"]["replicas"].as_i64().unwrap_or(1) - ready,
            "conditions": [{
                "type": "Available",
                "status": status,
                "reason": reason,
                "message": self.message(),
                "lastTransitionTime": since,
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::workload;

    #[test]
    fn the_time_moves_only_with_availability() {
        let (workload, mut status) = (workload(json!({}), json!([])), Value::Null);
        let states =
            [State::Absent("a"), State::Starting("b".into()), State::Serving("c".into()), State::Failing("d".into())];
        let seen = states.iter().zip(0..).map(|(state, second)| {
            status = state.status(&workload, &status, Timestamp::from_second(second).unwrap());
            let since = status["conditions"][0]["lastTransitionTime"].as_str().unwrap();
            format!("{}/{} {}", status["availableReplicas"], status["replicas"], &since[17..])
        });
        assert_eq!(seen.collect::<Vec<_>>(), ["0/0 00Z", "0/1 00Z", "1/1 02Z", "0/0 03Z"]);
    }
}
