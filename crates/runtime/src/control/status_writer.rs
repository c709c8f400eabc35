//! The only code that writes the status of a reconciled object. `disallowed-methods` in clippy.toml keeps it so.

#[cfg(test)]
mod tests;

use plumb_client::precondition::require_version;
use plumb_client::{ApiError, ended_conditions, fields};
use plumb_object::ObjectExt;
use plumb_object::redact::refusal::is_foreign;
use plumb_status::{PreviousStatus, Report};
use serde_json::{Value, json};

use super::apply_cache::{ApplyCache, ApplyRequest};
use super::shared::Shared;
use super::tracked_object::TrackedObject;
use crate::{ReconcileError, field_manager_migration};

/// How often a status write is merged with other writers' and tried again, before a new reconcile takes over.
const MAX_CONFLICTS: usize = 5;

/// Merges reports into one object's status, and applies the result if it differs.
pub(super) struct StatusWriter<'a> {
    pub(super) shared: &'a Shared,
    pub(super) tracked: &'a TrackedObject,
    pub(super) apply_cache: &'a ApplyCache,
}

/// Why a status was not written.
pub(super) enum WriteError {
    /// The object has changed, or a request has failed.
    Reconcile(ReconcileError),
    /// The status is refused: by the schema, by a policy, or for its size.
    Invalid(ApiError),
}

impl<E: Into<ReconcileError>> From<E> for WriteError {
    fn from(error: E) -> Self {
        Self::Reconcile(error.into())
    }
}

impl StatusWriter<'_> {
    /// Everything that we would own of the status after a report, and what we own now.
    pub(super) fn status_after(&self, report: &Report) -> Result<(Value, Value), ReconcileError> {
        let profile = &self.shared.profile;
        let current = self.tracked.current();
        let object = current.content_to_limit()?;
        let mut owned = fields::owned_of(&current, profile.manager, true)?;
        let owned = owned.get_mut("status").map(Value::take).unwrap_or_default();
        let past = PreviousStatus { object: &object, owned: &owned, root_generation: profile.root_generation };
        Ok((report.merge_in(profile.dialect, past, &format!("{:.0}", jiff::Timestamp::now())), owned))
    }

    /// Writes a report, unless the status says it already. Returns whether it wrote.
    pub(super) async fn write(&self, report: &Report) -> Result<bool, WriteError> {
        for _ in 0..MAX_CONFLICTS {
            if !self.migrate_field_managers().await? {
                continue;
            }
            let (status, owned) = self.status_after(report)?;
            let conditions_differ = status["conditions"] != owned["conditions"]
                || !ended_conditions(&*self.tracked.current().content_to_limit()?, &status).is_empty();
            let object = self.tracked.current();
            let body = self.body(status);
            let apply = self.request(&body);
            if !conditions_differ && !self.apply_cache.would_change(apply, &object).await? {
                return Ok(false);
            }
            #[expect(clippy::disallowed_methods, reason = "this is the status writer")]
            let written = apply.api.apply_status(apply.manager, &body).await;
            match written {
                Ok(written) => {
                    self.tracked.set_written(written.clone());
                    self.apply_cache.applied(apply, &written);
                    return Ok(written.version() != object.version());
                }
                Err(error) if error.is_conflict() || error.is_not_found() => self.tracked.refresh_status().await?,
                Err(error) if error.is_invalid() => return Err(WriteError::Invalid(error)),
                Err(error) => return Err(error.into()),
            }
        }
        Err(ReconcileError::Stale.into())
    }

    /// Asks the server whether the schema would take a report.
    pub(super) async fn dry_run(&self, report: &Report) -> Result<(), WriteError> {
        let body = self.body(self.status_after(report)?.0);
        match self.request(&body).dry_run().await {
            Err(error) if error.is_invalid() => Err(WriteError::Invalid(error)),
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Makes a status ours that Crossplane wrote, or that was ours until `managedFields` were cleared or its API
    /// version was retired. One that is ours costs no request. Returns false after a conflict.
    async fn migrate_field_managers(&self) -> Result<bool, ReconcileError> {
        let object = self.tracked.current();
        let api = &self.shared.api;
        let manager = self.shared.profile.manager;
        let mut entries = api.restored_managed_fields(&object, manager, true);
        let managers = object.managed_fields();
        if entries.is_none() && field_manager_migration::is_needed(&managers) {
            entries = field_manager_migration::migrated(&*object.json_to_limit()?, manager);
        }
        // If that version has been retired, moving the entry may be all there is to write.
        if entries.is_none() && managers.is_applied_in_another_version(manager, true, &api.r#type().api_version) {
            entries = Some(managers.parsed());
        }
        let Some(entries) = entries else { return Ok(true) };
        match Box::pin(api.set_managed_fields(&object, entries)).await {
            Ok(patched) => self.tracked.set_written(patched.unwrap_or(object)),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.tracked.refresh_status().await?;
                return Ok(false);
            }
            // A policy that refuses the object as it stands must not silence its status too.
            Err(error @ ApiError::Refused { code: 400 | 403 | 422, .. }) => {
                tracing::warn!(%error, "cannot take over the status, so what an earlier writer left in it stays");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    fn body(&self, status: Value) -> Value {
        let object = self.tracked.current();
        let r#type = self.shared.api.r#type();
        let mut body =
            json!({"apiVersion": r#type.api_version, "kind": r#type.kind, "metadata": {"name": object.key().name()}});
        if let Some(namespace) = object.key().namespace() {
            body.set_metadata("namespace", namespace);
        }
        body["status"] = status;
        require_version(&mut body, &object);
        body
    }

    fn request<'a>(&'a self, body: &'a Value) -> ApplyRequest<'a> {
        ApplyRequest { api: &self.shared.api, manager: self.shared.profile.manager, status: true, desired: body }
    }
}

/// The message for a status that is refused.
pub(super) fn refusal_message(error: &ApiError) -> String {
    if error.is_past_limit() {
        format!("the status cannot be stored: with it, {error}")
    } else if is_foreign(&error.to_string()) {
        format!("the API server refuses the status: {error}")
    } else {
        format!("the schema refuses the status: {error}")
    }
}
