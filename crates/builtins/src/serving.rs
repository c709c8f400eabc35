//! Decides what serves a Function in a cluster, and each step that calls it.

use std::sync::Arc;

use plumb_api::names::annotation::{ENDPOINT, INSECURE, RUNTIME};
use plumb_api::package::{Function, FunctionRevision, ImageConfig, ImageSettings, runs_as_package, runs_on_demand};
use plumb_function::remote::Endpoint;
use serde_json::Value;

use crate::{Builtin, InputProblem, for_package, named};

/// What answers a Function's calls.
#[derive(Clone)]
pub enum Serving {
    /// This process.
    Builtin(Builtin),
    /// This process, but for the steps whose input needs what the built-in lacks.
    BuiltinFirst {
        /// What serves the other steps.
        builtin: Builtin,
        /// Where the package listens, if it is running. It is started only for such steps.
        package: Option<Endpoint>,
    },
    /// Something that listens elsewhere.
    Remote(Endpoint),
}

/// What answers the calls of one step.
pub enum StepServing {
    /// This process.
    Builtin(Builtin),
    /// This process, but for the runs that meet something which the built-in lacks. See [`crate::lack_in`].
    BuiltinFirst {
        /// What is tried first.
        builtin: Builtin,
        /// Where the package listens, if it is running.
        package: Option<Endpoint>,
    },
    /// The package, in place of its built-in.
    Package {
        /// What the step needs that the built-in does not have.
        lack: InputProblem,
        /// Where the package listens, if it is running.
        endpoint: Option<Endpoint>,
    },
    /// Something that listens elsewhere.
    Remote(Endpoint),
}

impl Serving {
    /// What serves a Function. An annotation decides. Without one, a package that has been installed or has a runtime
    /// config is preferred to its built-in, unless it was installed only for some steps.
    ///
    /// An error completes a sentence that starts with the Function's name.
    pub fn of(
        function: &Function,
        active: Option<&FunctionRevision>,
        image_configs: &[Arc<ImageConfig>],
    ) -> Result<Self, String> {
        let (name, package) = (&function.metadata.name, &function.spec.package);
        let annotated = |key: &str| function.metadata.annotations.get(key).map(String::as_str);
        let endpoint = |target: &str, package: &str| {
            let insecure = annotated(INSECURE) == Some("true");
            Endpoint { name: name.clone(), package: package.into(), target: target.into(), insecure }
        };
        if let Some(target) = annotated(ENDPOINT) {
            return Ok(Self::Remote(endpoint(target, package)));
        }
        let running = active.and_then(|active| {
            Some(endpoint(active.status.endpoint.as_deref().filter(|at| !at.is_empty())?, &active.spec.image))
        });
        let needs_package = || {
            let is_installed = running.is_some() || runs_as_package(&function.metadata, &function.status);
            is_installed && !runs_on_demand(&function.metadata, &function.status)
                || function.spec.is_configured()
                || ImageSettings::of(package, image_configs).runtime_config.is_some()
        };
        let builtin = match annotated(RUNTIME) {
            Some("builtin") => {
                let none = || format!("asks for a built-in, and there is none for {package}");
                return named(package).map(Self::Builtin).ok_or_else(none);
            }
            Some("package") => None,
            Some(other) => return Err(format!("has {RUNTIME}: {other:?}, which must be builtin or package")),
            None => for_package(package).filter(|_| !needs_package()),
        };
        match builtin {
            Some(builtin) if builtin.may_lack() => {
                Ok(Self::BuiltinFirst { builtin, package: running.filter(|_| active.is_some_and(has_pods)) })
            }
            Some(builtin) => Ok(Self::Builtin(builtin)),
            None => running.map(Self::Remote).ok_or_else(|| "is not running yet: see its condition Healthy".into()),
        }
    }

    /// What serves a step with this input.
    pub fn for_step(self, input: Option<&Arc<Value>>) -> StepServing {
        match self {
            Self::Builtin(builtin) => StepServing::Builtin(builtin),
            Self::BuiltinFirst { builtin, package } => match builtin.lack(input) {
                Some(lack) => StepServing::Package { lack, endpoint: package },
                None => StepServing::BuiltinFirst { builtin, package },
            },
            Self::Remote(endpoint) => StepServing::Remote(endpoint),
        }
    }
}

/// A revision has its endpoint long before its image is pulled, and an Operation would spend its attempts on that.
fn has_pods(revision: &FunctionRevision) -> bool {
    revision.status.conditions.iter().any(|condition| condition.r#type == "RuntimeHealthy" && condition.is_true())
}

#[cfg(test)]
mod tests {
    use plumb_api::decode;
    use plumb_api::names::annotation::{PACKAGE_ON_DEMAND, RUNS_AS_PACKAGE};
    use plumb_api::package::package_needed;
    use serde_json::json;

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

    const NEEDS_PACKAGE: &str = r#"{{ if false }}{{ (genCA "a" 1).Cert }}{{ end }}"#;

    fn inline(template: &str) -> Value {
        json!({"source": "Inline", "inline": {"template": template}})
    }

    /// What serves a step of function-go-templating. `has_pods` is about its active revision, if it has one.
    fn server(annotations: Value, status: Value, has_pods: Option<bool>, input: Value) -> String {
        let image = "r.example/crossplane-contrib/function-go-templating:v0.12.2";
        let function = json!({"metadata": {"annotations": annotations}, "spec": {"package": image}, "status": status});
        let active: Option<FunctionRevision> = has_pods.map(|has_pods| {
            let health = plumb_status::Condition::new("RuntimeHealthy", has_pods, "Counted");
            let spec = json!({"desiredState": "Active", "image": image, "revision": 1});
            decode(&json!({"spec": spec, "status": {"endpoint": "pod:9443", "conditions": [health]}})).unwrap()
        });
        match Serving::of(&decode(&function).unwrap(), active.as_ref(), &[]).unwrap().for_step(Some(&input.into())) {
            StepServing::Builtin(_) | StepServing::BuiltinFirst { .. } => "built-in".into(),
            StepServing::Package { endpoint: None, lack } => format!("awaited for {}", lack.field),
            StepServing::Package { endpoint: Some(_), lack } => format!("package for {}", lack.field),
            StepServing::Remote(_) => "remote".into(),
        }
    }

    #[test]
    fn what_the_built_in_lacks_goes_to_the_package_and_a_mistake_does_not() {
        for (input, expected) in [
            (inline(NEEDS_PACKAGE), "awaited for inline.template"),
            (inline("{{ if ( $a := 1) }}{{ end }}"), "awaited for inline.template"),
            (
                json!({"source": "Inline", "inline": {"templates": ["", NEEDS_PACKAGE]}}),
                "awaited for inline.templates[1]",
            ),
            (json!({"source": "FileSystem", "fileSystem": {"dirPath": "/templates"}}), "awaited for source"),
            (inline(r#"genCA {{ "($a := genCA)" }} {{/* genCA */}} {{ $a := 1 }}{{ ($a) }}"#), "built-in"),
            (inline("{{ genCAs }}"), "built-in"),
            (inline("{{ upper }} {{ call . }}"), "built-in"),
            (inline(&format!("{NEEDS_PACKAGE}{{{{ end }}}}")), "built-in"),
            (json!({"source": "FileSystem", "ttl": "soon"}), "awaited for source"),
            (json!({"source": "FileSystem", "options": ["missingkey=maybe"]}), "built-in"),
            (json!({"source": "Files"}), "built-in"),
        ] {
            assert_eq!(server(json!({}), json!({}), None, input.clone()), expected, "{input}");
        }
    }

    #[tokio::test]
    async fn a_run_tells_what_the_built_in_lacks_from_a_mistake() {
        let function = for_package("crossplane-contrib/function-go-templating:v0.12.2").unwrap().function();
        for (template, is_lack) in [
            (r#"{{ snakecase "é" }}"#, true),
            ("{{ if ($a := 1) }}{{ end }}", true),
            (r#"{{ fail "no" }}"#, false),
            ("{{ end }}", false),
        ] {
            let input = json!({"source": "Environment", "environment": {"key": "text"}});
            let mut request = crate::testing::request(input, json!({}));
            request.context = Some(json!({crate::context::ENVIRONMENT: {"text": template}}).into());
            let response = function.run(&request).await.unwrap();
            assert!(response.fatal().unwrap().message.contains("environment[text]"), "{template}");
            assert_eq!(crate::lack_in(&response).is_some(), is_lack, "{template}");
        }
    }

    #[test]
    fn a_package_that_was_started_for_some_steps_serves_no_others() {
        let installed = json!({"currentRevision": "f-0123456789ab"});
        let replaced = json!({"currentRevision": "f-0123456789ab", "conditions": [package_needed("a step")]});
        let restored = json!({PACKAGE_ON_DEMAND: "true"});
        for (annotations, status, has_pods, expected) in [
            (restored.clone(), json!({}), true, ["built-in", "package for inline.template"]),
            (json!({}), replaced.clone(), true, ["built-in", "package for inline.template"]),
            (restored, installed.clone(), false, ["built-in", "awaited for inline.template"]),
            (json!({}), installed, true, ["remote"; 2]),
            (json!({RUNTIME: "package"}), replaced.clone(), true, ["remote"; 2]),
            (json!({RUNTIME: "builtin"}), replaced, true, ["built-in"; 2]),
        ] {
            let served = |template| server(annotations.clone(), status.clone(), Some(has_pods), inline(template));
            assert_eq!(["", NEEDS_PACKAGE].map(served), expected, "{annotations} {status}");
        }
    }
}
