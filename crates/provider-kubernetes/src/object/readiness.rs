//! An Object's readiness policy, on the rules that composites use. Nothing here does I/O.

use std::borrow::Cow;

use plumb_managed::Failure;
use plumb_object::ObjectExt;
use plumb_status::cel::{self, Query};
use plumb_status::readiness::{self, Readiness};
use plumb_status::{Lag, Severity, change};
use serde_json::Value;

use super::accessors::invalid;
use crate::api::object::{Readiness as Spec, ReadinessPolicy};

const QUERY: &str = "spec.readiness.celQuery";

/// A query beside its text, kept between reconciles because parsing costs more than all the rest of one.
pub(super) struct CachedQuery(String, Query);

/// How the readiness of a target is decided.
pub(super) enum ReadinessCheck {
    Existence,
    Rule(fn(&Value) -> Readiness),
    Query(Query),
}

impl ReadinessCheck {
    pub(super) fn new(spec: &Spec, remembered: &mut Option<CachedQuery>) -> Result<Self, Failure> {
        let text = spec.cel_query.as_deref().unwrap_or_default();
        let known = remembered.take().filter(|CachedQuery(old, _)| old == text);
        Ok(match spec.policy {
            ReadinessPolicy::SuccessfulCreate => Self::Existence,
            ReadinessPolicy::DeriveFromObject => Self::Rule(readiness::derive),
            ReadinessPolicy::AllTrue => Self::Rule(readiness::all_true),
            ReadinessPolicy::DeriveFromCelQuery => {
                let query = match known {
                    Some(CachedQuery(_, query)) => query,
                    None => Query::compile(text).map_err(|error| invalid(format!("{QUERY}: {error}")))?,
                };
                *remembered = Some(CachedQuery(text.to_owned(), query.clone()));
                Self::Query(query)
            }
        })
    }

    /// The readiness of a target. `has_status` says whether its kind has a status subresource, and `may_update`
    /// whether the Object may edit it. One that may not has no edit to wait for, and could not end the wait.
    pub(super) fn evaluate(&self, target: &Value, has_status: bool, may_update: bool) -> Readiness {
        // Without the subresource, writing the status raises the generation, so the status would always look behind.
        let mut comparable = Cow::Borrowed(target);
        if !has_status && target.generation().is_some() && target["status"].is_object() {
            comparable.to_mut().remove_metadata("generation");
        }
        let verdict = readiness::being_deleted(target).unwrap_or_else(|| match self {
            Self::Existence => Readiness::Ready,
            Self::Rule(rule) => rule(&comparable),
            Self::Query(query) => match query.holds(target) {
                Ok(true) => readiness::behind(&comparable).map_or(Readiness::Ready, Readiness::CatchingUp),
                Ok(false) => Readiness::NotReady(format!("{QUERY} is false")),
                Err(error @ cel::Error::TooCostly) => Readiness::Failed(format!("{QUERY}: {error}")),
                Err(error) => Readiness::NotReady(format!("{QUERY}: {error}")),
            },
        });
        if verdict != Readiness::Ready || !may_update || !change::is_tracked(target) {
            return verdict;
        }
        // A managed resource is Ready throughout an update. Its own words may quote a Secret, so they are left out.
        let severity = match self {
            Self::Existence => None,
            Self::Rule(_) => Lag::of(target, has_status).map(|lag| lag.severity),
            // Which conditions matter is for the query to say.
            Self::Query(_) => change::awaited_field(target).map(|_| Severity::Pending),
        };
        match severity {
            None => verdict,
            Some(Severity::Pending) => Readiness::CatchingUp("its provider has not carried out its latest spec".into()),
            Some(_) => Readiness::CatchingUp("its provider reports an error".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(query: &str, status: Value) -> Readiness {
        let spec = Spec { policy: ReadinessPolicy::DeriveFromCelQuery, cel_query: Some(query.into()) };
        ReadinessCheck::new(&spec, &mut None).unwrap().evaluate(
            &json!({"metadata": {"generation": 2}, "status": status}),
            true,
            true,
        )
    }

    #[test]
    fn a_query_is_not_believed_about_an_older_generation() {
        assert_eq!(evaluate("object.status.ready", json!({"ready": true, "observedGeneration": 2})), Readiness::Ready);
        let stale = evaluate("object.status.ready", json!({"ready": true, "observedGeneration": 1}));
        assert!(matches!(stale, Readiness::CatchingUp(_)));
    }

    #[test]
    fn a_kind_without_a_status_subresource_reports_no_generation() {
        let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
        let target = json!({"metadata": {"generation": 2}, "status": status});
        let is_ready = |has_status| {
            ReadinessCheck::Rule(readiness::derive).evaluate(&target, has_status, true) == Readiness::Ready
        };
        assert_eq!([true, false].map(is_ready), [false, true]);
    }

    #[test]
    fn a_managed_resource_is_awaited_only_by_an_object_that_may_update_it_and_by_a_query_only_for_an_edit() {
        let database = |synced: &str| {
            let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "Synced", "status": synced}]);
            let status = json!({"atProvider": {"size": 1}, "conditions": conditions});
            json!({"metadata": {"name": "db"}, "spec": {"forProvider": {"size": 1}}, "status": status})
        };
        let (paused, mut edited) = (database("False"), database("True"));
        edited["spec"]["forProvider"]["size"] = json!(2);
        change::record(&mut edited, &database("True"), jiff::Timestamp::UNIX_EPOCH);

        let checks = [ReadinessCheck::Rule(readiness::derive), ReadinessCheck::Query(Query::compile("true").unwrap())];
        let are_ready = |target: &Value, may_update| {
            checks.each_ref().map(|check| check.evaluate(target, true, may_update) == Readiness::Ready)
        };
        assert_eq!(are_ready(&paused, true), [false, true]);
        assert_eq!(are_ready(&edited, true), [false, false]);
        assert_eq!(are_ready(&paused, false), [true, true]);
        assert_eq!(are_ready(&edited, false), [true, true]);
    }

    #[test]
    fn a_missing_field_may_yet_come_but_a_query_that_costs_too_much_has_failed() {
        assert!(
            matches!(evaluate("object.status.ready", json!({})), Readiness::NotReady(why) if why.contains("column"))
        );
        let costly = "object.status.all(a, object.status.all(b, object.status.all(c, true)))";
        assert!(matches!(evaluate(costly, json!(vec![0; 200])), Readiness::Failed(_)));
    }
}
