//! A backend, as a function pipeline sees it.

use parking_lot::Mutex;
use plumb_api::SecretRef;
use plumb_api::composition::PipelineStep;
use plumb_function::Document;
use plumb_function::pipeline::Host;
use plumb_function::protocol::{Match, Request, ResourceSelector, Response, SchemaSelector, SecretData};
use plumb_object::{ObjectRef, TypeRef};

use super::secret;
use crate::backend::{Error, Get, List, Query, Reader, ResponseCache, Result, StoredObject, Watch};
use crate::selection::Labels;
use crate::settling::Iteration;

/// Calls a pipeline's functions through a backend, and reads what they require from it.
pub struct PipelineHost<'a, R> {
    reader: &'a R,
    determinism: Mutex<Determinism>,
}

/// Whether the functions answer one request in one way. It is tested only in a reconcile that does not settle.
#[derive(PartialEq, Eq)]
enum Determinism {
    Assumed,
    /// Each step is called twice.
    UnderTest,
    /// The answers of the step that is described here differed.
    Disproved(String),
}

impl<'a, R: Reader> PipelineHost<'a, R> {
    /// A host for the runs of one reconcile.
    pub fn new(reader: &'a R) -> Self {
        Self { reader, determinism: Mutex::new(Determinism::Assumed) }
    }

    pub(super) fn begin_last_run(&self) {
        *self.determinism.lock() = Determinism::UnderTest;
    }

    pub(super) fn iteration(&self) -> Iteration {
        match *self.determinism.lock() {
            Determinism::Assumed => Iteration::Early,
            Determinism::UnderTest => Iteration::Last,
            Determinism::Disproved(_) => Iteration::NonDeterministic,
        }
    }

    /// Describes the step that gave two answers to one request, if any did.
    pub(super) fn non_deterministic_step(&self) -> Option<String> {
        match &*self.determinism.lock() {
            Determinism::Disproved(step) => Some(step.clone()),
            _ => None,
        }
    }
}

impl<R: Reader> Host for PipelineHost<'_, R> {
    type Error = Error;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response> {
        let is_under_test = *self.determinism.lock() == Determinism::UnderTest;
        let cache = if is_under_test { ResponseCache::Bypass } else { ResponseCache::Use };
        let response = self.reader.call(step, request, cache).await?;
        if is_under_test {
            let again = self.reader.call(step, request, cache).await?;
            if again.desired != response.desired || again.context != response.context {
                let step = format!("function {:?} in pipeline step {:?}", step.function_ref.name, step.step);
                *self.determinism.lock() = Determinism::Disproved(step);
            }
        }
        Ok(response)
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>> {
        secret::data(self.reader, secret).await
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>> {
        let r#type = TypeRef::new(&selector.api_version, &selector.kind);
        // A kind that is not served is an error. An empty answer could make the function drop children.
        self.reader.kind(&r#type).await?;
        let namespace = selector.namespace.as_deref();
        let found = match &selector.matching {
            Some(Match::Name(name)) => {
                let reference = ObjectRef::new(r#type, namespace, name);
                Vec::from_iter(self.reader.get(&reference, Get::CacheOrServer(Watch::Required)).await?)
            }
            Some(Match::Labels(matching)) => {
                let query = Query { r#type: &r#type, namespace, labels: &matching.labels };
                self.reader.list(query, List::Cache(Watch::Required)).await?
            }
            None => {
                let query = Query { r#type: &r#type, namespace, labels: &Labels::new() };
                self.reader.list(query, List::Cache(Watch::Required)).await?
            }
        };
        let mut documents = Vec::new();
        for object in found {
            documents.push(self.reader.reveal(object.json()?).await?);
        }
        Ok(documents)
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>> {
        self.reader.schema(&TypeRef::new(&selector.api_version, &selector.kind)).await
    }
}
