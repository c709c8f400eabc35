//! Carries out a plan against the cluster.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use plumb_api::xrd::is_composing_category;
use plumb_client::{Api, ApiError, Object};
use plumb_compose::{Child, Composite, KindFacts, Outcome, Plan, changed_at, normalise, stamp};
use plumb_function::Document;
use plumb_function::protocol::State;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::job;
use serde_json::Value;

use super::host::api_or_wait;
use super::in_parallel;
use super::observe::{self, CHILDREN, Detail};

/// The clients for the kinds that a pipeline has returned.
pub(super) struct Apis(HashMap<TypeRef, Result<Api, ApiError>>);

impl Apis {
    pub(super) async fn discover(ctx: &ReconcileContext, desired: &State) -> Self {
        let mut apis = HashMap::new();
        for resource in desired.resources.values() {
            if let Entry::Vacant(unknown) = apis.entry(ObjectRef::to(&resource.resource).r#type) {
                let api = api_or_wait(ctx, unknown.key()).await;
                unknown.insert(api);
            }
        }
        Self(apis)
    }

    pub(super) fn facts(&self, r#type: &TypeRef) -> Result<KindFacts, String> {
        let api = self.get(r#type).map_err(|error| error.to_string())?;
        Ok(KindFacts {
            namespaced: Some(api.is_namespaced()),
            has_status: api.has_status(),
            composes: api.categories().iter().any(|it| is_composing_category(it)),
        })
    }

    pub(super) fn get(&self, r#type: &TypeRef) -> Result<&Api, ApiError> {
        let unknown = || ApiError::UnknownKind { r#type: r#type.clone(), nearest: None };
        self.0.get(r#type).ok_or_else(unknown)?.as_ref().map_err(ApiError::clone)
    }
}

/// What one child needs.
enum Need {
    Nothing(Document),
    Apply { api: Api, manifest: Value, live: Option<Arc<Object>> },
}

/// The applies that a plan comes down to, once it has been compared with what exists.
pub(super) struct Applies {
    manager: String,
    needs: Vec<(String, Need)>,
}

impl Applies {
    /// Writes nothing. It takes the manifests out of the plan, and refuses children that something else controls.
    pub(super) async fn work_out(
        ctx: &ReconcileContext,
        composite: &Composite<'_>,
        apis: &Apis,
        plan: &mut Plan,
    ) -> Self {
        let manager = composite.child_manager();
        let (mut needs, mut refusals) = (Vec::new(), Vec::new());
        // Most are answered from memory, but after a restart each that the server rewrites costs a dry run.
        let questions = plan.children.iter_mut().map(|child| need(ctx, composite, apis, &manager, child)).collect();
        for (answer, child) in in_parallel(questions).await.into_iter().zip(&plan.children) {
            match answer {
                Ok(need) => needs.push((child.key.clone(), need)),
                Err(why) => refusals.push((child.key.clone(), why)),
            }
        }
        refusals.iter().for_each(|(key, why)| plan.refuse(key, why));
        let mut applies = Self { manager, needs };
        if plan.children.iter().any(|child| !child.awaits().is_empty()) {
            applies.withhold_behind_changes(plan);
        }
        applies
    }

    fn withhold_behind_changes(&mut self, plan: &mut Plan) {
        let unchanged = self.needs.iter().filter(|(_, need)| matches!(need, Need::Nothing(_)));
        let unchanged: HashSet<&str> = unchanged.map(|(key, _)| key.as_str()).collect();
        plan.withhold_behind(|key| !unchanged.contains(key));
        let withheld: HashSet<&String> = plan.withheld.iter().map(|withheld| &withheld.child.key).collect();
        self.needs.retain(|(key, _)| !withheld.contains(key));
    }

    pub(super) fn any(&self) -> bool {
        self.needs.iter().any(|(_, need)| matches!(need, Need::Apply { .. }))
    }

    pub(super) fn any_creates(&self) -> bool {
        self.needs.iter().any(|(_, need)| matches!(need, Need::Apply { live: None, .. }))
    }

    /// Each child that changes is stamped with the composite's generation. It fails only if a new pass must follow.
    pub(super) async fn send(
        self,
        ctx: &ReconcileContext,
        generation: i64,
        detail: Detail,
    ) -> Result<Outcome, ReconcileError> {
        let (mut outcome, mut requests) = (Outcome::default(), Vec::new());
        let manager = &self.manager;
        for (key, need) in self.needs {
            match need {
                Need::Nothing(live) => drop(outcome.children.insert(key, Ok(live))),
                Need::Apply { api, mut manifest, live } => requests.push(Box::pin(async move {
                    stamp(&mut manifest, Some(generation));
                    let applied = apply(ctx, &api, manager, &manifest, live.as_deref()).await;
                    (key, live, applied)
                })),
            }
        }
        for (key, live, applied) in in_parallel(requests).await {
            if matches!(applied, Err(ReconcileError::Stale)) {
                return Err(ReconcileError::Stale);
            }
            let is_news =
                |applied: &Object| live.is_none_or(|live| applied.resource_version() != live.resource_version());
            outcome.changed |= applied.as_deref().is_ok_and(is_news);
            let child = applied.and_then(|applied| Ok(detail.of(&applied)?.into()));
            outcome.children.insert(key, child.map_err(|error| error.to_string()));
        }
        Ok(outcome)
    }
}

/// An apply both creates and updates. Two must not turn into the other: a creation could overwrite a child that has
/// just been restored, and an update could run a finished Job again that has just been removed.
async fn apply(
    ctx: &ReconcileContext,
    api: &Api,
    manager: &str,
    manifest: &Value,
    live: Option<&Object>,
) -> Result<Arc<Object>, ReconcileError> {
    let is_finished_job =
        |live: &Object| api.r#type().kind == "Job" && live.content().is_ok_and(|it| job::is_finished(&it));
    if live.is_none_or(is_finished_job) {
        ctx.apply_over(api, manager, manifest, live).await
    } else {
        Ok(ctx.apply(api, manager, manifest).await?)
    }
}

async fn need(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    apis: &Apis,
    manager: &str,
    child: &mut Child,
) -> Result<Need, String> {
    if let Some(finished) = child.finished.take() {
        return Ok(Need::Nothing(finished));
    }
    let unreadable = |error: ReconcileError| format!("cannot be read: {error}");
    let api = apis.get(&child.reference.r#type).map_err(|error| unreadable(error.into()))?;
    let mut manifest = take(&mut child.manifest);
    normalise(&mut manifest);
    // A child is judged as the functions saw it, or their verdict on one version would be put on another.
    let live = ctx
        .get_as_seen(api, &observe::key(api, &child.reference), CHILDREN)
        .await
        .map_err(|error| unreadable(error.into()))?;
    let Some(live) = live else { return Ok(Need::Apply { api: api.clone(), manifest, live: None }) };
    let json = Document::from(Detail::Content.of(&live).map_err(|error| unreadable(error.into()))?);
    if let Some(rival) = composite.rival_for(&json) {
        return Err(format!("is controlled by {rival}"));
    }
    stamp(&mut manifest, changed_at(&json));
    let differs = ctx.would_change(api, manager, &manifest, &live).await.map_err(unreadable)?;
    Ok(if differs { Need::Apply { api: api.clone(), manifest, live: Some(live) } } else { Need::Nothing(json) })
}
