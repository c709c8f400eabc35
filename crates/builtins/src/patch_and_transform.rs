//! function-patch-and-transform: children from templates, with values patched into and out of them.
//!
//! Results equal those of the real function, surprises included. `docs/functions.md` lists the exceptions.

mod checks;
mod connection;
mod convert;
mod datum;
mod failure;
mod merge;
mod object;
mod patch;
pub(crate) mod paths;
mod run;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod transform;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plumb_function::Document;
use plumb_function::protocol::{Request, Response, Ttl};
use serde_json::Value;

use self::checks::Check;
use self::connection::{Detail, SecretTemplate};
use self::datum::{Datum, Numbers};
use self::object::Object;
use self::patch::{Patch, Type, outside_a_resource};
use crate::input::{self, InvalidInput, Program};
use crate::raw::{each, non_empty};
use crate::run_env::RunEnv;

/// How many patches a resource may have once its PatchSets are spelt out.
const MAX_PATCHES: usize = 10_000;

/// The compiled input.
pub(crate) struct Resources {
    environment: Vec<Patch>,
    templates: Vec<Template>,
    secret: SecretTemplate,
    ttl: Option<Duration>,
    latent: Vec<InvalidInput>,
}

/// One child.
struct Template {
    name: String,
    /// Without one, the template patches what an earlier step made under its name.
    base: Option<Document>,
    patches: Vec<Arc<Patch>>,
    details: Vec<Detail>,
    checks: Vec<Check>,
}

type PatchSets = HashMap<String, Vec<Arc<Patch>>>;

impl Program for Resources {
    fn compile(input: &Value) -> Result<Self, InvalidInput> {
        // To the real function, `2.0` in an input is `2`.
        let input = Datum::read(input, Numbers::Integers).into_json().map_err(|error| InvalidInput::new("", error))?;
        let written: schema::Resources = input::decode(&input)?;
        let sets = each("patchSets", written.patch_sets, |set| {
            let patches =
                each("patches", set.patches, |patch| Patch::compile(outside_a_resource(patch)?).map(Arc::new))?;
            Ok((non_empty("name", set.name)?, patches))
        })?;
        let sets = PatchSets::from_iter(sets);
        let templates = each("resources", written.resources, |template| Template::compile(template, &sets))?;
        let environment = written.environment.and_then(|environment| environment.patches);
        let environment = each("environment.patches", environment, environment_patch)?;
        if templates.is_empty() && environment.is_empty() {
            return Err(InvalidInput::new("resources", "at least one resource or environment patch is required"));
        }
        let secret = SecretTemplate::compile(written.write_connection_secret_to_ref.unwrap_or_default())
            .map_err(|error| error.within("writeConnectionSecretToRef"))?;
        let ttl = input::ttl(written.ttl)?;
        Ok(Self { environment, templates, secret, ttl, latent: paths::latent_problems(&input) })
    }

    fn run(&self, request: &Request, response: &mut Response, _: &RunEnv) -> Result<(), String> {
        response.meta.ttl = self.ttl.map(Ttl::from);
        run::run(self, request, response)
    }

    fn latent_problems(&self) -> Vec<InvalidInput> {
        self.latent.clone()
    }
}

impl Template {
    fn compile(written: schema::Template, sets: &PatchSets) -> Result<Self, InvalidInput> {
        let name = non_empty("name", written.name)?;
        let base = written.base.map(|base| Object::new(base, Numbers::Integers));
        if base.as_ref().is_some_and(|base| !base.has_kind()) {
            return Err(InvalidInput::new("base", "a valid apiVersion and kind are required"));
        }
        let mut patches = Vec::new();
        each("patches", written.patches, |patch| {
            if patch.r#type.as_deref() == Some("PatchSet") {
                patches.extend_from_slice(patch_set(patch, sets)?);
            } else {
                patches.push(Arc::new(Patch::compile(patch)?));
            }
            if patches.len() > MAX_PATCHES {
                return Err(InvalidInput::new(
                    "type",
                    format_args!("a resource may have at most {MAX_PATCHES} patches"),
                ));
            }
            Ok(())
        })?;
        Ok(Self {
            name,
            base: base.map(|base| base.document),
            patches,
            details: each("connectionDetails", written.connection_details, Detail::compile)?,
            checks: each("readinessChecks", written.readiness_checks, Check::compile)?,
        })
    }
}

fn patch_set(written: schema::Patch, sets: &PatchSets) -> Result<&[Arc<Patch>], InvalidInput> {
    let name = non_empty("patchSetName", written.patch_set_name)?;
    let unknown = || InvalidInput::new("patchSetName", format_args!("no PatchSet is named {name:?}"));
    sets.get(&name).map(Vec::as_slice).ok_or_else(unknown)
}

fn environment_patch(written: schema::Patch) -> Result<Patch, InvalidInput> {
    let patch = Patch::compile(outside_a_resource(written)?)?;
    match patch.r#type {
        Type::CombineFromEnvironment | Type::CombineToEnvironment => {
            Err(InvalidInput::new("type", "here, combine with CombineFromComposite or CombineToComposite"))
        }
        _ => Ok(patch),
    }
}
