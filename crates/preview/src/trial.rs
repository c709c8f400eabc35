//! What one write would make of an object: the server's own answer to a dry run or, failing that, an estimate.

use anyhow::{Result, anyhow};
use plumb_client::{ApiError, fields};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_object::merge_patch;
use serde_json::Value;

use crate::unknown::with_unknown_identity;
use crate::world::World;

/// How the server words refusals that are about the caller, and so say nothing of what the controller may do.
const LACKS_RIGHTS: [&str; 3] = ["is forbidden: User ", "cannot set blockOwnerDeletion", "is attempting to grant"];

/// One write.
#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    Apply { manager: &'a str, manifest: &'a Value },
    Merge(&'a Value),
}

/// What came of trying it.
#[derive(Clone)]
pub(crate) struct Trial {
    pub(crate) object: Document,
    /// Why the server has not vouched for it.
    pub(crate) unchecked: Option<&'static str>,
}

impl Write<'_> {
    /// Fails with the reason why the write would be refused.
    pub(crate) async fn try_on(self, stored: Option<&Document>, world: &World<'_>) -> Result<Trial> {
        if let Some(stored) = stored.filter(|stored| self.repeats(stored)) {
            return Ok(Trial { object: stored.clone(), unchecked: None });
        }
        let reference = ObjectRef::to(self.body());
        let estimated = |why| Trial { object: self.estimate(stored), unchecked: Some(why) };
        if world.redefined.get(&reference.r#type).is_some() {
            let mut trial = estimated("the files define its kind");
            world.redefined.check(trial.object.make_mut(), stored.map(|it| &**it)).map_err(|why| anyhow!(why))?;
            return Ok(trial);
        }
        match self.dry_run(&reference, world).await {
            Ok(object) => Ok(Trial { object, unchecked: None }),
            Err(ApiError::Refused { code: 403, message, .. }) if LACKS_RIGHTS.iter().any(|it| message.contains(it)) => {
                Ok(estimated("you lack the right to write it"))
            }
            Err(error) if error.is_not_found() && has_namespace(&reference, world).await => {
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

    async fn dry_run(self, reference: &ObjectRef, world: &World<'_>) -> Result<Document, ApiError> {
        let api = world.live.api(&reference.r#type).await?;
        let answer = match self {
            Self::Apply { manager, manifest } => api.try_apply(manager, manifest).await?,
            Self::Merge(patch) => {
                api.try_merge(&api.key(reference.namespace.as_deref(), &reference.name), patch).await?
            }
        };
        Ok(answer.json().map_err(|error| ApiError::Malformed(error.to_string()))?.into())
    }
}

async fn has_namespace(reference: &ObjectRef, world: &World<'_>) -> bool {
    let Some(name) = reference.namespace.clone() else { return false };
    let namespace = ObjectRef { r#type: TypeRef::new("v1", "Namespace"), namespace: None, name };
    matches!(world.get(&namespace).await, Ok(Some(_)))
}
