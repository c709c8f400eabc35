//! How a family of kinds spells the contract.

use crate::types::{READY, SYNCED};
use crate::{Activity, Condition, ConditionStatus, reasons};

/// What differs in the conditions of a family of kinds. Reports always say `Synced`, and the merge translates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// The type that stands for `Synced`.
    pub synced: &'static str,
    /// Whether the `synced` condition is about state, and so Unknown after an error that will be retried.
    pub synced_is_state: bool,
    /// Conditions whose types start like this stay once they are set.
    pub lasting_prefix: Option<&'static str>,
    /// A condition that is listed before `Ready`, for readers who go by the first that they understand.
    pub before_ready: Option<&'static str>,
}

impl Dialect {
    /// The dialect of Crossplane's kinds.
    pub const CROSSPLANE: Self =
        Self { synced: SYNCED, synced_is_state: false, lasting_prefix: None, before_ready: None };

    /// The dialect of the kinds of AWS Controllers for Kubernetes.
    pub const ACK: Self = Self {
        synced: "ACK.ResourceSynced",
        synced_is_state: true,
        lasting_prefix: Some("ACK."),
        before_ready: Some("ACK.Terminal"),
    };

    /// A condition of a report, as this dialect spells it.
    pub(crate) fn translate(&self, stated: &Condition, activity: &Activity) -> Condition {
        if stated.r#type != SYNCED {
            return stated.clone();
        }
        let is_retried = stated.reason == reasons::RECONCILE_ERROR && !matches!(activity, Activity::Stalled { .. });
        let status = if self.synced_is_state && is_retried { ConditionStatus::Unknown } else { stated.status };
        Condition { r#type: self.synced.into(), status, ..stated.clone() }
    }

    pub(crate) fn is_lasting(&self, r#type: &str) -> bool {
        self.lasting_prefix.is_some_and(|prefix| r#type.starts_with(prefix))
    }

    /// Moves the `before_ready` condition in front of `Ready`.
    pub(crate) fn arrange(&self, conditions: &mut [Condition]) {
        let place = |r#type| conditions.iter().position(|condition| condition.r#type == r#type);
        if let Some(ready) = place(READY)
            && let Some(leading) = self.before_ready.and_then(place)
            && ready < leading
        {
            conditions[ready..=leading].rotate_right(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{PreviousStatus, Report};

    fn after(reports: &[Report]) -> Vec<String> {
        let mut object = json!({"metadata": {"generation": 1}, "status": Value::Null});
        for report in reports {
            let owned = object["status"].clone();
            let previous = PreviousStatus { object: &object, owned: &owned, root_generation: true };
            object["status"] = report.merge_in(Dialect::ACK, previous, "now");
        }
        Condition::all_of(&object).iter().map(|it| format!("{}={:?}", it.r#type, it.status)).collect()
    }

    #[test]
    fn synced_goes_by_another_name_and_is_about_state() {
        assert_eq!(after(&[Report::ready()]), ["ACK.ResourceSynced=True", "Ready=True", "UpToDate=True"]);
        let first = |report| after(&[Report::ready(), report]).remove(0);
        assert_eq!(first(Report::failed("no")), "ACK.ResourceSynced=Unknown");
        assert_eq!(first(Report::stalled("Broken", "no")), "ACK.ResourceSynced=False");
        assert_eq!(first(Report::paused("paused")), "ACK.ResourceSynced=False");
    }

    #[test]
    fn a_late_terminal_condition_goes_before_ready_and_stays() {
        let terminal = Report::ready().with(Condition::new("ACK.Terminal", false, "None"));
        assert_eq!(
            after(&[Report::ready(), terminal, Report::ready()]),
            ["ACK.ResourceSynced=True", "ACK.Terminal=False", "Ready=True", "UpToDate=True"],
        );
    }
}
