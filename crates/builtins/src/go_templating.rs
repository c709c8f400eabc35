//! function-go-templating: renders a Go template of the request, and reads manifests from the output.
//!
//! Results equal those of the real function, surprises included. `docs/go-templating.md` lists the exceptions.

mod condition;
mod data;
mod documents;
mod functions;
mod manifests;
mod source;
mod special;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use plumb_function::protocol::{Ready, Request, Response, Ttl};
use plumb_object::ObjectExt;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::source::Source;
use crate::context::{self, ENVIRONMENT};
use crate::input::{self, InvalidInput, Program};
use crate::raw::{nested, non_empty, objects};
use crate::run_env::RunEnv;
use plumb_go_template::{Delimiters, MissingKey, Options};

/// The annotation that gives a manifest its key in the pipeline.
const RESOURCE_NAME: &str = "gotemplating.fn.crossplane.io/composition-resource-name";

/// The annotation by which a composite overrides the input's `ttl`.
const TTL: &str = "gotemplating.fn.crossplane.io/ttl";
/// Whoever may edit a composite can set that annotation, and must not make the pipeline run without a pause.
const MIN_ANNOTATED_TTL: Duration = Duration::from_secs(1);

/// How long a template may run. The limit on steps ends it far sooner, except in the few functions whose cost cannot be
/// told beforehand.
const TIME_LIMIT: Duration = Duration::from_secs(20);

objects! {
    Input {
        _api_version: String,
        _kind: String,
        _metadata: IgnoredAny,
        source: String,
        inline: Inline,
        environment: Environment,
        _file_system: IgnoredAny,
        delims: Delims,
        options: Vec<String>,
        ttl: String,
    }
    Inline { template: String, templates: Vec<String> }
    Environment { key: String }
    Delims { left: String, right: String }
}

/// The compiled input.
pub(crate) struct Settings {
    template: Origin,
    missing_key: MissingKey,
    ttl: Option<Duration>,
}

enum Origin {
    Inline(Source),
    /// A key of the environment, whose text may differ for each composite.
    Environment {
        key: String,
        left: String,
        right: String,
    },
}

impl Program for Settings {
    const MAY_READ_ANYTHING: bool = true;
    const MAY_LACK: bool = true;

    fn compile(input: &Value) -> Result<Self, InvalidInput> {
        let written: Input = input::decode(input)?;
        // Before the template, so that a mistake in them is not hidden by something that the built-in lacks.
        let missing_key = missing_key(&written.options.unwrap_or_default())?;
        // One delimiter without the other has no effect.
        let (left, right) = written.delims.and_then(|delims| delims.left.zip(delims.right)).unwrap_or_default();
        let template = match non_empty("source", written.source)?.as_str() {
            "Inline" => Origin::Inline(Source::parse(
                inline(written.inline.unwrap_or_default())?,
                Delimiters::new(&left, &right),
            )?),
            "Environment" => Origin::Environment {
                key: nested("environment", written.environment, |environment| non_empty("key", environment.key))?,
                left,
                right,
            },
            "FileSystem" => return Err(InvalidInput::lack("source", "the built-in reads no files")),
            _ => return Err(InvalidInput::new("source", "expected `Inline`, `Environment` or `FileSystem`")),
        };
        Ok(Self { template, missing_key, ttl: input::lenient_ttl(written.ttl.as_deref()) })
    }

    fn run(&self, request: &Request, response: &mut Response, env: &RunEnv) -> Result<(), String> {
        response.meta.ttl = self.ttl_for(&request.observed.composite.resource).map(Ttl::from);
        // The package forgets an earlier step's verdict on the composite.
        response.desired.composite.set_ready(Ready::Unspecified);
        let source = match &self.template {
            Origin::Inline(source) => source,
            Origin::Environment { key, left, right } => {
                &match Source::parse(from_environment(request, key)?, Delimiters::new(left, right)) {
                    Ok(source) => source,
                    Err(invalid) => {
                        input::give_up(response, &invalid.as_lack().ok_or_else(|| invalid.to_string())?);
                        return Ok(());
                    }
                }
            }
        };
        let options = Options {
            missing_key: self.missing_key,
            deadline: Some(Instant::now() + TIME_LIMIT),
            now: env.now,
            host_data: Some(Box::new(env.clone())),
        };
        let rendered = match source.template.render(data::of(request), options) {
            Ok(rendered) => rendered,
            Err(error) if error.is_unsupported => {
                input::give_up(response, &source.describe(error.at, &error.message));
                return Ok(());
            }
            Err(error) => return Err(source.describe(error.at, &error.message)),
        };
        let placed = |offset, why: String| source.describe(rendered.origin(offset), &why);
        for document in documents::read(&rendered.text).map_err(|(offset, why)| placed(offset, why))? {
            manifests::apply(document.object, request, response, env).map_err(|why| placed(document.offset, why))?;
        }
        if !env.predates(12) {
            special::share_required(request, response);
        }
        Ok(())
    }

    fn latent_problems(&self) -> Vec<InvalidInput> {
        match &self.template {
            Origin::Inline(source) => source.latent_problems(),
            Origin::Environment { .. } => Vec::new(),
        }
    }

    fn latent_lack(&self) -> Option<InvalidInput> {
        match &self.template {
            Origin::Inline(source) => source.latent_lack(),
            Origin::Environment { .. } => None,
        }
    }
}

impl Settings {
    /// As in the package, an annotation that is zero or no duration leaves the composite without a TTL.
    fn ttl_for(&self, composite: &Value) -> Option<Duration> {
        let Some(annotated) = composite.annotation(TTL) else { return self.ttl };
        input::lenient_ttl(Some(annotated)).filter(|ttl| !ttl.is_zero()).map(|ttl| ttl.max(MIN_ANNOTATED_TTL))
    }
}

/// The texts, each with its field. `template` hides `templates`.
fn inline(written: Inline) -> Result<Vec<(String, String)>, InvalidInput> {
    match (written.template.filter(|text| !text.is_empty()), written.templates.unwrap_or_default()) {
        (Some(text), _) => Ok(vec![("inline.template".into(), text)]),
        (None, texts) if texts.is_empty() => Err(InvalidInput::new("inline", "`template` or `templates` is required")),
        (None, texts) => Ok(texts
            .into_iter()
            .enumerate()
            .map(|(index, text)| (format!("inline.templates[{index}]"), text))
            .collect()),
    }
}

/// The text under a key of the environment, with its field.
fn from_environment(request: &Request, key: &str) -> Result<Vec<(String, String)>, String> {
    let environment = context::object(request, ENVIRONMENT).ok_or("no earlier step has made an environment")?;
    let text = environment
        .get(key)
        .and_then(Value::as_str)
        .ok_or_else(|| format!("the environment has no string under {key:?}"))?;
    Ok(vec![(format!("environment[{key}]"), text.into())])
}

fn missing_key(options: &[String]) -> Result<MissingKey, InvalidInput> {
    let mut chosen = MissingKey::default();
    for (index, option) in options.iter().enumerate() {
        chosen = match option.strip_prefix("missingkey=") {
            Some("default" | "invalid") => MissingKey::NoValue,
            Some("zero") => MissingKey::Zero,
            Some("error") => MissingKey::Error,
            _ => {
                let problem = "expected `missingkey=` and `default`, `zero` or `error`";
                return Err(InvalidInput::new(format!("options[{index}]"), problem));
            }
        };
    }
    Ok(chosen)
}
