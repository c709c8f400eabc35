//! Some files, as a pipeline sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_api::SecretRef;
use plumb_api::composition::{Composition, PipelineStep};
use plumb_api::manifest::Manifest;
use plumb_function::pipeline::{Cause, Host, StepError};
use plumb_function::protocol::{Request, ResourceSelector, Response, SchemaSelector, SecretData};
use plumb_function::{Document, Function};
use plumb_object::TypeRef;

use crate::{Declared, Diagnostic, Functions, Library, Schemas, Store};

/// The functions of one pipeline, and what they may read.
pub struct FileHost<'a> {
    /// By the name of the step.
    functions: BTreeMap<&'a str, Arc<dyn Function>>,
    store: &'a Store,
    schemas: &'a Schemas,
    answers: Mutex<Vec<Answer>>,
}

/// All that a pipeline can draw on.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The Functions and schemas.
    pub library: &'a Library,
    /// What serves the Functions.
    pub functions: &'a Functions,
    /// The objects that can be required.
    pub store: &'a Store,
}

/// What to call in place of some steps' functions, by the name of the step.
pub type StandIns = BTreeMap<String, Arc<dyn Function>>;

/// The last thing that a step said.
pub struct Answer {
    /// The step's name.
    pub step: String,
    /// Its Function's name.
    pub function: String,
    /// Its response.
    pub response: Response,
}

/// A pipeline, and where it is written.
#[derive(Clone, Copy)]
pub struct Pipeline<'a> {
    /// Its steps.
    pub steps: &'a [PipelineStep],
    /// The object that holds it.
    pub manifest: &'a Manifest,
    /// The path of the steps in that object.
    pub field: &'a str,
}

impl<'a> Pipeline<'a> {
    /// A Composition's pipeline.
    pub fn of(composition: &'a Declared<Composition>) -> Self {
        Self { steps: &composition.spec.pipeline, manifest: &composition.manifest, field: "spec.pipeline" }
    }

    /// Points a diagnostic at a field of one step, or at the step.
    pub(crate) fn blame(&self, diagnostic: Diagnostic, index: usize, field: &str) -> Diagnostic {
        diagnostic.at(self.manifest, format!("{}[{index}].{field}", self.field).trim_end_matches('.'))
    }

    /// Says where a run ended, and what to do about it.
    pub(crate) fn explain(&self, error: &StepError<String>) -> Diagnostic {
        let index = self.steps.iter().position(|step| step.step == error.step).unwrap_or_default();
        let help = matches!(error.cause, Cause::MissingSecret(..)).then(|| "add a file that holds the Secret".into());
        self.blame(Diagnostic::error(error.to_string()).maybe_help(help), index, "step")
    }
}

impl<'a> FileHost<'a> {
    /// Finds or starts each step's function, unless `stand_ins` has one for the step.
    pub async fn new(
        pipeline: Pipeline<'a>,
        Surroundings { library, functions, store }: Surroundings<'a>,
        stand_ins: &StandIns,
    ) -> Result<Self, Diagnostic> {
        if pipeline.steps.is_empty() {
            return Err(Diagnostic::error("the pipeline has no steps").at(pipeline.manifest, pipeline.field));
        }
        let mut by_step = BTreeMap::new();
        for (index, step) in pipeline.steps.iter().enumerate() {
            let function = match stand_ins.get(&step.step) {
                Some(stand_in) => Arc::clone(stand_in),
                None => {
                    let declared = crate::functions::called_by(library, step);
                    functions.get(declared.map_err(|error| pipeline.blame(error, index, "functionRef.name"))?).await?
                }
            };
            if by_step.insert(step.step.as_str(), function).is_some() {
                let error = Diagnostic::error(format!("two steps are called {:?}", step.step));
                return Err(pipeline.blame(error, index, "step"));
            }
        }
        Ok(Self { functions: by_step, store, schemas: &library.schemas, answers: Mutex::default() })
    }

    /// What each step that was reached said last, in order.
    pub fn into_answers(self) -> Vec<Answer> {
        self.answers.into_inner()
    }
}

impl Host for FileHost<'_> {
    type Error = String;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, String> {
        let name = &step.function_ref.name;
        let function = self.functions.get(step.step.as_str()).ok_or("the step is not part of this pipeline")?;
        let response = function.run(request).await.map_err(|error| format!("function {name:?}: {error}"))?;
        let mut answers = self.answers.lock();
        answers.pop_if(|earlier| earlier.step == step.step);
        answers.push(Answer { step: step.step.clone(), function: name.clone(), response: response.clone() });
        Ok(response)
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>, String> {
        Ok(self.store.secret(secret))
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, String> {
        Ok(self.store.select(selector))
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>, String> {
        Ok(self.schemas.get(&TypeRef::new(&selector.api_version, &selector.kind)).map(|kind| kind.schema))
    }
}
