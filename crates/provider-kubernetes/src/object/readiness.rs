//! An Object's readiness policy, on the rules that composites use. Nothing here does I/O.

use std::borrow::Cow;

use plumb_managed::Failure;
use plumb_status::cel::{self, Query};
use plumb_status::readiness::{self, Readiness};
use serde_json::Value;

use super::invalid;
use crate::api::object::{Readiness as Spec, ReadinessPolicy};

const QUERY: &str = "spec.readiness.celQuery";

/// A query beside its text, kept between passes because parsing costs more than all the rest of one.
pub(super) struct Compiled(String, Query);

pub(super) enum Judge {
    Existence,
    Rule(fn(&Value) -> Readiness),
    Query(Query),
}

impl Judge {
    pub(super) fn new(spec: &Spec, remembered: &mut Option<Compiled>) -> Result<Self, Failure> {
        let text = spec.cel_query.as_deref().unwrap_or_default();
        let known = remembered.take().filter(|Compiled(old, _)| old == text);
        Ok(match spec.policy {
            ReadinessPolicy::SuccessfulCreate => Self::Existence,
            ReadinessPolicy::DeriveFromObject => Self::Rule(readiness::derive),
            ReadinessPolicy::AllTrue => Self::Rule(readiness::all_true),
            ReadinessPolicy::DeriveFromCelQuery => {
                let query = known.map_or_else(|| Query::compile(text), |Compiled(_, query)| Ok(query));
                let query = query.map_err(|error| invalid(format!("{QUERY}: {error}")))?;
                *remembered = Some(Compiled(text.to_owned(), query.clone()));
                Self::Query(query)
            }
        })
    }

    /// Without a status subresource, writing the status raises the generation, so what it reports is always behind.
    pub(super) fn verdict(&self, target: &Value, has_status: bool) -> Readiness {
        let mut dated = Cow::Borrowed(target);
        if !has_status && target["metadata"]["generation"].is_number() && target["status"].is_object() {
            dated.to_mut()["metadata"]["generation"].take();
        }
        readiness::being_deleted(target).unwrap_or_else(|| match self {
            Self::Existence => Readiness::Ready,
            Self::Rule(rule) => rule(&dated),
            Self::Query(query) => match query.holds(target) {
                Ok(true) => readiness::behind(&dated).map_or(Readiness::Ready, Readiness::CatchingUp),
                Ok(false) => Readiness::NotReady(format!("{QUERY} is false")),
                Err(error @ cel::Error::TooCostly) => Readiness::Failed(format!("{QUERY}: {error}")),
                Err(error) => Readiness::NotReady(format!("{QUERY}: {error}")),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(query: &str, status: Value) -> Readiness {
        let spec = Spec { policy: ReadinessPolicy::DeriveFromCelQuery, cel_query: Some(query.into()) };
        Judge::new(&spec, &mut None).unwrap().verdict(&json!({"metadata": {"generation": 2}, "status": status}), true)
    }

    #[test]
    fn a_query_is_not_believed_about_an_older_generation() {
        assert_eq!(verdict("object.status.ready", json!({"ready": true, "observedGeneration": 2})), Readiness::Ready);
        let stale = verdict("object.status.ready", json!({"ready": true, "observedGeneration": 1}));
        assert!(matches!(stale, Readiness::CatchingUp(_)));
    }

    #[test]
    fn a_kind_without_a_status_subresource_reports_no_generation() {
        let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
        let target = json!({"metadata": {"generation": 2}, "status": status});
        let is_ready = |has_status| Judge::Rule(readiness::derive).verdict(&target, has_status) == Readiness::Ready;
        assert_eq!([true, false].map(is_ready), [false, true]);
    }

    #[test]
    fn a_missing_field_may_yet_come_but_a_query_that_costs_too_much_has_failed() {
        assert!(
            matches!(verdict("object.status.ready", json!({})), Readiness::NotReady(why) if why.contains("column"))
        );
        let costly = "object.status.all(a, object.status.all(b, object.status.all(c, true)))";
        assert!(matches!(verdict(costly, json!(vec![0; 200])), Readiness::Failed(_)));
    }
}
