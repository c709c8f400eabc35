//! Checks Compositions and Operations without running them.

use plumb_api::composition::{Composition, PipelineStep};
use plumb_api::manifest::{Manifest, Origin};
use plumb_api::names::annotation::RUNTIME;
use plumb_builtins::{Builtin, InputProblem, Position};
use plumb_engine::operation::Schedule;
use plumb_object::ObjectExt;
use plumb_schema::{Severity, Violation, check_fragment};
use serde_json::Value;

use super::input::Input;
use super::{Validator, annotations};
use crate::diagnostic::ViolationExt;
use crate::functions::{Server, called_by, demands_builtin, server};
use crate::operation::{pipeline_field, steps_of};
use crate::pipeline::Pipeline;
use crate::text::suggest;
use crate::{Declared, Diagnostic, Level};

const PATCH_AND_TRANSFORM: &str = "function-patch-and-transform";
/// The built-ins whose input shows every resource that they can add.
const PREDICTABLE: [&str; 4] =
    [PATCH_AND_TRANSFORM, "function-auto-ready", "function-environment-configs", "function-extra-resources"];

impl Validator<'_> {
    pub(super) fn composition(&mut self, composition: &Declared<Composition>) {
        self.found.extend(self.composite_type(composition));
        self.found.extend(annotations::prune_defaults(&composition.manifest, &composition.metadata));
        let composite = self.library.schemas.get(&composition.spec.composite_type_ref).map(|kind| kind.schema);
        let steps = self.steps(Pipeline::of(composition));
        let is_predictable = steps.iter().all(|(builtin, _)| builtin.is_some_and(|name| PREDICTABLE.contains(&name)));
        let patching = steps.into_iter().filter(|(builtin, _)| *builtin == Some(PATCH_AND_TRANSFORM));
        let inputs: Vec<Input<'_>> = patching.map(|(_, input)| input).collect();
        for input in &inputs {
            self.patches(input, composite.as_deref());
        }
        self.found.extend(annotations::on_bases(&inputs, is_predictable));
    }

    pub(super) fn operation(&mut self, manifest: &Manifest) {
        if let Some(Err(why)) = manifest.object["spec"]["schedule"].as_str().map(str::parse::<Schedule>) {
            self.found.push(Diagnostic::error(why).at(manifest, "spec.schedule"));
        }
        // Steps that cannot be decoded are reported by the schema check.
        if let Ok(steps) = plumb_api::decode::<Vec<PipelineStep>>(&steps_of(manifest).into()) {
            self.steps(Pipeline { steps: &steps, manifest, field: pipeline_field(manifest) });
        }
    }

    fn composite_type(&self, composition: &Declared<Composition>) -> Option<Diagnostic> {
        let r#type = &composition.spec.composite_type_ref;
        let xrds = &self.library.xrds;
        let finding = match self.library.xrd_for(r#type).and_then(|xrd| xrd.composite_type()) {
            Some(referenceable) if referenceable == *r#type => return None,
            Some(referenceable) => {
                Diagnostic::error(format!("{} is not the XRD's referenceable version", r#type.version()))
                    .help(format!("use {}", referenceable.api_version))
            }
            None if self.library.schemas.get(r#type).is_some() => return None,
            None if xrds.is_empty() => {
                Diagnostic::new(Level::Unchecked, format!("the XRD of {type} is in none of the files"))
                    .help("add it, so that paths into the composite can be checked")
            }
            None => Diagnostic::warning(format!("no XRD in the files defines {type}"))
                .maybe_help(suggest(&r#type.kind, xrds.values().map(|xrd| xrd.spec.names.kind.as_str()))),
        };
        Some(finding.at(&composition.manifest, "spec.compositeTypeRef"))
    }

    /// Checks each step. Returns its input, with the name of the built-in that reads it.
    fn steps<'p>(&mut self, pipeline: Pipeline<'p>) -> Vec<(Option<&'static str>, Input<'p>)> {
        let mut inputs = Vec::new();
        for (index, step) in pipeline.steps.iter().enumerate() {
            let value = step.input.as_deref().unwrap_or(&Value::Null);
            let input =
                Input { value, manifest: pipeline.manifest, field: format!("{}[{index}].input", pipeline.field) };
            let builtin = match self.builtin_for(step) {
                Ok(builtin) => builtin,
                Err(finding) => {
                    self.found.push(pipeline.at_step(finding, index, "functionRef.name"));
                    None
                }
            };
            match &builtin {
                Some(builtin) => {
                    let function = self.library.functions.get(&step.function_ref.name);
                    let has_package = !function.is_some_and(|function| demands_builtin(function));
                    for problem in builtin.check(step.input.as_deref()) {
                        self.found.push(diagnosis(problem, &input, has_package));
                    }
                }
                None => self.external_input(&input),
            }
            inputs.push((builtin.as_ref().map(Builtin::name), input));
        }
        inputs
    }

    /// Checks the input of a function that is not built in. Nothing enforces its CRD, so a wrong name or type only
    /// warns.
    fn external_input(&mut self, input: &Input<'_>) {
        let Some(kind) = self.library.schemas.get(&input.value.type_ref()) else { return };
        let root = input.field.parse().unwrap_or_default();
        for violation in check_fragment(input.value, &kind.schema).into_iter().filter(Violation::is_error) {
            let warning = Violation { severity: Severity::Warning, ..violation };
            self.found.push(warning.within(input.manifest, &root));
        }
    }

    /// Where the files have no Function at all, a step's is taken for the built-in that it is named after.
    fn builtin_for(&self, step: &PipelineStep) -> Result<Option<Builtin>, Diagnostic> {
        let name = &step.function_ref.name;
        let unchecked = |why: &str| Diagnostic::new(Level::Unchecked, format!("Function {name:?} {why}"));
        if self.library.functions.is_empty() {
            let builtin = plumb_builtins::all().iter().find(|builtin| name.ends_with(builtin.name()));
            return builtin.cloned().map(Some).ok_or_else(|| unchecked("is in none of the files"));
        }
        match server(called_by(self.library, step)?) {
            Ok(Server::Builtin(builtin)) => Ok(Some(builtin)),
            Ok(_) if step.input.is_some() => Err(unchecked("is not built in, so only it can judge its input")),
            _ => Ok(None),
        }
    }
}

/// What the built-in lacks is an error only where its package may not step in.
fn diagnosis(problem: InputProblem, input: &Input<'_>, has_package: bool) -> Diagnostic {
    match (problem.is_lack, has_package) {
        (false, _) => located(Level::Error, problem, input),
        (true, true) => located(Level::Unchecked, problem, input).help("the Function's package serves this step"),
        (true, false) => located(Level::Error, problem, input)
            .help(format!("take `{RUNTIME}: builtin` off the Function, and its package serves this step")),
    }
}

fn located(level: Level, InputProblem { field, message, position, .. }: InputProblem, input: &Input<'_>) -> Diagnostic {
    let path = input.path(&field);
    let message = if field.is_empty() { message } else { format!("{field}: {message}") };
    let Some(position) = position else { return input.locate(Diagnostic::new(level, message), &field) };
    match within_block(input.manifest, &path, position) {
        Some(origin) => Diagnostic::new(level, message).at_origin(input.manifest, origin, path),
        None => input.locate(Diagnostic::new(level, format!("{message}, at {position} of the template")), &field),
    }
}

/// The place in the file of a place in a text. Only a literal block, which starts with `|`, keeps its lines.
fn within_block(manifest: &Manifest, field: &str, Position { line, column }: Position) -> Option<Origin> {
    let key = manifest.locate(field);
    let text = field.parse::<plumb_object::fieldpath::FieldPath>().ok()?.find(&manifest.object)?.as_str()?;
    let mut lines = manifest.source().lines().skip(key.line.checked_sub(1)?);
    let is_block = lines.next()?.split('#').next()?.contains('|');
    let written = lines.nth(line.checked_sub(1)?)?;
    let wanted = text.lines().nth(line - 1)?;
    let indentation = written.strip_suffix(wanted).filter(|_| is_block)?.len();
    Some(Origin { line: key.line + line, column: indentation + column, ..key })
}
