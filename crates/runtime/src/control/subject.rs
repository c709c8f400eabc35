//! The object that a pass is about, and the only code that writes its status.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use plumb_client::{ApiError, Object, ended_conditions, fields};
use plumb_status::{Past, Report};
use serde_json::{Value, json};

use super::controller::Shared;
use super::ledger::{Intended, Ledger};
use crate::{Predicate, ReconcileError, field_manager_migration};
use plumb_client::precondition::require_version;

/// How often a status write is merged with other writers' and tried again, before a new pass takes over.
const MAX_CONFLICTS: usize = 5;

pub(super) struct Subject {
    shared: Arc<Shared>,
    pub(super) ledger: Ledger,
    /// The version that was evaluated, or what our own guarded writes have made of it.
    current: Mutex<Arc<Object>>,
    /// Whether `current` has taken in another writer's status, which the pass has not evaluated.
    merged: AtomicBool,
}

/// Why a status was not written.
pub(super) enum WriteError {
    Halted(ReconcileError),
    /// The schema refuses it.
    Invalid(ApiError),
}

impl<E: Into<ReconcileError>> From<E> for WriteError {
    fn from(error: E) -> Self {
        Self::Halted(error.into())
    }
}

impl Subject {
    pub(super) fn new(shared: Arc<Shared>, object: Arc<Object>) -> Self {
        Self { shared, ledger: Ledger::default(), current: Mutex::new(object), merged: AtomicBool::new(false) }
    }

    pub(super) fn object(&self) -> Arc<Object> {
        self.current.lock().clone()
    }

    /// The newest version that is known, unless the object has gone.
    pub(super) fn latest(&self) -> Option<Arc<Object>> {
        let current = self.object();
        self.shared.store().get(current.key()).filter(|latest| latest.uid() == current.uid())
    }

    /// Moves to the newest version, for a new pass.
    pub(super) fn advance(&self) -> Option<Arc<Object>> {
        let latest = self.latest()?;
        self.merged.store(false, Ordering::Relaxed);
        *self.current.lock() = latest.clone();
        Some(latest)
    }

    pub(super) fn has_changed(&self, predicate: Predicate) -> bool {
        let unevaluated = predicate == Predicate::Everything && self.merged.load(Ordering::Relaxed);
        unevaluated
            || self
                .latest()
                .is_none_or(|latest| predicate.fingerprint(&latest) != predicate.fingerprint(&self.object()))
    }

    pub(super) async fn merge(&self, patch: Value) -> Result<Arc<Object>, ReconcileError> {
        match self.shared.api.merge(&self.object(), patch).await {
            Ok(patched) => {
                *self.current.lock() = patched.clone();
                Ok(patched)
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {
                // The answer enters the cache, so the next pass does not depend on the watch to see it.
                self.shared.api.get(self.object().key()).await?;
                Err(ReconcileError::Stale)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn confirm(&self) -> Result<(), ReconcileError> {
        let evaluated = Predicate::SpecOrMetadata.fingerprint(&self.object());
        let live = self.shared.api.get(self.object().key()).await?;
        live.filter(|live| Predicate::SpecOrMetadata.fingerprint(live) == evaluated)
            .map(drop)
            .ok_or(ReconcileError::Stale)
    }

    /// Everything that we would own of the status after a report, and what we own now.
    pub(super) fn status_after(&self, report: &Report) -> Result<(Value, Value), ReconcileError> {
        let profile = &self.shared.profile;
        let current = self.object();
        let (object, mut owned) = (current.content()?, fields::owned_of(&current, profile.manager, true)?);
        let owned = owned.get_mut("status").map(Value::take).unwrap_or_default();
        let past = Past { object: &object, owned: &owned, root_generation: profile.root_generation };
        Ok((report.merge_in(profile.dialect, past, &format!("{:.0}", jiff::Timestamp::now())), owned))
    }

    /// Writes a report, unless the status says it already. Returns whether it wrote.
    pub(super) async fn write(&self, report: &Report) -> Result<bool, WriteError> {
        for _ in 0..MAX_CONFLICTS {
            if !self.inherit().await? {
                continue;
            }
            let (status, owned) = self.status_after(report)?;
            let conditions_differ = status["conditions"] != owned["conditions"]
                || !ended_conditions(&*self.object().content()?, &status).is_empty();
            let (object, body) = (self.object(), self.body(status));
            let apply = self.intended(&body);
            if !conditions_differ && !self.ledger.would_change(apply, &object).await? {
                return Ok(false);
            }
            #[expect(clippy::disallowed_methods, reason = "this is the status writer")]
            let written = apply.api.apply_status(apply.manager, &body).await;
            match written {
                Ok(written) => {
                    *self.current.lock() = written.clone();
                    self.ledger.applied(apply, &written);
                    return Ok(written.version() != object.version());
                }
                Err(error) if error.is_conflict() || error.is_not_found() => self.take_in_others_status().await?,
                Err(error) if error.is_invalid() => return Err(WriteError::Invalid(error)),
                Err(error) => return Err(error.into()),
            }
        }
        Err(ReconcileError::Stale.into())
    }

    /// Asks the server whether the schema would take a report.
    pub(super) async fn try_out(&self, report: &Report) -> Result<(), WriteError> {
        let body = self.body(self.status_after(report)?.0);
        match self.intended(&body).dry_run().await {
            Err(error) if error.is_invalid() => Err(WriteError::Invalid(error)),
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Makes a status ours that Crossplane wrote, or that was ours until `managedFields` were cleared or its API version
    /// was retired. One that is ours costs no request. Returns false after a conflict.
    async fn inherit(&self) -> Result<bool, ReconcileError> {
        let (object, api, manager) = (self.object(), &self.shared.api, self.shared.profile.manager);
        let mut entries = api.restored_managed_fields(&object, manager, true);
        let managers = object.managed_fields();
        if entries.is_none() && field_manager_migration::is_due(&managers) {
            entries = field_manager_migration::inherited(&*object.json()?, manager);
        }
        // If that version has been retired, moving the entry may be all there is to write.
        if entries.is_none() && managers.is_applied_in_another_version(manager, true, &api.r#type().api_version) {
            entries = Some(managers.parsed());
        }
        let Some(entries) = entries else { return Ok(true) };
        match Box::pin(api.set_managed_fields(&object, entries)).await {
            Ok(patched) => *self.current.lock() = patched.unwrap_or(object),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                return self.take_in_others_status().await.map(|()| false);
            }
            // A policy that refuses the object as it stands must not silence its status too.
            Err(error @ ApiError::Refused { code: 400 | 403 | 422, .. }) => {
                tracing::warn!(%error, "cannot take over the status, so what an earlier writer left in it stays");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// A verdict still holds if nothing but the status has changed since it was reached.
    async fn take_in_others_status(&self) -> Result<(), ReconcileError> {
        let evaluated = self.object();
        let live = self.shared.api.get(evaluated.key()).await?;
        let same_spec = live.filter(|live| {
            Predicate::SpecOrMetadata.fingerprint(live) == Predicate::SpecOrMetadata.fingerprint(&evaluated)
        });
        *self.current.lock() = same_spec.ok_or(ReconcileError::Stale)?;
        self.merged.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn body(&self, status: Value) -> Value {
        let (object, r#type) = (self.object(), self.shared.api.r#type());
        let mut body =
            json!({"apiVersion": r#type.api_version, "kind": r#type.kind, "metadata": {"name": object.key().name()}});
        if let Some(namespace) = object.key().namespace() {
            body["metadata"]["namespace"] = namespace.into();
        }
        body["status"] = status;
        require_version(&mut body, &object);
        body
    }

    fn intended<'a>(&'a self, body: &'a Value) -> Intended<'a> {
        Intended { api: &self.shared.api, manager: self.shared.profile.manager, status: true, desired: body }
    }
}

/// The message for a status that the schema refuses.
pub(super) fn refusal(error: &ApiError) -> String {
    format!("the schema refuses the status: {error}")
}
