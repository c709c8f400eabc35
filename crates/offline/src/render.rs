//! One run of a pipeline on files, shown as `crossplane render` shows it.

mod composite;
mod explain;
mod inputs;
mod notes;
mod observed;
mod operation;

use std::path::PathBuf;

use plumb_function::Document;
use plumb_object::redact::Redactor;
use plumb_status::Event;
use serde_json::{Value, json};

use self::inputs::Inputs;
use crate::memory::{MemoryBackend, Objects};
use crate::{Answer, Diagnostic, Functions, StandIns};

const API_VERSION: &str = "render.crossplane.io/v1beta1";

/// What to render, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Holds the composites or Operations to render.
    pub subjects: PathBuf,
    /// Hold Compositions, Functions and XRDs. Their other objects can be required.
    pub definitions: Vec<PathBuf>,
    /// Holds the composite's XRD.
    pub xrd: Option<PathBuf>,
    /// Hold the children that exist.
    pub observed: Vec<PathBuf>,
    /// Hold what functions may require, and Secrets.
    pub required: Vec<PathBuf>,
    /// Hold OpenAPI documents.
    pub schemas: Vec<PathBuf>,
    /// Holds the object whose change starts an Operation.
    pub watched: Option<PathBuf>,
    /// Keys of the first step's context, with files that hold their values.
    pub context_files: Vec<(String, String)>,
    /// Keys of that context, with their values as YAML. They override the files.
    pub context_values: Vec<(String, String)>,
    /// Annotations for every Function.
    pub function_annotations: Vec<(String, String)>,
    /// What to show besides the status and the children.
    pub include: Include,
    /// Whether children that are composites are rendered in turn.
    pub recursive: bool,
    /// Whether to say what each step did.
    pub explain: bool,
}

/// The optional parts of the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Include {
    /// The subject's own spec and metadata.
    pub whole_subject: bool,
    /// Events, as objects of kind Result.
    pub results: bool,
    /// The last step's context, as an object of kind Context.
    pub context: bool,
    /// Children that wait for their dependencies.
    pub withheld: bool,
}

impl Options {
    /// Every file and folder that is read.
    pub fn paths(&self) -> Vec<PathBuf> {
        let lists = [&self.definitions, &self.observed, &self.required, &self.schemas].into_iter().flatten();
        let named = [&self.subjects].into_iter().chain(lists).chain(&self.xrd).chain(&self.watched).cloned();
        named.chain(self.context_files.iter().map(|(_, file)| file.into())).collect()
    }
}

/// All that came of rendering. It has failed if any diagnostic is an error.
#[derive(Clone, Debug, Default)]
pub struct Rendering {
    /// Each subject, followed by its children, its results and its context.
    pub documents: Vec<Value>,
    /// What each step did, if that was asked for. It is safe for a terminal.
    pub explanation: String,
    /// What went wrong, and what a cluster would do that the documents do not show.
    pub diagnostics: Vec<Diagnostic>,
}

impl Rendering {
    /// The documents as a YAML stream.
    pub fn to_yaml(&self) -> String {
        self.documents.iter().flat_map(|document| ["---\n".into(), plumb_api::yaml::to_string(document)]).collect()
    }
}

/// Renders every subject, and stops at the first that cannot be.
pub async fn render(options: &Options, functions: &Functions) -> Rendering {
    let mut rendering = Rendering::default();
    if let Err(error) = render_into(&mut rendering, options, functions).await {
        rendering.documents.clear();
        rendering.diagnostics.push(error);
    }
    rendering
}

async fn render_into(rendering: &mut Rendering, options: &Options, functions: &Functions) -> Result<(), Diagnostic> {
    let inputs = Inputs::load(options)?;
    let mut unclaimed = observed::Unclaimed::new(&inputs.observed)?;
    let objects = Objects::as_given(inputs.store.clone());
    let mut renderer = Renderer { options, inputs: &inputs, objects, functions, rendering, epilogue: Vec::new() };
    for subject in &inputs.subjects {
        if crate::operation::is_operation(subject) {
            renderer.operation(subject).await?;
        } else {
            renderer.tree(subject, &mut unclaimed).await?;
        }
        renderer.rendering.documents.append(&mut renderer.epilogue);
    }
    unclaimed.refuse_rest()
}

struct Renderer<'a> {
    options: &'a Options,
    inputs: &'a Inputs,
    /// What functions may require.
    objects: Objects,
    functions: &'a Functions,
    rendering: &'a mut Rendering,
    /// The results and contexts that follow the present subject's children.
    epilogue: Vec<Value>,
}

impl Renderer<'_> {
    /// A backend on what the files hold, for one run of a pipeline for `object`.
    fn backend(&mut self, object: Document) -> MemoryBackend<'_> {
        static NO_STAND_INS: StandIns = StandIns::new();
        MemoryBackend::new(&self.inputs.library, self.functions, &NO_STAND_INS, &mut self.objects, object)
    }

    /// Says what each step did, if that was asked for. `subject` names what the pipeline ran for.
    fn explain(&mut self, subject: &str, answers: &[Answer]) {
        if self.options.explain {
            let secrets = Redactor::strict();
            for object in self.objects.store().all() {
                secrets.learn_from(object);
            }
            self.rendering.explanation += &explain::steps(subject, &self.inputs.context, answers, &secrets);
        }
    }

    /// Warnings are shown even when results are not asked for, because they often say why a child is missing.
    fn conclude(&mut self, subject: &str, events: Vec<Event>, context: Option<Document>) {
        let Include { results, context: wants_context, .. } = self.options.include;
        for Event { warning, reason, message } in events {
            if results {
                let severity = if warning { "Warning" } else { "Normal" };
                self.epilogue.push(json!({
                    "apiVersion": API_VERSION, "kind": "Result", "severity": severity, "reason": reason, "message": message,
                }));
            } else if warning {
                self.rendering.diagnostics.push(Diagnostic::warning(format!("{subject}: {message}")));
            }
        }
        if let Some(context) = context.filter(|_| wants_context) {
            self.epilogue.push(json!({"apiVersion": API_VERSION, "kind": "Context", "fields": *context}));
        }
    }
}

/// The part of an object that says which one it is.
fn heading(object: &Value) -> Value {
    let named = ["name", "namespace"].into_iter().filter_map(|it| Some((it, object["metadata"].get(it)?.clone())));
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": Value::from_iter(named)})
}
