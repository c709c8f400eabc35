//! A pipeline as it is written in a file: its functions, and the place that a diagnostic points at when a step fails.

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_api::composition::{Composition, PipelineStep};
use plumb_api::manifest::Manifest;
use plumb_engine::backend::Error;
use plumb_function::Function;
use plumb_function::pipeline::{Cause, StepError};
use plumb_function::protocol::Response;

use crate::{Declared, Diagnostic, Functions, Library};

/// What to call in place of some steps' functions, by the name of the step.
pub(crate) type StepOverrides = BTreeMap<String, Arc<dyn Function>>;

/// The last response of a step, which may be called several times.
pub(crate) struct StepResponse {
    /// The step's name.
    pub(crate) step: String,
    /// Its Function's name.
    pub(crate) function: String,
    /// Its response.
    pub(crate) response: Response,
}

/// A pipeline, and where it is written.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline<'a> {
    /// Its steps.
    pub(crate) steps: &'a [PipelineStep],
    /// The object that holds it.
    pub(crate) manifest: &'a Manifest,
    /// The path of the steps in that object.
    pub(crate) field: &'a str,
}

impl<'a> Pipeline<'a> {
    /// A Composition's pipeline.
    pub(crate) fn of(composition: &'a Declared<Composition>) -> Self {
        Self { steps: &composition.spec.pipeline, manifest: &composition.manifest, field: "spec.pipeline" }
    }

    /// Points a diagnostic at a field of one step, or at the step.
    pub(crate) fn at_step(&self, diagnostic: Diagnostic, index: usize, field: &str) -> Diagnostic {
        diagnostic.at(self.manifest, format!("{}[{index}].{field}", self.field).trim_end_matches('.'))
    }

    /// Says where a run ended, and what to do about it.
    pub(crate) fn explain(&self, error: &StepError<Error>) -> Diagnostic {
        let index = self.steps.iter().position(|step| step.step == error.step).unwrap_or_default();
        let help = matches!(error.cause, Cause::MissingSecret(..)).then(|| "add a file that holds the Secret".into());
        self.at_step(Diagnostic::error(error.to_string()).maybe_help(help), index, "step")
    }

    /// Finds or starts the function of each step, unless `overrides` has one. They are returned by the step's name.
    pub(crate) async fn functions(
        &self,
        library: &Library,
        functions: &Functions,
        overrides: &StepOverrides,
    ) -> Result<BTreeMap<String, Arc<dyn Function>>, Diagnostic> {
        if self.steps.is_empty() {
            return Err(Diagnostic::error("the pipeline has no steps").at(self.manifest, self.field));
        }
        let mut by_step = BTreeMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            let function = match overrides.get(&step.step) {
                Some(function) => Arc::clone(function),
                None => {
                    let declared = crate::functions::called_by(library, step);
                    functions
                        .get(declared.map_err(|error| self.at_step(error, index, "functionRef.name"))?, step)
                        .await?
                }
            };
            if by_step.insert(step.step.clone(), function).is_some() {
                let error = Diagnostic::error(format!("two steps are called {:?}", step.step));
                return Err(self.at_step(error, index, "step"));
            }
        }
        Ok(by_step)
    }
}
