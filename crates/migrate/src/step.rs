//! Applies edits to the cluster.

use std::time::Duration;

use anyhow::{Result, anyhow};
use plumb_api::wording::count;
use plumb_client::{ApiError, Propagation};
use plumb_object::ObjectRef;
use plumb_terminal::display_name;

use crate::edit::{Edit, Write};
use crate::read::Stored;

const ATTEMPTS: u32 = 8;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// One edit that one object still needs.
pub(crate) struct Step {
    pub(crate) target: Stored,
    edit: Edit,
    /// An object that must not have refused an earlier edit.
    pub(crate) relies_on: Option<ObjectRef>,
}

/// Steps of one sort, which may be taken in any order.
pub(crate) struct Stage {
    /// What is done, with `{}` for whom it is done to.
    action: &'static str,
    noun: &'static str,
    pub(crate) steps: Vec<Step>,
}

impl Stage {
    pub(crate) fn new(action: &'static str, noun: &'static str) -> Self {
        Self { action, noun, steps: Vec::new() }
    }

    /// Adds an edit, unless it is done.
    pub(crate) fn add(&mut self, target: &Stored, edit: Edit) {
        self.add_relying_on(None, target, edit);
    }

    /// Adds an edit that is left out if another object has refused one.
    pub(crate) fn add_relying_on(&mut self, relies_on: Option<ObjectRef>, target: &Stored, edit: Edit) {
        if edit.write(&target.json()).is_some() {
            self.steps.push(Step { target: target.clone(), edit, relies_on });
        }
    }

    pub(crate) fn describe(&self) -> String {
        let names: Vec<String> = self.steps.iter().take(3).map(|step| step.target.object.key().to_string()).collect();
        let targets = count(self.steps.len(), self.noun);
        let action = self.action.replace("{}", &targets);
        if names.len() == self.steps.len() { format!("{action}: {}", names.join(", ")) } else { action }
    }
}

/// How a step ended, if others may go on.
pub(crate) enum Outcome {
    Done,
    /// The object's schema or a policy refuses the edit, and would again.
    Refused(String),
}

impl Step {
    /// Why a merge would be refused, if it would. Nothing is changed.
    pub(crate) async fn try_out(&self) -> Result<Option<String>> {
        let Stored { api, object } = &self.target;
        let Some(Write::Merge(patch)) = self.edit.write(&*object.json()?) else { return Ok(None) };
        match api.try_merge(object.key(), &patch).await {
            Err(error) if error.is_invalid() || is_denial(&error) => Ok(Some(error.to_string())),
            Err(error) if !error.is_conflict() && !error.is_not_found() => {
                Err(anyhow!("cannot try a change of {}: {error}", display_name(&self.target.object_ref())))
            }
            _ => Ok(None),
        }
    }

    /// Writes until the server's answer needs no more. The first can fall short while a new CRD is taking effect.
    pub(crate) async fn apply(&self) -> Result<Outcome> {
        let Stored { api, object: first } = &self.target;
        let mut object = first.clone();
        for attempt in 0..ATTEMPTS {
            let Some(write) = self.edit.write(&*object.json()?) else { return Ok(Outcome::Done) };
            tokio::time::sleep(RETRY_DELAY * attempt * attempt).await;
            let written = match write {
                Write::Merge(patch) => api.merge(&object, patch).await.map(Some),
                #[expect(clippy::disallowed_methods, reason = "a switch edits statuses while no controller runs")]
                Write::MergeStatus(patch) => api.merge_status(&object, patch).await.map(Some),
                Write::Delete => api.delete(&object, Propagation::Background).await.map(|()| None),
            };
            let latest = match written {
                Err(error) if error.is_conflict() || error.is_not_found() => api.get(object.key()).await,
                Err(error) if error.is_invalid() || is_denial(&error) => {
                    return Ok(Outcome::Refused(error.to_string()));
                }
                other => other,
            };
            match latest
                .map_err(|error| anyhow!("cannot change {}: {error}", display_name(&self.target.object_ref())))?
            {
                Some(latest) => object = latest,
                None => return Ok(Outcome::Done),
            }
        }
        Ok(Outcome::Refused("something keeps undoing the edit".into()))
    }
}

/// Whether an admission policy denied the request, as opposed to a right that the user lacks for every object.
fn is_denial(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code: 403, message, .. } if message.contains("denied"))
}
