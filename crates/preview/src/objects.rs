//! What a plan has to know about provider-kubernetes' Objects.

use anyhow::{Result, anyhow};
use plumb_function::Document;
use plumb_managed::hidden::Hidden;
use plumb_object::ObjectRef;
use plumb_provider_kubernetes::{TargetAction, is_object, replaced_target, targets_on_deletion};
use serde_json::Value;

use crate::Action;
use crate::effect::Effect;
use crate::world::World;

/// What would become of an Object's target, if an edit names another one.
pub(crate) fn former_target(stored: Option<&Value>, edited: &Value) -> Option<Effect> {
    let object = ObjectRef::to(edited);
    let (place, fate) = replaced_target(stored.filter(|_| is_object(&object.r#type))?, edited)?;
    Some(effect_on(place, fate, "it is an Object's former target, in that Object's cluster"))
}

/// What would become of the targets of something that is deleted, if it is an Object.
pub(crate) fn deleted_targets(deleted: &Value) -> Vec<Effect> {
    if !is_object(&ObjectRef::to(deleted).r#type) {
        return Vec::new();
    }
    let note = "it is the target of an Object that is deleted, in that Object's cluster";
    targets_on_deletion(deleted).into_iter().map(|(place, fate)| effect_on(place, fate, note)).collect()
}

fn effect_on(place: ObjectRef, fate: TargetAction, note: &str) -> Effect {
    let target = place;
    let effect = |action| Effect::new(action, &target).noting(note);
    match fate {
        TargetAction::Delete => effect(Action::Delete).noting("unless another Object keeps it"),
        TargetAction::Hold(why) => effect(Action::Hold).noting(why),
        TargetAction::Orphan => effect(Action::Release),
    }
}

impl World<'_> {
    /// Any object as a function sees it: an Object gets back the Secret values that its status hides.
    pub(crate) async fn reveal(&self, object: Document) -> Result<Document> {
        let Some(hidden) = Hidden::of(&object) else { return Ok(object) };
        let secret = self.stored(&ObjectRef::from(&hidden.secret_ref)).await?;
        let restored = hidden.restore(&object, secret.as_deref());
        Ok(restored.map_err(|why| anyhow!("{}: {why}", ObjectRef::to(&object)))?.into())
    }
}
