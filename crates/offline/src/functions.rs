//! Finds what serves a Function on a workstation: an endpoint, a built-in or a container.

mod container;
mod fallback;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use plumb_api::composition::PipelineStep;
use plumb_api::names::annotation;
use plumb_api::package;
use plumb_builtins::{Builtin, InputProblem};
use plumb_function::Function;
use plumb_function::remote::{Endpoint, Remotes, Settings};
use tokio::sync::Mutex;

use self::container::{Container, ContainerSpec};
use self::fallback::BuiltinFirst;
use crate::text::nearest;
use crate::{Declared, Diagnostic, Level, Library};

const RUNTIME: &str = "render.crossplane.io/runtime";
const DEVELOPMENT_TARGET: &str = "render.crossplane.io/runtime-development-target";
const DEFAULT_TARGET: &str = "localhost:9443";

/// The connections and containers in use. Dropping it stops the containers.
pub struct Functions {
    containers: Containers,
    builtins_only: bool,
    /// What the built-ins take for the present, in place of the clock.
    now: Option<Timestamp>,
}

/// The containers that have been started, and the connections to all functions.
#[derive(Clone)]
struct Containers {
    remotes: Remotes,
    running: Arc<Mutex<Vec<Container>>>,
}

impl Containers {
    /// Connects a Function, given by its name and package, to its container. That is started if need be.
    async fn serving(
        &self,
        (name, package): (String, String),
        spec: ContainerSpec,
    ) -> Result<Arc<dyn Function>, String> {
        let remote = |target| self.remotes.get(Endpoint { name, package, target, insecure: true });
        let mut running = self.running.lock().await;
        if let Some(container) = running.iter().find(|container| container.spec == spec) {
            return Ok(remote(container.target.clone()));
        }
        let container = Container::start(spec).await?;
        let remote = remote(container.target.clone());
        container.wait_until_serving(&remote).await?;
        running.push(container);
        Ok(remote)
    }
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
            containers: Containers {
                remotes: Remotes::new(settings, &mut Default::default()),
                running: Arc::default(),
            },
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

    /// Whatever serves a step that calls the Function, ready to be called.
    pub async fn get(
        &self,
        function: &Declared<package::Function>,
        step: &PipelineStep,
    ) -> Result<Arc<dyn Function>, Diagnostic> {
        let identity = (function.metadata.name.clone(), function.spec.package.clone());
        let server = server(function)?;
        let lack = match &server {
            Server::Builtin(builtin) if !demands_builtin(function) => builtin.lack(step.input.as_ref()),
            _ => None,
        };
        let spec = match server {
            Server::Builtin(builtin) if lack.is_none() => {
                let may_fall_back = builtin.may_lack() && !self.builtins_only && !demands_builtin(function);
                let builtin = match self.now {
                    Some(now) => builtin.at(now).function(),
                    None => builtin.function(),
                };
                return Ok(match ContainerSpec::of(function) {
                    Ok(spec) if may_fall_back => {
                        Arc::new(BuiltinFirst { builtin, containers: self.containers.clone(), identity, spec })
                    }
                    _ => builtin,
                });
            }
            _ if self.builtins_only => return Err(not_run(function, step, lack.is_some())),
            Server::Builtin(_) => ContainerSpec::of(function).map_err(|why| invalid_annotations(function, why))?,
            Server::Endpoint { target, insecure } => {
                let (name, package) = identity;
                return Ok(self.containers.remotes.get(Endpoint { name, package, target, insecure }));
            }
            Server::Container(spec) => spec,
        };
        self.containers.serving(identity, spec).await.map_err(|why| match &lack {
            Some(lack) => lack_error(function, step, lack, why),
            None => container_error(function, why),
        })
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
    let invalid = |why: String| invalid_annotations(function, why);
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

/// Whether its built-in serves even the steps that need what it lacks, which then fail.
pub(crate) fn demands_builtin(function: &package::Function) -> bool {
    function.metadata.annotations.get(annotation::RUNTIME).is_some_and(|runtime| runtime == "builtin")
}

fn invalid_annotations(function: &Declared<package::Function>, why: String) -> Diagnostic {
    Diagnostic::error(why).at(&function.manifest, "metadata.annotations")
}

fn not_run(function: &Declared<package::Function>, step: &PipelineStep, is_for_lack: bool) -> Diagnostic {
    let why =
        if is_for_lack { format!("needs its package for step {:?}", step.step) } else { "is not built in".into() };
    let message = format!("Function {:?} {why}, so what it makes is not checked", function.metadata.name);
    Diagnostic::new(Level::Unchecked, message).at(&function.manifest, "spec.package").help("add --run-functions")
}

fn run_it_yourself() -> String {
    format!(
        "run the function yourself with --insecure, and annotate it with `{RUNTIME}: Development` \
         (and `{DEVELOPMENT_TARGET}: HOST:PORT`, unless it is at {DEFAULT_TARGET})"
    )
}

fn lack_error(
    function: &Declared<package::Function>,
    step: &PipelineStep,
    lack: &InputProblem,
    why: String,
) -> Diagnostic {
    let name = &function.metadata.name;
    let message = format!("Function {name:?} needs a container for step {:?} ({lack}), and {why}", step.step);
    Diagnostic::error(message).at(&function.manifest, "spec.package").help(run_it_yourself())
}

fn container_error(function: &Declared<package::Function>, why: String) -> Diagnostic {
    let mut help = run_it_yourself();
    if let Some(builtin) = plumb_builtins::named(&function.spec.package) {
        let versions = builtin.versions();
        let key = annotation::RUNTIME;
        help += &format!("; or use the built-in, which stands in for {versions}, with `{key}: builtin`");
    }
    let message = format!("Function {:?} needs a container, and {why}", function.metadata.name);
    Diagnostic::error(message).at(&function.manifest, "spec.package").help(help)
}
