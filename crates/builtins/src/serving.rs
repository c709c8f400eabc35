//! Decides what serves a Function in a cluster.

use plumb_api::names::annotation::{ENDPOINT, INSECURE, RUNTIME};
use plumb_api::package::{Function, FunctionRevision};
use plumb_function::remote::Endpoint;

use crate::{Builtin, for_package, named};

/// What answers a Function's calls.
pub enum Serving {
    /// This process.
    Builtin(Builtin),
    /// Something that listens elsewhere.
    Remote(Endpoint),
}

impl Serving {
    /// An annotation decides. Without one, a package that runs or is configured to is preferred to its built-in.
    ///
    /// An error is a sentence about the Function, without its subject.
    pub fn of(function: &Function, active: Option<&FunctionRevision>) -> Result<Self, String> {
        let (name, package) = (&function.metadata.name, &function.spec.package);
        let annotated = |key: &str| function.metadata.annotations.get(key).map(String::as_str);
        let remote = |target: &str, package: &str| {
            let insecure = annotated(INSECURE) == Some("true");
            Self::Remote(Endpoint { name: name.clone(), package: package.into(), target: target.into(), insecure })
        };
        let running = active.and_then(|active| {
            Some((active.status.endpoint.as_deref().filter(|at| !at.is_empty())?, &active.spec.image))
        });
        let configured = function.spec.runtime_config_ref.as_ref().is_some_and(|config| config.name != "default");

        match (annotated(ENDPOINT), annotated(RUNTIME), running) {
            (Some(target), _, _) => Ok(remote(target, package)),
            (None, Some("builtin"), _) => named(package)
                .map(Self::Builtin)
                .ok_or_else(|| format!("asks for a built-in, and there is none for {package}")),
            (None, Some(other), _) if other != "package" => {
                Err(format!("has {RUNTIME}: {other:?}, which must be builtin or package"))
            }
            (None, _, Some((target, image))) => Ok(remote(target, image)),
            (None, runtime, None) => {
                let builtin = for_package(package).filter(|_| runtime.is_none() && !configured);
                builtin.map(Self::Builtin).ok_or_else(|| "is not running yet: see its condition Healthy".into())
            }
        }
    }
}
