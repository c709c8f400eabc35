//! What one write would make of an object: the server's own answer to a dry run or, failing that, an estimate.

use anyhow::{Result, anyhow, bail};
use plumb_client::{ApiError, fields};
use plumb_function::Document;
use plumb_object::{ObjectRef, merge_patch};
use serde_json::Value;

use crate::unknown::with_unknown_identity;
use crate::view::{ClusterView, namespace_ref};

/// How the server words refusals that are about the caller, and so say nothing of what the controller may do.
const LACKS_RIGHTS: [&str; 3] = ["is forbidden: User ", "cannot set blockOwnerDeletion", "is attempting to grant"];

/// Whether the server has refused a request only because of who made it.
pub(crate) fn lacks_rights(error: &ApiError) -> bool {
    let ApiError::Refused { code: 403, message, .. } = error else { return false };
    LACKS_RIGHTS.iter().any(|words| message.contains(words))
}

/// A server-side apply, or the merge patch that stands for a client-side one.
#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    Apply { manager: &'a str, manifest: &'a Value },
    Merge(&'a Value),
}

/// The object that a write would leave.
#[derive(Clone)]
pub(crate) struct DryRun {
    pub(crate) object: Document,
    /// Why the server has not checked the write, if the object is only an estimate.
    pub(crate) unchecked: Option<&'static str>,
}

impl Write<'_> {
    /// Fails with the reason why the write would be refused.
    pub(crate) async fn try_on(self, stored: Option<&Document>, view: &ClusterView<'_>) -> Result<DryRun> {
        if let Some(stored) = stored.filter(|stored| self.repeats(stored)) {
            return Ok(DryRun { object: stored.clone(), unchecked: None });
        }
        let reference = ObjectRef::to(self.body());
        let estimated = |why| DryRun { object: self.estimate(stored), unchecked: Some(why) };
        if let Some(namespace) = &reference.namespace
            && view.is_deleted(&namespace_ref(namespace))
            && !has_namespace(&reference, view).await
        {
            bail!("its namespace {namespace} is deleted");
        }
        if view.is_deleted(&reference) {
            return Ok(estimated("the object that it replaces still exists"));
        }
        if view.redefined.get(&reference.r#type).is_some() {
            let mut dry_run = estimated("the files define its kind");
            view.redefined
                .check(dry_run.object.make_mut(), stored.map(|stored| &**stored))
                .map_err(|why| anyhow!(why))?;
            return Ok(dry_run);
        }
        match self.ask_server(&reference, view).await {
            Ok(object) => Ok(DryRun { object, unchecked: None }),
            Err(error) if lacks_rights(&error) => Ok(estimated("you lack the right to write it")),
            Err(error) if error.is_not_found() && has_namespace(&reference, view).await => {
                Ok(estimated("its namespace does not exist yet"))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Knows nothing of defaults and webhooks, and replaces lists whole.
    pub(crate) fn estimate(self, stored: Option<&Document>) -> Document {
        match (self, stored) {
            (_, None) => with_unknown_identity(self.body().clone()).into(),
            (_, Some(stored)) if self.repeats(stored) => stored.clone(),
            (Self::Apply { manager, manifest }, Some(stored)) => fields::after_apply(stored, manager, manifest).into(),
            (Self::Merge(patch), Some(stored)) => {
                let mut object = stored.clone();
                merge_patch::apply(object.make_mut(), patch);
                object
            }
        }
    }

    fn repeats(self, stored: &Value) -> bool {
        matches!(self, Self::Apply { manager, manifest } if fields::is_applied(stored, manager, manifest))
    }

    fn body(&self) -> &Value {
        let (Self::Apply { manifest: body, .. } | Self::Merge(body)) = self;
        body
    }

    async fn ask_server(self, reference: &ObjectRef, view: &ClusterView<'_>) -> Result<Document, ApiError> {
        let api = view.live.api(&reference.r#type).await?;
        let answer = match self {
            Self::Apply { manager, manifest } => api.try_apply(manager, manifest).await?,
            Self::Merge(patch) => {
                api.try_merge(&api.key(reference.namespace.as_deref(), &reference.name), patch).await?
            }
        };
        Ok(answer.json().map_err(|error| ApiError::Malformed(error.to_string()))?.into())
    }
}

async fn has_namespace(reference: &ObjectRef, view: &ClusterView<'_>) -> bool {
    let Some(name) = &reference.namespace else { return false };
    matches!(view.get(&namespace_ref(name)).await, Ok(Some(_)))
}
