//! The requests of a survey: one page of pods, and the events of the few objects whose status does not say enough.

use plumb_client::ApiError;
use plumb_object::{ObjectExt, TypeRef};
use serde_json::Value;

use super::{Gap, MAX_READ, Survey, selector};
use crate::Session;
use crate::event::events_about;
use crate::session::{Filter, Scope, is_forbidden};

/// Surveys a workload, a package revision or a pod. What cannot be read shows as a gap.
pub(crate) async fn survey(session: &Session, owner: &Value) -> Survey {
    let mut survey = with_pods(session, owner).await;
    let mut read = Vec::new();
    for object in Vec::from_iter(survey.in_need_of_events(owner)) {
        let events = events_about(session, object).await.map_err(|error| gap("events", &error));
        read.push((object.uid().to_owned(), events));
    }
    for (uid, events) in read {
        survey.add_events(uid, events);
    }
    survey
}

async fn with_pods(session: &Session, owner: &Value) -> Survey {
    let kind = session.catalog().get(&TypeRef::new("v1", "Pod")).cloned();
    let Some((kind, selector)) = kind.zip(selector(owner)) else { return Survey::of(owner, Vec::new()) };
    match session.first_page(&Scope::new(kind, owner.namespace()), &Filter::Labels(selector), MAX_READ).await {
        Ok((pods, has_more)) => {
            let mut survey = Survey::of(owner, pods);
            if has_more {
                survey.gaps.insert(owner.uid().to_owned(), Gap::Truncated);
            }
            survey
        }
        Err(error) => Survey::lacking(owner, gap("pods", &error)),
    }
}

fn gap(resource: &'static str, error: &ApiError) -> Gap {
    if is_forbidden(error) { Gap::Forbidden(resource) } else { Gap::Failed(resource, error.to_string()) }
}
