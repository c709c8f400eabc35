//! Server-side apply, with the repairs without which it would be refused, or leave behind a field that it drops.
//!
//! An object that needs no repair costs one request. [`crate::ownership`] decides what a repair changes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use http::{Method, StatusCode};
use plumb_object::ObjectExt;
use plumb_object::json::{items, text};
use serde_json::{Value, json};

use super::{Api, NO_WARNINGS};
use crate::ownership::{self, Applier, Emptied};
use crate::path::escape;
use crate::precondition::require_version;
use crate::{ApiError, Key, Object, depth, discovery};

const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// One apply may need each kind of repair, and each repair may meet another writer.
const MAX_ATTEMPTS: usize = 5;

/// How to make a server-side apply, which is always forced.
#[derive(Clone, Copy)]
struct ApplyParams<'a> {
    manager: &'a str,
    status: bool,
    dry_run: bool,
}

impl<'a> ApplyParams<'a> {
    fn applier(self) -> Applier<'a> {
        Applier { manager: self.manager, status: self.status }
    }
}

/// One apply that is not a dry run.
struct RepairingApply<'a> {
    api: &'a Api,
    params: ApplyParams<'a>,
    key: Key,
    body: Cow<'a, Value>,
}

impl Api {
    /// Applies an object on the server, whether or not that changes it.
    pub async fn apply(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(ApplyParams { manager, status: false, dry_run: false }, object).await
    }

    /// What [`Api::apply`] would return. It changes nothing.
    pub async fn try_apply(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(ApplyParams { manager, status: false, dry_run: true }, object).await
    }

    /// Applies a person's manifest as `kubectl apply --server-side` does: an unknown field is refused, and nothing is
    /// repaired. `key` has the namespace for a manifest that names none.
    pub async fn apply_strictly(&self, manager: &str, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path =
            format!("{}?force=true&fieldValidation=Strict&fieldManager={}", self.object_path(key)?, escape(manager));
        Ok(self.observe(self.write(Method::PATCH, path, APPLY_PATCH, object).await?))
    }

    /// Applies the status of an object. Clippy keeps it for the runtime's status writer.
    pub async fn apply_status(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(ApplyParams { manager, status: true, dry_run: false }, object).await
    }

    /// What [`Api::apply_status`] would return. It changes nothing.
    pub async fn try_apply_status(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(ApplyParams { manager, status: true, dry_run: true }, object).await
    }

    /// Whether an apply would change more than who owns which field. One that the server refuses counts as a change.
    pub async fn would_alter(&self, manager: &str, object: &Value, live: &Object) -> bool {
        let Ok(tried) = self.try_apply(manager, object).await else { return true };
        match (tried.without_managed_fields(), live.without_managed_fields()) {
            (Ok(tried), Ok(live)) => tried != live,
            _ => true,
        }
    }

    async fn apply_with(&self, params: ApplyParams<'_>, object: &Value) -> Result<Arc<Object>, ApiError> {
        depth::check_apply(object, params.status)?;
        let key = self.key_of(object);
        // Boxed, since every reconcile's future has room for all that it might await.
        if params.dry_run {
            return Box::pin(self.dry_run(params, &key, object)).await;
        }
        Box::pin(RepairingApply { api: self, params, key, body: Cow::Borrowed(object) }.run()).await
    }

    /// The bare request, without repairs.
    async fn send_apply(&self, params: ApplyParams<'_>, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!(
            "{}{}?force=true&{NO_WARNINGS}&fieldManager={}{}",
            self.object_path(&self.key_of(object))?,
            if params.status { "/status" } else { "" },
            escape(params.manager),
            if params.dry_run { "&dryRun=All" } else { "" },
        );
        let applied = self.write(Method::PATCH, path, APPLY_PATCH, object).await?;
        Ok(if params.dry_run { applied } else { self.observe(applied) })
    }

    /// Whether the server also serves this kind under another `apiVersion`.
    async fn is_served_as(&self, api_version: &str) -> Result<bool, ApiError> {
        let resources = discovery::resources_in(&self.0.transport, api_version).await?;
        Ok(resources.iter().any(|resource| resource.plural == self.plural()))
    }

    /// A dry run may repair nothing, so the collections that the server cannot empty are emptied in its answer.
    async fn dry_run(&self, params: ApplyParams<'_>, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let refusal = match self.send_apply(params, object).await {
            Err(refusal) if is_about_null(&refusal) => refusal,
            answer => return answer,
        };
        let Some(live) = self.get(key).await? else { return Err(refusal) };
        let live = live.json()?;
        let emptied = Emptied::find(params.applier(), &live, object);
        if emptied.is_empty() {
            return Err(refusal);
        }
        let tried = self.send_apply(params, &emptied.unchanged_in(object, &live)).await?.json()?;
        self.decode_str(&Emptied::find(params.applier(), &tried, object).cleared(&tried).to_string())
    }

    /// The object's `managedFields` with those that it had before they were cleared, if that took ours and this process
    /// saw it happen. Nothing else tells which fields were ours.
    pub fn restored_managed_fields(&self, live: &Object, manager: &str, status: bool) -> Option<Vec<Value>> {
        let former = self.attached_cache()?.former_managed_fields(live.key())?;
        let present = live.managed_fields();
        if present.applied_by(manager, status).is_some() || former.applied_by(manager, status).is_none() {
            return None;
        }
        let mut entries = present.parsed();
        ownership::add_former(&mut entries, former.parsed());
        Some(entries)
    }

    /// Gives this version of an object other `managedFields`. Returns nothing if it has just those.
    ///
    /// The server cannot read a list that has an entry under a retired API version, so all such entries are moved.
    pub async fn set_managed_fields(
        &self,
        live: &Object,
        entries: Vec<Value>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let current = &self.r#type().api_version;
        let versions: BTreeSet<&str> = entries.iter().map(|entry| text(&entry["apiVersion"])).collect();
        let mut retired = Vec::new();
        for version in versions {
            if version != current && !self.is_served_as(version).await? {
                retired.push(version.to_owned());
            }
        }
        let entries = ownership::move_to_version(entries, &retired, current);
        if entries == live.managed_fields().parsed() {
            return Ok(None);
        }
        self.merge(live, json!({"metadata": {"managedFields": entries}})).await.map(Some)
    }
}

impl RepairingApply<'_> {
    async fn run(mut self) -> Result<Arc<Object>, ApiError> {
        let mut live = self.api.attached_cache().and_then(|cache| cache.get(&self.key));
        let mut refusal = None;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let repaired = match live.as_deref().filter(|live| self.is_meant_for(live)) {
                Some(live) => self.repair(live, refusal.as_ref()).await,
                None => Ok(false),
            };
            let is_last = attempts == MAX_ATTEMPTS;
            match (repaired, &refusal) {
                // The repair was worked out on a stale version. The apply itself finds out whether that matters.
                (Err(error), _) if !is_last && (error.is_conflict() || error.is_not_found()) => {
                    live = self.api.get(&self.key).await?;
                    continue;
                }
                (Err(error), _) => return Err(error),
                // With nothing to repair, the refusal stands.
                (Ok(false), Some(refusal)) if live.as_deref().is_none_or(|live| self.is_meant_for(live)) => {
                    return Err(refusal.clone());
                }
                (Ok(_), _) => {}
            }
            match self.api.send_apply(self.params, &self.body).await {
                Ok(applied) => return self.replace_nulls(applied).await,
                Err(error) if !is_last && self.may_be_repaired(&error, live.as_deref()) => refusal = Some(error),
                Err(error) => return Err(error),
            }
            live = self.api.get(&self.key).await?;
        }
    }

    /// An apply that names another version conflicts, and must change nothing on the way.
    fn is_meant_for(&self, live: &Object) -> bool {
        let required = self.body.resource_version();
        required.is_empty() || required == live.resource_version()
    }

    /// Moves the apply's precondition, if it has one, past a write of our own.
    fn advance_precondition(&mut self, written: &Object) {
        if !self.body.resource_version().is_empty() {
            require_version(self.body.to_mut(), written);
        }
    }

    fn may_be_repaired(&self, refusal: &ApiError, live: Option<&Object>) -> bool {
        let is_copied = || live.is_some_and(|live| self.params.applier().is_copied_in(&live.managed_fields()));
        is_about_null(refusal) || is_about_version(refusal) || (refusal.is_invalid() && is_copied())
    }

    /// Makes one repair, if any is needed, and returns whether it did.
    async fn repair(&mut self, live: &Object, refusal: Option<&ApiError>) -> Result<bool, ApiError> {
        let mut repaired = self.repair_managed_fields(live, refusal).await?;
        if repaired.is_none() && refusal.is_some_and(is_about_null) {
            repaired = self.empty_collections(live).await?;
        }
        if let Some(written) = &repaired {
            self.advance_precondition(written);
        }
        Ok(repaired.is_some())
    }

    async fn repair_managed_fields(
        &self,
        live: &Object,
        refusal: Option<&ApiError>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let ApplyParams { manager, status, .. } = self.params;
        let applier = self.params.applier();
        let managers = live.managed_fields();
        let version = &self.api.r#type().api_version;
        // A status is worked out from the fields that its writer owns, so that writer restores them beforehand.
        let restored = if status { None } else { self.api.restored_managed_fields(live, manager, false) };
        let ended =
            if status { ownership::ended_conditions(&*live.content_to_limit()?, &self.body["status"]) } else { vec![] };
        let our_set = managers.applied_by(manager, status).unwrap_or_default();
        let is_in_order = refusal.is_none()
            && restored.is_none()
            && ended.iter().all(|r#type| ownership::mentions_condition(our_set, r#type))
            && !managers.is_applied_in_another_version(manager, status, version)
            && !applier.is_copied_in(&managers);
        if is_in_order {
            return Ok(None);
        }

        let mut entries = restored.unwrap_or_else(|| managers.parsed());
        applier.claim_conditions(&mut entries, &ended, version);
        if !status {
            ownership::share_resolved(&mut entries, &self.body, &*live.content()?);
        }
        applier.take_dropped(&mut entries, &self.body, &refusal.map(ApiError::to_string).unwrap_or_default());
        match self.api.set_managed_fields(live, entries).await {
            // A policy that refuses the object as it stands may well accept the apply.
            Err(error @ ApiError::Refused { code: 400 | 403 | 422, .. }) => {
                tracing::warn!(%error, "cannot repair managedFields, so a field that is no longer applied may stay");
                self.remove_conditions(live, &ended).await
            }
            repaired => repaired,
        }
    }

    /// Removes conditions by a patch of the status, for an object whose `managedFields` cannot be patched.
    #[expect(clippy::disallowed_methods, reason = "a repair on behalf of `apply_status`")]
    async fn remove_conditions(&self, live: &Object, types: &[&str]) -> Result<Option<Arc<Object>>, ApiError> {
        if types.is_empty() {
            return Ok(None);
        }
        let object = live.content_to_limit()?;
        let all = items(&object["status"]["conditions"]);
        let kept: Vec<&Value> = all.iter().filter(|entry| !types.contains(&text(&entry["type"]))).collect();
        self.api.merge_status(live, json!({"status": {"conditions": kept}})).await.map(Some)
    }

    #[expect(clippy::disallowed_methods, reason = "a repair on behalf of `apply_status`")]
    async fn empty_collections(&self, live: &Object) -> Result<Option<Arc<Object>>, ApiError> {
        let object = live.json()?;
        let emptied = Emptied::find(self.params.applier(), &object, &self.body);
        if emptied.is_empty() {
            return Ok(None);
        }
        // If the rest of the apply is refused, this part of it must not happen either.
        let dry_run = ApplyParams { dry_run: true, ..self.params };
        match self.api.send_apply(dry_run, &emptied.unchanged_in(&self.body, &object)).await {
            Err(error) if !is_about_null(&error) => return Err(error),
            _ => {}
        }
        let patch = emptied.patch(&object);
        let patched = if self.params.status {
            self.api.merge_status(live, patch).await
        } else {
            self.api.merge(live, patch).await
        };
        patched.map(Some)
    }

    /// The second apply has nothing to remove, so it stores the empty map as stated.
    async fn replace_nulls(mut self, applied: Arc<Object>) -> Result<Arc<Object>, ApiError> {
        if ownership::has_empty_map(&self.body)
            && ownership::has_null_for_empty_map(&self.body, &*applied.content_to_limit()?)
        {
            self.advance_precondition(&applied);
            return self.api.send_apply(self.params, &self.body).await;
        }
        Ok(applied)
    }
}

fn is_about_null(refusal: &ApiError) -> bool {
    refusal.has_code(StatusCode::UNPROCESSABLE_ENTITY) && refusal.to_string().contains("null")
}

/// The server converts an object to the version of each of its managers, and fails if a CRD no longer has one.
fn is_about_version(refusal: &ApiError) -> bool {
    refusal.has_code(StatusCode::INTERNAL_SERVER_ERROR) && refusal.to_string().contains("version")
}
