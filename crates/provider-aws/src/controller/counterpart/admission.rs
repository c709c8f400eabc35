//! Takes a resource that has been found as the object's own, adopts it, or refuses it.

use plumb_managed::Failure;
use plumb_object::merge_patch;
use plumb_runtime::ReconcileContext;
use serde_json::Value;

use super::{Counterpart, default_tag_paths};
use crate::controller::adoption;
use crate::controller::claim::Owner;
use crate::controller::directives::{ADOPTION_POLICY, Adoption};
use crate::controller::record::{self, Record};
use crate::controller::rivals::{self, Rival};
use crate::model::{Kind, Live, State};

impl Counterpart {
    /// The other object that this one must leave the resource to, if there is one. `is_new` is for a resource that it
    /// did not hold before this pass.
    async fn rival(&mut self, ctx: &ReconcileContext, live: &Live, is_new: bool) -> Result<Option<Rival>, Failure> {
        if self.directives.is_read_only {
            return Ok(None);
        }
        if self.is_leaving() {
            return rivals::find(ctx, self.kind, &self.aws, live, |rival| !rival.is_deleting).await;
        }
        if !std::mem::take(&mut self.may_have_rival) && !is_new {
            return Ok(None);
        }
        if self.adoption_turn.is_none() {
            self.adoption_turn = Some(self.adopting.clone().lock_owned().await);
        }
        // Of two that both held it before there was this check, it goes to its maker, or else to the first to ask.
        let is_adopted = self.claim.is_adopted;
        let counts = |rival: &Rival| is_new || rival.is_established || (is_adopted && !rival.is_adopted);
        rivals::find(ctx, self.kind, &self.aws, live, counts).await
    }

    /// Takes a resource as the object's own, or refuses to. Returns false if a leaving object has nothing to do with it.
    pub(super) async fn admit(&mut self, ctx: &ReconcileContext, live: &Live) -> Result<bool, Failure> {
        let owner = self.claim.judge(self.kind, live);
        let is_new = owner == Owner::Another || !(self.claim.holds(self.kind, live) || self.claim.is_attempted());
        // Even one that may not adopt is told of a rival, since advice to adopt would lead nowhere.
        if (owner != Owner::Unclear || self.directives.fills_spec())
            && let Some(rival) = self.rival(ctx, live, is_new).await?
        {
            return if self.is_leaving() { Ok(false) } else { Err(rival.refusal(self.kind)) };
        }
        match owner {
            _ if self.directives.fills_spec() => {}
            _ if self.directives.is_read_only => {}
            Owner::Us => self.claim.prove(&live.id),
            Owner::Unclear => return Err(Failure::retryable("its tags do not tell yet whether it is this object's")),
            Owner::Another if self.is_leaving() => return Ok(false),
            Owner::Another if self.directives.adoption == Some(Adoption::AdoptOrCreate) => {
                check_adoptable(self.kind, live)?;
                self.claim.adopt(&live.id);
                self.record = Record::default();
            }
            Owner::Another => {
                let message = format!(
                    "it already exists, and this object did not create it; set the annotation {ADOPTION_POLICY} to adopt-or-create to manage it"
                );
                return Err(Failure::terminal("AlreadyExists", message));
            }
        }
        Ok(true)
    }

    /// From here on the pass goes by the filled spec. Returns the patch that saves it.
    pub(super) fn fill_spec(&mut self, live: &Live) -> Result<Value, Failure> {
        check_adoptable(self.kind, live)?;
        let filled = adoption::spec_of(self.kind, live, &self.spec.value, &self.default_tags);
        let patch = merge_patch::replacing(&self.spec.value, &filled);
        self.record = Record::default();
        self.record.filled = adoption::filled_fields(&self.spec.value, &filled);
        self.stated = record::stated_paths(self.kind, &filled);
        self.stated.extend(default_tag_paths(self.kind, &self.default_tags));
        self.spec.value = filled;
        self.kind.prepare(&mut self.spec.value)?;
        self.created_with = self.kind.remembered(&self.spec.value);
        self.claim.adopt(&live.id);
        (self.directives.adoption, self.directives.id) = (None, None);
        Ok(patch)
    }
}

/// A spec filled from half an answer would have the other half removed.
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
