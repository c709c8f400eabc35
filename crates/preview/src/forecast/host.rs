//! A forecast's world, as a pipeline sees it.

use plumb_api::SecretRef;
use plumb_api::composition::PipelineStep;
use plumb_client::Selector;
use plumb_function::Document;
use plumb_function::pipeline::Host;
use plumb_function::protocol::{Match, Request, ResourceSelector, Response, SchemaSelector, SecretData};
use plumb_object::ObjectRef;
use plumb_object::TypeRef;

use crate::functions::Functions;
use crate::world::World;

pub(super) struct PreviewHost<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) functions: &'a Functions,
}

impl Host for PreviewHost<'_> {
    type Error = String;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, String> {
        let name = &step.function_ref.name;
        let function = self.functions.get(name, self.world).await?;
        function.run(request).await.map_err(|error| format!("function {name:?}: {error}"))
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>, String> {
        self.world.secret(secret).await.map_err(in_full)
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, String> {
        let r#type = TypeRef::new(&selector.api_version, &selector.kind);
        let is_namespaced = self.world.facts(&r#type).await.map_err(in_full)?.namespaced == Some(true);
        let namespace = selector.namespace.clone().filter(|namespace| is_namespaced && !namespace.is_empty());
        let labels = match &selector.matching {
            Some(Match::Name(name)) => {
                let reference = ObjectRef { r#type, namespace, name: name.clone() };
                let found = self.world.get(&reference).await.map_err(in_full)?;
                return self.world.reveal_all(found).await.map_err(in_full);
            }
            Some(Match::Labels(matching)) => matching.labels.clone(),
            None => Default::default(),
        };
        let found = self.world.list(&r#type, &Selector { namespace, labels }).await.map_err(in_full)?;
        self.world.reveal_all(found).await.map_err(in_full)
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>, String> {
        self.world.schema(&TypeRef::new(&selector.api_version, &selector.kind)).await.map_err(in_full)
    }
}

fn in_full(error: anyhow::Error) -> String {
    format!("{error:#}")
}
