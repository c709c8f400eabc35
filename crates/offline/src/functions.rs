//! Finds what serves a Function on a workstation: an endpoint, a built-in or a container.

mod container;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use plumb_api::composition::PipelineStep;
use plumb_api::names::annotation;
use plumb_api::package;
use plumb_builtins::Builtin;
use plumb_function::Function;
use plumb_function::remote::{Endpoint, Remotes, Settings};
use tokio::sync::Mutex;

use self::container::{Container, ContainerSpec};
use crate::text::nearest;
use crate::{Declared, Diagnostic, Level, Library};

const RUNTIME: &str = "render.crossplane.io/runtime";
const DEVELOPMENT_TARGET: &str = "render.crossplane.io/runtime-development-target";
const DEFAULT_TARGET: &str = "localhost:9443";

/// The connections and containers in use. Dropping it stops the containers.
pub struct Functions {
    remotes: Remotes,
    containers: Mutex<Vec<Container>>,
    builtins_only: bool,
    /// What the built-ins take for the present, in place of the clock.
    now: Option<Timestamp>,
}

/// What answers a Function's calls.
pub(crate) enum Server {
    Builtin(Builtin),
    Endpoint { target: String, insecure: bool },
    Container(ContainerSpec),
}

impl Functions {
    /// Starts nothing until a function is asked for. `certificates` is a folder with `tls.crt`, `tls.key` and `ca.crt`.
    pub fn new(deadline: Duration, certificates: Option<PathBuf>) -> Self {
        let settings = Settings { certificates, deadline, max_cache_ttl: None };
        Self {
            remotes: Remotes::new(settings, &mut Default::default()),
            containers: Mutex::default(),
            builtins_only: false,
            now: None,
        }
    }

    /// Calls no endpoint and starts no container. Whatever needs one is left unchecked.
    #[must_use]
    pub fn builtins_only(self) -> Self {
        Self { builtins_only: true, ..self }
    }

    pub(crate) fn is_builtins_only(&self) -> bool {
        self.builtins_only
    }

    /// Stops the built-ins' clock at the time that objects in memory are stamped with.
    #[must_use]
    pub fn frozen(self) -> Self {
        Self { now: crate::identity::NOW.parse().ok(), ..self }
    }

    /// Whatever serves the Function, ready to be called.
    pub async fn get(&self, function: &Declared<package::Function>) -> Result<Arc<dyn Function>, Diagnostic> {
        let remote = |target, insecure| {
            let name = function.metadata.name.clone();
            let package = function.spec.package.clone();
            self.remotes.get(Endpoint { name, package, target, insecure })
        };
        let spec = match server(function)? {
            Server::Builtin(builtin) => {
                return Ok(match self.now {
                    Some(now) => builtin.at(now).function(),
                    None => builtin.function(),
                });
            }
            _ if self.builtins_only => return Err(not_run(function)),
            Server::Endpoint { target, insecure } => return Ok(remote(target, insecure)),
            Server::Container(spec) => spec,
        };
        let mut containers = self.containers.lock().await;
        if let Some(running) = containers.iter().find(|container| container.spec == spec) {
            return Ok(remote(running.target.clone(), true));
        }
        let container_error = |why| container_error(function, why);
        let container = Container::start(spec).await.map_err(container_error)?;
        let remote = remote(container.target.clone(), true);
        container.wait_until_serving(&remote).await.map_err(container_error)?;
        containers.push(container);
        Ok(remote)
    }
}

/// The Function that a step names.
pub(crate) fn called_by<'a>(
    library: &'a Library,
    step: &PipelineStep,
) -> Result<&'a Declared<package::Function>, Diagnostic> {
    let name = &step.function_ref.name;
    library.functions.get(name).ok_or_else(|| {
        let add = format!("add a Function named {name:?}, of apiVersion pkg.crossplane.io/v1, with its spec.package");
        // Most names share their first word, so that is no sign of a typing error.
        let is_close =
            |other: &&str| strsim::osa_distance(name, other) <= 2 || name.contains(other) || other.contains(name);
        let help = match nearest(name, library.functions.keys().map(String::as_str)).filter(is_close) {
            Some(nearest) => format!("did you mean `{nearest}`? If not, {add}"),
            None if library.functions.is_empty() => format!("give the file that holds the Functions, or {add}"),
            None => add,
        };
        Diagnostic::error(format!("step {:?} calls Function {name:?}, which is in none of the files", step.step))
            .help(help)
    })
}

/// What serves a Function. Its annotations decide, and without any a built-in is preferred to a container.
pub(crate) fn server(function: &Declared<package::Function>) -> Result<Server, Diagnostic> {
    let annotated =
        |key: &str| function.metadata.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty());
    let invalid = |why: String| Diagnostic::error(why).at(&function.manifest, "metadata.annotations");
    match (annotated(RUNTIME), annotated(annotation::ENDPOINT)) {
        (Some("Development"), _) => {
            let target = annotated(DEVELOPMENT_TARGET).unwrap_or(DEFAULT_TARGET).to_owned();
            return Ok(Server::Endpoint { target, insecure: true });
        }
        (None, Some(target)) => {
            let insecure = annotated(annotation::INSECURE) == Some("true");
            return Ok(Server::Endpoint { target: target.to_owned(), insecure });
        }
        (None | Some("Docker"), _) => {}
        (Some(other), _) => return Err(invalid(format!("{RUNTIME} is {other:?}, and must be Docker or Development"))),
    }
    let package = &function.spec.package;
    let key = annotation::RUNTIME;
    let builtin = match annotated(key) {
        None => plumb_builtins::for_package(package),
        Some("package") => None,
        Some("builtin") => {
            Some(plumb_builtins::named(package).ok_or_else(|| invalid(format!("there is no built-in for {package}")))?)
        }
        Some(other) => return Err(invalid(format!("{key} is {other:?}, and must be builtin or package"))),
    };
    match builtin.filter(|_| annotated(container::IMAGE).is_none()) {
        Some(builtin) => Ok(Server::Builtin(builtin)),
        None => ContainerSpec::of(function).map(Server::Container).map_err(invalid),
    }
}

fn not_run(function: &Declared<package::Function>) -> Diagnostic {
    let message = format!("Function {:?} is not built in, so what it makes is not checked", function.metadata.name);
    Diagnostic::new(Level::Unchecked, message).at(&function.manifest, "spec.package").help("add --run-functions")
}

fn container_error(function: &Declared<package::Function>, why: String) -> Diagnostic {
    let mut help = format!(
        "run the function yourself with --insecure, and annotate it with `{RUNTIME}: Development` \
         (and `{DEVELOPMENT_TARGET}: HOST:PORT`, unless it is at {DEFAULT_TARGET})"
    );
    if let Some(builtin) = plumb_builtins::named(&function.spec.package) {
        let versions = builtin.versions();
        let key = annotation::RUNTIME;
        help += &format!("; or use the built-in, which stands in for {versions}, with `{key}: builtin`");
    }
    let message = format!("Function {:?} needs a container, and {why}", function.metadata.name);
    Diagnostic::error(message).at(&function.manifest, "spec.package").help(help)
}
