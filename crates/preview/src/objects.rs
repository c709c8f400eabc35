//! What a plan has to know about provider-kubernetes' Objects.

use anyhow::{Result, anyhow};
use plumb_compose::Reference;
use plumb_function::Document;
use plumb_managed::hidden::Hidden;

use crate::world::World;

impl World<'_> {
    /// Any object as a function sees it: an Object gets back the Secret values that its status hides.
    pub(crate) async fn reveal(&self, object: Document) -> Result<Document> {
        let Some(hidden) = Hidden::of(&object) else { return Ok(object) };
        let secret = self.stored(&Reference::to_secret(&hidden.secret_ref)).await?;
        let restored = hidden.restore(&object, secret.as_deref());
        Ok(restored.map_err(|why| anyhow!("{}: {why}", Reference::to(&object)))?.into())
    }

    pub(crate) async fn reveal_all(&self, objects: impl IntoIterator<Item = Document>) -> Result<Vec<Document>> {
        let mut revealed = Vec::new();
        for object in objects {
            revealed.push(self.reveal(object).await?);
        }
        Ok(revealed)
    }
}
