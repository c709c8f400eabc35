//! Decides what serves a Function in a cluster.

use std::sync::Arc;

use plumb_api::names::annotation::{ENDPOINT, INSECURE, RUNTIME};
use plumb_api::package::{Function, FunctionRevision, ImageConfig, ImageSettings, runs_as_package};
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
    /// What serves a Function. An annotation decides. Without one, a package that has been installed or has a runtime
    /// config is preferred to its built-in.
    ///
    /// An error completes a sentence that starts with the Function's name.
    pub fn of(
        function: &Function,
        active: Option<&FunctionRevision>,
        image_configs: &[Arc<ImageConfig>],
    ) -> Result<Self, String> {
        let (name, package) = (&function.metadata.name, &function.spec.package);
        let annotated = |key: &str| function.metadata.annotations.get(key).map(String::as_str);
        let remote = |target: &str, package: &str| {
            let insecure = annotated(INSECURE) == Some("true");
            Self::Remote(Endpoint { name: name.clone(), package: package.into(), target: target.into(), insecure })
        };
        let running = active.and_then(|active| {
            Some((active.status.endpoint.as_deref().filter(|at| !at.is_empty())?, &active.spec.image))
        });
        let needs_package = || {
            runs_as_package(&function.metadata, &function.status)
                || function.spec.is_configured()
                || ImageSettings::of(package, image_configs).runtime_config.is_some()
        };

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
                let builtin = for_package(package).filter(|_| runtime.is_none() && !needs_package());
                builtin.map(Self::Builtin).ok_or_else(|| "is not running yet: see its condition Healthy".into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use plumb_api::decode;
    use plumb_api::names::annotation::RUNS_AS_PACKAGE;
    use serde_json::{Value, json};

    use super::*;

    fn is_built_in(annotations: Value, status: Value, image_configs: &[Arc<ImageConfig>]) -> bool {
        let spec = json!({"package": "r.example/crossplane-contrib/function-auto-ready:v0.7.0"});
        let function = decode(&json!({"metadata": {"annotations": annotations}, "spec": spec, "status": status}));
        matches!(Serving::of(&function.unwrap(), None, image_configs), Ok(Serving::Builtin(_)))
    }

    #[test]
    fn a_package_without_an_active_revision_is_not_replaced_by_its_built_in() {
        let installed = || json!({"currentRevision": "f-0123456789ab"});
        assert!(is_built_in(json!({}), json!({"currentRevision": ""}), &[]));
        assert!(!is_built_in(json!({}), installed(), &[]));
        assert!(!is_built_in(json!({RUNS_AS_PACKAGE: "true"}), json!({}), &[]));
        assert!(is_built_in(json!({RUNS_AS_PACKAGE: "true", RUNTIME: "builtin"}), installed(), &[]));

        let spec = json!({"matchImages": [{"prefix": "r.example"}], "runtime": {"configRef": {"name": "own"}}});
        assert!(!is_built_in(json!({}), json!({}), &[Arc::new(decode(&json!({"spec": spec})).unwrap())]));
    }
}
