//! Recognises the controllers of ACK that serve the same objects as this process, which stands by for them.

use plumb_object::json::{items, text};
use plumb_runtime::program::Incumbent;
use serde_json::Value;

use crate::model::Kind;
use crate::settings::{Scope, Settings};

/// ACK's controllers in some namespaces.
pub(crate) fn incumbent(settings: &Settings, mut namespaces: Vec<String>) -> Incumbent {
    namespaces.dedup();
    let (kinds, scope) = (settings.kinds.clone(), settings.scope.clone());
    Incumbent {
        name: "ACK",
        namespaces,
        usual_namespaces: &[],
        is_run_by: Box::new(move |workload| competes(workload, &kinds, &scope)),
        remedy: "scale it to zero, or give the two different kinds with --reconcile-resources",
    }
}

/// Whether a Deployment or a Pod runs a controller of ACK that serves some of these kinds in this scope.
fn competes(workload: &Value, kinds: &[&Kind], scope: &Scope) -> bool {
    let pod = workload.pointer("/spec/template/spec").unwrap_or(&workload["spec"]);
    let mut controllers = items(&pod["containers"]).iter().filter_map(Controller::of);
    controllers.any(|controller| kinds.iter().any(|kind| controller.serves(kind)) && controller.overlaps(scope))
}

/// A container that runs one of ACK's controllers.
struct Controller<'a> {
    container: &'a Value,
    service: &'a str,
}

impl<'a> Controller<'a> {
    /// The image is `SERVICE-controller` in any registry, and both ACK's charts and its plain manifests set the variable.
    fn of(container: &'a Value) -> Option<Self> {
        let repository = text(&container["image"]).rsplit('/').next()?.split([':', '@']).next()?;
        let controller = Self { container, service: repository.strip_suffix("-controller")? };
        controller.variable("ACK_SYSTEM_NAMESPACE").is_some().then_some(controller)
    }

    fn serves(&self, kind: &Kind) -> bool {
        let named = self.list("--reconcile-resources");
        self.service == kind.service
            && (named.is_empty() || named.iter().any(|name| name.eq_ignore_ascii_case(kind.name)))
    }

    /// Two that both select by labels are taken to have been split on purpose.
    fn overlaps(&self, ours: &Scope) -> bool {
        let namespaces = self.list("--watch-namespace");
        let shares_a_namespace = namespaces.is_empty()
            || ours.namespaces.is_empty()
            || ours.namespaces.iter().any(|namespace| namespaces.contains(&namespace.as_str()));
        shares_a_namespace && (self.list("--watch-selectors").is_empty() || ours.labels.to_string().is_empty())
    }

    /// The items of a flag that narrows what it serves. There are none if the flag is unset, or its value unknown.
    fn list(&self, flag: &str) -> Vec<&'a str> {
        let given = self.flag(flag).unwrap_or_default();
        let value = match given.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
            Some(name) => self.variable(name).map_or("", |variable| text(&variable["value"])),
            None => given,
        };
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// The last value of a flag, whether it follows an equals sign or stands as the next argument.
    fn flag(&self, flag: &str) -> Option<&'a str> {
        let words = items(&self.container["args"]);
        words.iter().enumerate().rev().find_map(|(index, word)| match text(word).strip_prefix(flag)? {
            "" => words.get(index + 1).map(text),
            rest => rest.strip_prefix('='),
        })
    }

    fn variable(&self, name: &str) -> Option<&'a Value> {
        items(&self.container["env"]).iter().rfind(|variable| variable["name"] == name)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;
    use crate::flags::Flags;

    const SNS: &str = "mirror.example:5000/aws-controllers-k8s/sns-controller:1.2.3";

    /// Whether a `plumb-aws` with some flags stands by for a pod with this image and these arguments.
    fn stands_by(ours: &[&str], image: &str, theirs: &[&str]) -> bool {
        let settings =
            Flags::parse_from(["plumb-aws", "--aws-region=eu-west-1"].iter().chain(ours)).settings().unwrap();
        let env = json!([
            {"name": "ACK_SYSTEM_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "KINDS", "value": "PlatformApplication,topic"},
            {"name": "EMPTY"},
        ]);
        let pod = json!({"spec": {"containers": [{"image": "proxy"}, {"image": image, "args": theirs, "env": env}]}});
        let is_run_by = incumbent(&settings, Vec::new()).is_run_by;
        assert_eq!(is_run_by(&pod), is_run_by(&json!({"spec": {"template": pod}})));
        is_run_by(&pod)
    }

    #[test]
    fn only_a_controller_of_a_service_that_is_served_here_counts() {
        assert!(stands_by(&[], SNS, &[]) && stands_by(&[], "sqs-controller@sha256:0a", &[]));
        assert!(!stands_by(&[], "registry.example/rds-controller:1", &[]));
        assert!(!stands_by(&[], "registry.example/sns-controller/plumbline:1", &[]));
        let namesake = json!({"spec": {"containers": [{"image": SNS}]}});
        assert!(!competes(&namesake, &Vec::from_iter(crate::kinds::ALL.iter()), &Scope::default()));
    }

    #[test]
    fn the_two_may_split_the_kinds() {
        let by_variable = ["--reconcile-resources", "$(KINDS)"];
        assert!(stands_by(&[], SNS, &by_variable));
        assert!(!stands_by(&["--reconcile-resources=Subscription,Queue"], SNS, &by_variable));
        assert!(!stands_by(&[], SNS, &["--reconcile-resources=PlatformApplication"]));
        for all in ["$(EMPTY)", "$(FROM_A_CONFIG_MAP)", ""] {
            assert!(stands_by(&[], SNS, &["--reconcile-resources", all]), "{all}");
        }
    }

    #[test]
    fn the_two_may_split_the_objects() {
        assert!(!stands_by(&["--watch-namespace=a"], SNS, &["--watch-namespace", "b,c"]));
        assert!(stands_by(&["--watch-namespace=a,c"], SNS, &["--watch-namespace", "b,c"]));
        assert!(stands_by(&[], SNS, &["--watch-namespace", "b"]));
        assert!(!stands_by(&["--watch-selectors=moved"], SNS, &["--watch-selectors", "!moved"]));
        assert!(stands_by(&["--watch-selectors=moved"], SNS, &["--watch-selectors", "$(EMPTY)"]));
    }
}
