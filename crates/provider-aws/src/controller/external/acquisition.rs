//! Takes a resource that has been found as the object's own, adopts it, or refuses it.

use plumb_managed::Failure;
use plumb_object::merge_patch;
use plumb_runtime::ReconcileContext;
use serde_json::Value;

use super::{ExternalResource, default_tag_paths};
use crate::controller::adoption;
use crate::controller::options::{ADOPTION_POLICY, Adoption};
use crate::controller::other_owners::{self, OtherOwner};
use crate::controller::ownership::Owner;
use crate::controller::record::{self, FieldRecord};
use crate::model::{Kind, Live, State};

impl ExternalResource {
    /// The other object that this one must leave the resource to, if there is one. `is_new` is for a resource that it
    /// did not hold before this reconcile.
    async fn find_other_owner(
        &mut self,
        ctx: &ReconcileContext,
        live: &Live,
        is_new: bool,
    ) -> Result<Option<OtherOwner>, Failure> {
        if self.options.is_read_only {
            return Ok(None);
        }
        if self.is_deleting() {
            return other_owners::find(ctx, self.kind, &self.aws, live, |other_owner| !other_owner.is_deleting).await;
        }
        let may_have_other_owner = std::mem::take(&mut self.may_have_other_owner);
        if !may_have_other_owner && !is_new {
            return Ok(None);
        }
        if self.adoption_guard.is_none() {
            self.adoption_guard = Some(self.adoption_lock.clone().lock_owned().await);
        }
        // Of two that both held it before there was this check, it goes to its creator, or else to the first to ask.
        let is_adopted = self.ownership.is_adopted;
        let counts =
            |other_owner: &OtherOwner| is_new || other_owner.is_established || (is_adopted && !other_owner.is_adopted);
        other_owners::find(ctx, self.kind, &self.aws, live, counts).await
    }

    /// Takes a resource as the object's own, or refuses to. Returns false if the object is being deleted, and must
    /// leave the resource alone.
    pub(super) async fn check_ownership(&mut self, ctx: &ReconcileContext, live: &Live) -> Result<bool, Failure> {
        let owner = self.ownership.owner_of(self.kind, live);
        let is_new = owner == Owner::Other || !(self.ownership.owns(self.kind, live) || self.ownership.is_attempted());
        // Even one that may not adopt is told of another owner, since advice to adopt would lead nowhere.
        if (owner != Owner::Unknown || self.options.fills_spec())
            && let Some(other_owner) = self.find_other_owner(ctx, live, is_new).await?
        {
            return if self.is_deleting() { Ok(false) } else { Err(other_owner.refusal(self.kind)) };
        }
        match owner {
            _ if self.options.fills_spec() => {}
            _ if self.options.is_read_only => {}
            Owner::Us => self.ownership.confirm(&live.id),
            Owner::Unknown => return Err(Failure::retryable("its tags do not tell yet whether it is this object's")),
            Owner::Other if self.is_deleting() => return Ok(false),
            Owner::Other if self.options.adoption == Some(Adoption::AdoptOrCreate) => {
                check_adoptable(self.kind, live)?;
                self.ownership.adopt(&live.id);
                self.record = FieldRecord::default();
            }
            Owner::Other => {
                let message = format!(
                    "it already exists, and this object did not create it; set the annotation {ADOPTION_POLICY} to adopt-or-create to manage it"
                );
                return Err(Failure::terminal("AlreadyExists", message));
            }
        }
        Ok(true)
    }

    /// Adopts a resource, and fills the spec from it for the rest of the reconcile. Returns the patch that saves the
    /// spec.
    pub(super) fn fill_spec(&mut self, live: &Live) -> Result<Value, Failure> {
        check_adoptable(self.kind, live)?;
        let filled = adoption::spec_of(self.kind, live, &self.spec.value, &self.default_tags);
        let patch = merge_patch::replacing(&self.spec.value, &filled);
        self.record = FieldRecord::default();
        self.record.filled = adoption::filled_fields(&self.spec.value, &filled);
        self.stated = record::stated_paths(self.kind, &filled);
        self.stated.extend(default_tag_paths(self.kind, &self.default_tags));
        self.spec.value = filled;
        self.kind.prepare(&mut self.spec.value)?;
        self.created_with = self.kind.remembered(&self.spec.value);
        self.ownership.adopt(&live.id);
        self.options.adoption = None;
        self.options.id = None;
        Ok(patch)
    }
}

/// Refuses a resource that AWS may show only in part: a spec filled from that part would have the rest removed.
fn check_adoptable(kind: &Kind, live: &Live) -> Result<(), Failure> {
    let why = match &live.state {
        State::Pending(why) => why,
        State::Blocked(why) if live.id.is_empty() => why,
        State::Deleting => "it is being deleted",
        _ if kind.tags.is_some() && live.tags.is_none() => "its tags cannot be read",
        _ => return Ok(()),
    };
    Err(Failure::retryable(format!("it cannot be adopted while {why}")))
}
