//! Server-side apply, with the repairs without which it would be refused, or leave behind a field that it drops.
//!
//! An object that needs no repair costs one request. [`crate::ownership`] decides what a repair changes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use http::StatusCode;
use plumb_object::json::{items, text};
use serde_json::{Value, json};

use super::api::guard;
use crate::ownership::{self, Applier, Emptied};
use crate::{Api, ApiError, Key, Object};

/// One apply may need each kind of repair, and each repair may meet another writer.
const MAX_ATTEMPTS: usize = 5;

/// How to make a server-side apply, which is always forced.
#[derive(Clone, Copy)]
pub(crate) struct Apply<'a> {
    pub(crate) manager: &'a str,
    pub(crate) status: bool,
    pub(crate) dry_run: bool,
}

impl<'a> Apply<'a> {
    fn applier(self) -> Applier<'a> {
        Applier { manager: self.manager, status: self.status }
    }
}

/// One apply that is not a dry run.
struct Attempt<'a> {
    api: &'a Api,
    how: Apply<'a>,
    key: Key,
    body: Cow<'a, Value>,
}

impl Api {
    pub(crate) async fn apply_with(&self, how: Apply<'_>, object: &Value) -> Result<Arc<Object>, ApiError> {
        let key = self.key_of(object);
        // Boxed, since every pass's future has room for all that it might await.
        if how.dry_run {
            return Box::pin(self.dry_run(how, &key, object)).await;
        }
        Box::pin(Attempt { api: self, how, key, body: Cow::Borrowed(object) }.run()).await
    }

    /// A dry run may repair nothing, so the collections that the server cannot empty are emptied in its answer.
    async fn dry_run(&self, how: Apply<'_>, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let refusal = match self.send_apply(how, object).await {
            Err(refusal) if is_about_null(&refusal) => refusal,
            answer => return answer,
        };
        let Some(live) = self.get(key).await? else { return Err(refusal) };
        let live = tree(&live)?;
        let emptied = Emptied::find(how.applier(), &live, object);
        if emptied.is_empty() {
            return Err(refusal);
        }
        let tried = tree(&*self.send_apply(how, &emptied.unchanged_in(object, &live)).await?)?;
        self.read_str(&Emptied::find(how.applier(), &tried, object).cleared(&tried).to_string())
    }

    /// The object's `managedFields` with those that it had before they were cleared, if that took ours and this process
    /// saw it happen. Nothing else tells which fields were ours.
    pub(crate) fn restored_managers(&self, live: &Object, manager: &str, status: bool) -> Option<Vec<Value>> {
        let former = self.running_mirror()?.store.former_managers(live.key())?;
        let present = live.managers();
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
    pub(crate) async fn set_managers(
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
        if entries == live.managers().parsed() {
            return Ok(None);
        }
        self.merge(live, json!({"metadata": {"managedFields": entries}})).await.map(Some)
    }
}

impl Attempt<'_> {
    async fn run(mut self) -> Result<Arc<Object>, ApiError> {
        let mut live = self.api.running_mirror().and_then(|mirror| mirror.store.get(&self.key));
        let (mut refusal, mut attempts) = (None, 0);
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
            match self.api.send_apply(self.how, &self.body).await {
                Ok(applied) => return self.replace_nulls(applied).await,
                Err(error) if !is_last && self.may_be_repaired(&error, live.as_deref()) => refusal = Some(error),
                Err(error) => return Err(error),
            }
            live = self.api.get(&self.key).await?;
        }
    }

    /// An apply that names another version conflicts, and must change nothing on the way.
    fn is_meant_for(&self, live: &Object) -> bool {
        self.body["metadata"]["resourceVersion"].as_str().is_none_or(|version| version == live.resource_version())
    }

    /// Moves the apply's precondition, if it has one, past a write of our own.
    fn follow(&mut self, written: &Object) {
        if self.body["metadata"]["resourceVersion"].is_string() {
            guard(self.body.to_mut(), written);
        }
    }

    fn may_be_repaired(&self, refusal: &ApiError, live: Option<&Object>) -> bool {
        let is_copied = || live.is_some_and(|live| self.how.applier().is_copied_in(&live.managers()));
        is_about_null(refusal) || is_about_version(refusal) || (refusal.is_invalid() && is_copied())
    }

    /// Makes one repair, if any is needed, and returns whether it did.
    async fn repair(&mut self, live: &Object, refusal: Option<&ApiError>) -> Result<bool, ApiError> {
        let mut repaired = self.repair_managers(live, refusal).await?;
        if repaired.is_none() && refusal.is_some_and(is_about_null) {
            repaired = self.empty_collections(live).await?;
        }
        if let Some(written) = &repaired {
            self.follow(written);
        }
        Ok(repaired.is_some())
    }

    async fn repair_managers(
        &self,
        live: &Object,
        refusal: Option<&ApiError>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let Apply { manager, status, .. } = self.how;
        let (applier, managers, version) = (self.how.applier(), live.managers(), &self.api.r#type().api_version);
        // A status is worked out from the fields that its writer owns, so that writer restores them beforehand.
        let restored = if status { None } else { self.api.restored_managers(live, manager, false) };
        let ended = if status { ownership::ended_conditions(&*content(live)?, &self.body["status"]) } else { vec![] };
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
        applier.take_dropped(&mut entries, &self.body, &refusal.map(ApiError::to_string).unwrap_or_default());
        match self.api.set_managers(live, entries).await {
            // A policy that refuses the object as it stands may well accept the apply.
            Err(error @ ApiError::Refused { code: 400 | 403 | 422, .. }) => {
                tracing::warn!(%error, "cannot repair managedFields, so a field that is no longer applied may stay");
                self.remove_conditions(live, &ended).await
            }
            repaired => repaired,
        }
    }

    /// The way out for a status whose object cannot be patched.
    async fn remove_conditions(&self, live: &Object, types: &[&str]) -> Result<Option<Arc<Object>>, ApiError> {
        if types.is_empty() {
            return Ok(None);
        }
        let object = content(live)?;
        let all = items(&object["status"]["conditions"]);
        let kept: Vec<&Value> = all.iter().filter(|entry| !types.contains(&text(&entry["type"]))).collect();
        self.api.merge_status(live, json!({"status": {"conditions": kept}})).await.map(Some)
    }

    async fn empty_collections(&self, live: &Object) -> Result<Option<Arc<Object>>, ApiError> {
        let object = tree(live)?;
        let emptied = Emptied::find(self.how.applier(), &object, &self.body);
        if emptied.is_empty() {
            return Ok(None);
        }
        // If the rest of the apply is refused, this part of it must not happen either.
        let dry_run = Apply { dry_run: true, ..self.how };
        match self.api.send_apply(dry_run, &emptied.unchanged_in(&self.body, &object)).await {
            Err(error) if !is_about_null(&error) => return Err(error),
            _ => {}
        }
        let patch = emptied.patch(&object);
        let patched =
            if self.how.status { self.api.merge_status(live, patch).await } else { self.api.merge(live, patch).await };
        patched.map(Some)
    }

    /// The second apply has nothing to remove, so it stores the empty map as stated.
    async fn replace_nulls(mut self, applied: Arc<Object>) -> Result<Arc<Object>, ApiError> {
        if ownership::has_empty_map(&self.body) && ownership::has_null_for_empty_map(&self.body, &*content(&applied)?) {
            self.follow(&applied);
            return self.api.send_apply(self.how, &self.body).await;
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

fn tree(object: &Object) -> Result<Arc<Value>, ApiError> {
    object.json().map_err(|error| ApiError::Malformed(error.to_string()))
}

fn content(object: &Object) -> Result<Arc<Value>, ApiError> {
    object.content().map_err(|error| ApiError::Malformed(error.to_string()))
}
