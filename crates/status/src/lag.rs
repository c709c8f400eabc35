//! Whether an object has caught up with its spec, going by what it says of itself.

use plumb_object::ObjectExt;
use serde_json::Value;

use crate::readiness::{self, Readiness};
use crate::types::{ASYNC_OPERATION, LAST_ASYNC_OPERATION, READY, STALLED, SYNCED, UP_TO_DATE};
use crate::{Condition, Dialect, change, reasons};

/// Why an object has not caught up, or is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    /// Whether waiting will help.
    pub severity: Severity,
    /// The object's own explanation. A composite's already leads to the deepest cause.
    pub cause: String,
}

/// How bad a [`Lag`] is, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Work is under way.
    Pending,
    /// Work has failed and is being retried, or is paused.
    Failing,
    /// Nothing will happen until a person acts.
    Stalled,
}

impl Lag {
    /// Why the object has not caught up, if it has not. Without a status subresource every status write raises the
    /// generation, so what the object reports of generations is ignored.
    pub fn of(object: &Value, has_status_subresource: bool) -> Option<Self> {
        if object.is_deleting() {
            return Some(Self::pending("is being deleted"));
        }
        let generation = object.generation().filter(|_| has_status_subresource);
        let status = ObservedStatus { object, conditions: Condition::all_of(object), generation };
        let lag = status
            .failed_work()
            .or_else(|| status.unsynced_state())
            .or_else(|| status.unfinished_work())
            .or_else(|| readiness::rollout(object).map(Self::pending))
            .or_else(|| status.older_generation())
            .or_else(|| status.old_value())?;
        Some(status.stalled().unwrap_or(lag))
    }

    /// The best explanation for an object that has caught up and is still not considered ready.
    pub fn of_unready(object: &Value) -> Self {
        let generation = object.generation();
        let status = ObservedStatus { object, conditions: Condition::all_of(object), generation };
        status.stalled().unwrap_or_else(|| match (readiness::of_builtin(object), status.condition(READY)) {
            (Some(Readiness::NotReady(why) | Readiness::CatchingUp(why)), _) => Self::pending(why),
            (_, Some(ready)) if !ready.is_true() => Self::pending(format!("is not ready: {}", ready.explanation())),
            (None, None) => Self::pending("is not ready"),
            _ => Self::pending("no pipeline step calls it ready"),
        })
    }

    /// Work that is under way.
    pub fn pending(cause: impl Into<String>) -> Self {
        Self { severity: Severity::Pending, cause: cause.into() }
    }
}

/// What an object reports of itself.
struct ObservedStatus<'a> {
    object: &'a Value,
    conditions: Vec<Condition>,
    /// `None` if the generations that it reports are to be ignored.
    generation: Option<i64>,
}

impl ObservedStatus<'_> {
    fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    fn false_condition(&self, r#type: &str) -> Option<&Condition> {
        self.condition(r#type).filter(|condition| condition.is_false())
    }

    fn is_other_generation(&self, reported: Option<i64>) -> bool {
        self.generation.zip(reported).is_some_and(|(current, reported)| current != reported)
    }

    /// The lag that a condition reports. An error about an older spec says nothing of this one, so it is only pending.
    fn lag_from(&self, condition: &Condition, severity: Severity) -> Lag {
        if self.is_other_generation(condition.observed_generation) {
            return Lag::pending(format!(
                "has not acted on its latest spec, and last said: {}",
                condition.explanation()
            ));
        }
        Lag { severity, cause: condition.explanation().to_owned() }
    }

    fn failed_work(&self) -> Option<Lag> {
        let failure = change::async_failure(self.object);
        match failure.as_ref().or_else(|| self.false_condition(SYNCED)) {
            Some(failure) => Some(self.lag_from(failure, Severity::Failing)),
            None => Some(self.lag_from(self.false_condition(ASYNC_OPERATION)?, Severity::Pending)),
        }
    }

    fn old_value(&self) -> Option<Lag> {
        let mut cause = format!("status.atProvider does not show the new {} yet", change::awaited_field(self.object)?);
        // A failure that repeats word for word keeps its time, so one from before the edit may be this edit's too.
        if let Some(failure) = self.false_condition(LAST_ASYNC_OPERATION) {
            cause += &format!(", and the last operation ended with: {}", failure.explanation());
        }
        Some(Lag::pending(cause))
    }

    /// ACK's kinds have `ACK.ResourceSynced` in place of `Synced`. It also says whether they have converged.
    fn unsynced_state(&self) -> Option<Lag> {
        let synced = self.condition(Dialect::ACK.synced).filter(|synced| !synced.is_true())?;
        let severity = match synced.reason.as_str() {
            reasons::RECONCILE_ERROR | reasons::RECONCILE_PAUSED => Severity::Failing,
            reasons::UPDATE_RESTRICTED => return None,
            _ => Severity::Pending,
        };
        Some(self.lag_from(synced, severity))
    }

    fn unfinished_work(&self) -> Option<Lag> {
        let behind = self.false_condition(UP_TO_DATE)?;
        let severity = match behind.reason.as_str() {
            reasons::UPDATE_FAILED | reasons::RESOURCE_FAILING | reasons::FIELD_CONFLICT => Severity::Failing,
            reason if reasons::LAGGING.contains(&reason) => Severity::Pending,
            _ => return None,
        };
        Some(self.lag_from(behind, severity))
    }

    fn older_generation(&self) -> Option<Lag> {
        let on_conditions = [READY, SYNCED].map(|r#type| self.condition(r#type)?.observed_generation);
        let mut reported = on_conditions.into_iter().chain([self.object["status"]["observedGeneration"].as_i64()]);
        reported.any(|seen| self.is_other_generation(seen)).then(|| Lag::pending("has not acted on its latest spec"))
    }

    fn stalled(&self) -> Option<Lag> {
        let cause = match (self.condition(STALLED), readiness::of_builtin(self.object)) {
            (Some(stalled), _) if stalled.is_true() && !self.is_other_generation(stalled.observed_generation) => {
                stalled.explanation().to_owned()
            }
            (_, Some(Readiness::Failed(why))) => why,
            _ => return None,
        };
        Some(Lag { severity: Severity::Stalled, cause })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn widget(status: Value) -> Value {
        json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"generation": 2}, "status": status})
    }

    fn saying(r#type: &str, status: &str, reason: &str, generation: i64) -> Value {
        widget(
            json!({"conditions": [{"type": r#type, "status": status, "reason": reason, "observedGeneration": generation}]}),
        )
    }

    #[test]
    fn what_counts_as_lag() {
        use Severity::*;
        let cases = [
            (widget(json!({})), None),
            (widget(json!({"observedGeneration": 2})), None),
            (widget(json!({"observedGeneration": "7d4b9c"})), None),
            (widget(json!({"observedGeneration": -1})), Some(Pending)),
            (saying("Synced", "True", "ReconcileSuccess", 1), Some(Pending)),
            (saying("Ready", "True", "Available", 1), Some(Pending)),
            (saying("Ready", "False", "Creating", 2), None),
            (saying("Healthy", "True", "Fine", 1), None),
            (saying("Synced", "False", "ReconcileError", 2), Some(Failing)),
            (saying("Synced", "False", "ReconcileError", 1), Some(Pending)),
            (saying("ACK.ResourceSynced", "False", "ReconcilePaused", 2), Some(Failing)),
            (saying("ACK.ResourceSynced", "False", "CatchingUp", 2), Some(Pending)),
            (saying("LastAsyncOperation", "False", "AsyncUpdateFailure", 2), Some(Failing)),
            (saying("AsyncOperation", "False", "Ongoing", 2), Some(Pending)),
            (saying("UpToDate", "False", "UpdateRequested", 2), Some(Pending)),
            (saying("UpToDate", "False", "ResourceFailing", 2), Some(Failing)),
            (saying("UpToDate", "False", "FieldConflict", 2), Some(Failing)),
            (saying("UpToDate", "False", "UpdateRestricted", 2), None),
        ];
        for (object, expected) in cases {
            assert_eq!(Lag::of(&object, true).map(|lag| lag.severity), expected, "{object}");
        }
    }

    #[test]
    fn generations_mean_nothing_without_a_status_subresource() {
        assert_eq!(Lag::of(&widget(json!({"observedGeneration": 1})), false), None);
    }

    #[test]
    fn stalled_counts_only_for_the_current_generation() {
        assert_eq!(Lag::of_unready(&saying("Stalled", "True", "Broken", 2)).severity, Severity::Stalled);
        assert_eq!(Lag::of_unready(&saying("Stalled", "True", "Broken", 1)).severity, Severity::Pending);
    }
}
