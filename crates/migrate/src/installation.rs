//! Finds the Deployments of both control planes, and what they are told to do.

use std::collections::BTreeMap;

use anyhow::Result;
use plumb_client::{Cluster, Selector};
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, TypeRef};
use semver::Version;
use serde_json::Value;

use crate::read::{self, Stored};
use crate::{Findings, Level};

/// What tools that would undo a scaling leave on the objects that they apply, as a label or an annotation.
const GITOPS_KEYS: [&str; 4] = [
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ControlPlane {
    Crossplane,
    Plumbline,
}

impl ControlPlane {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Crossplane => "Crossplane",
            Self::Plumbline => "Plumbline",
        }
    }

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Crossplane => Self::Plumbline,
            Self::Plumbline => Self::Crossplane,
        }
    }
}

/// The release that an image's tag names.
pub(crate) fn version_of(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    Version::parse(tag.trim_start_matches('v')).ok()
}

/// Whether a Deployment or a Pod runs Crossplane's controllers.
pub fn runs_crossplane(workload: &Value) -> bool {
    Program::of(workload).is_some_and(|program| program.side == ControlPlane::Crossplane && program.is_core)
}

/// Whether a Deployment or a Pod runs Crossplane's RBAC manager.
pub fn runs_crossplane_rbac_manager(workload: &Value) -> bool {
    Program::of(workload).is_some_and(|program| program.side == ControlPlane::Crossplane && !program.is_core)
}

/// What a Deployment or a Pod runs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Program {
    pub(crate) side: ControlPlane,
    /// Whether it is the main controller, and not an RBAC manager or a shard.
    pub(crate) is_core: bool,
    pub(crate) image: String,
    pub(crate) account: String,
    /// Each flag without its dashes, and what follows its equals sign.
    pub(crate) flags: BTreeMap<String, Option<String>>,
    variables: BTreeMap<String, String>,
}

impl Program {
    pub(crate) fn of(workload: &Value) -> Option<Self> {
        let pod = workload.pointer("/spec/template/spec").unwrap_or(&workload["spec"]);
        let is_labelled = workload.label("app.kubernetes.io/name") == Some("plumbline");
        items(&pod["containers"]).iter().find_map(|container| {
            let command = items(&container["command"]).iter().skip(1);
            let words: Vec<&str> = command.chain(items(&container["args"])).map(text).collect();
            let verbs: Vec<&str> = words.iter().copied().filter(|word| !word.starts_with('-')).collect();
            let (side, is_core) = match (is_labelled, verbs.as_slice()) {
                (true, [verb @ ("run" | "rbac"), ..]) => (ControlPlane::Plumbline, *verb == "run"),
                (false, [verb @ ("core" | "rbac"), "start", ..]) => (ControlPlane::Crossplane, *verb == "core"),
                _ => return None,
            };
            let flags: BTreeMap<_, _> = words.into_iter().filter_map(flag).collect();
            let variable = |entry: &Value| (text(&entry["name"]).to_owned(), text(&entry["value"]).to_owned());
            let variables: BTreeMap<_, _> = items(&container["env"]).iter().map(variable).collect();
            Some(Self {
                side,
                is_core: is_core && !flags.contains_key("shard") && !variables.contains_key("SHARD"),
                image: text(&container["image"]).to_owned(),
                account: pod["serviceAccountName"].as_str().unwrap_or("default").to_owned(),
                flags,
                variables,
            })
        })
    }

    /// Whether a flag or its variable turns something on or off, if either is set.
    pub(crate) fn switch(&self, name: &str) -> Option<bool> {
        let is_on = |value: &str| matches!(value.to_lowercase().as_str(), "true" | "1" | "yes");
        let by_flag = self.flags.get(name).map(|value| value.as_deref().is_none_or(is_on));
        by_flag.or_else(|| self.variables.get(&name.to_uppercase().replace('-', "_")).map(|value| is_on(value)))
    }

    pub(crate) fn serves_webhook(&self) -> bool {
        ["enable-webhooks", "webhook-enabled", "enable-usages"].iter().all(|name| self.switch(name) != Some(false))
    }

    pub(crate) fn uses_leader_election(&self) -> bool {
        self.switch("leader-election").or(self.switch("l")) == Some(true) || self.flags.contains_key("xrd-selector")
    }
}

fn flag(word: &str) -> Option<(String, Option<String>)> {
    let flag = word.strip_prefix('-')?.trim_start_matches('-');
    Some(flag.split_once('=').map_or((flag.into(), None), |(name, value)| (name.into(), Some(value.into()))))
}

pub(crate) struct Workload {
    pub(crate) deployment: Stored,
    pub(crate) program: Program,
}

impl Workload {
    pub(crate) fn is_available(&self) -> bool {
        self.deployment.json()["status"]["availableReplicas"].as_i64() > Some(0)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.deployment.json()["spec"]["replicas"] == 0
    }
}

/// Both control planes, which share a namespace as they share their Lease and certificates.
pub(crate) struct Installation {
    pub(crate) namespace: String,
    workloads: Vec<Workload>,
}

impl Installation {
    pub(crate) async fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let here = Selector { namespace: Some(namespace.to_owned()), ..Selector::default() };
        let deployments = read::select(cluster, &TypeRef::new("apps/v1", "Deployment"), &here).await?;
        let workload = |deployment: Stored| Some(Workload { program: Program::of(&deployment.json())?, deployment });
        Ok(Self { namespace: namespace.to_owned(), workloads: deployments.into_iter().filter_map(workload).collect() })
    }

    pub(crate) fn of(&self, side: ControlPlane) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(move |workload| workload.program.side == side)
    }

    pub(crate) fn core(&self, side: ControlPlane) -> Option<&Workload> {
        self.of(side).find(|workload| workload.program.is_core)
    }

    /// What stands in the way of stopping one side and starting the other.
    pub(crate) fn check_switch(&self, to: ControlPlane, findings: &mut Findings) {
        let leaving = to.other().name();
        let coming = to.name();
        let namespace = &self.namespace;
        let absent = |name| format!("{name} has no Deployment in namespace {namespace}");
        match (self.core(to.other()), self.core(to)) {
            (Some(_), None) => findings.add(Level::Blocker.finding(
                "NotInstalled",
                format!("{}, so nothing would run once {leaving} has stopped: install it first", absent(coming)),
            )),
            (None, Some(_)) => findings
                .add(Level::Warning.finding("NotFound", format!("{}: see that it runs nowhere else", absent(leaving)))),
            (None, None) => findings.add(Level::Warning.finding(
                "NotFound",
                format!(
                    "neither has a Deployment in namespace {namespace}: stop {leaving} and start {coming} yourself"
                ),
            )),
            (Some(old), Some(new))
                if to == ControlPlane::Plumbline && !old.is_stopped() && !new.is_stopped() && !new.is_available() =>
            {
                let message = format!("{coming} has no available pod, so nothing would run once {leaving} has stopped");
                findings.about(new.deployment.object_ref(), Level::Blocker.finding("NotAvailable", message));
            }
            (Some(_), Some(_)) => {}
        }
        for Workload { deployment, .. } in &self.workloads {
            let metadata = deployment.object.metadata();
            let has = |mark: &&str| metadata.labels.contains_key(*mark) || metadata.annotations.contains_key(*mark);
            if GITOPS_KEYS.iter().any(has) {
                let message = "Argo CD or Flux may undo the scaling: suspend it, and set the replicas in Git";
                findings.about(deployment.object_ref(), Level::Warning.finding("GitOps", message));
            }
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn program(name: &str, image: &str, args: &[&str]) -> Option<Program> {
        let env = json!([{"name": "LEADER_ELECTION", "value": "true"}, {"name": "ENABLE_WEBHOOKS", "value": "false"}]);
        let containers = json!([{"args": ["proxy"]}, {"image": image, "args": args, "env": env}]);
        let labels = json!({"app.kubernetes.io/name": name});
        Program::of(
            &json!({"metadata": {"labels": labels}, "spec": {"template": {"spec": {"containers": containers}}}}),
        )
    }

    #[test]
    fn programs_are_told_by_their_arguments() {
        let role = |name, args: &[&str]| program(name, "", args).map(|program| (program.side, program.is_core));
        assert_eq!(role("uxp", &["--debug", "core", "start"]), Some((ControlPlane::Crossplane, true)));
        assert_eq!(role("crossplane", &["rbac", "start"]), Some((ControlPlane::Crossplane, false)));
        assert_eq!(role("plumbline", &["run"]), Some((ControlPlane::Plumbline, true)));
        assert_eq!(role("plumbline", &["run", "--shard=a"]), Some((ControlPlane::Plumbline, false)));
        assert_eq!(role("plumbline", &["rbac", "start"]), Some((ControlPlane::Plumbline, false)));
        assert_eq!(role("plumbline", &["--aws-region=x"]), None);
        assert_eq!(role("a-provider", &["run"]), None);
    }

    #[test]
    fn a_pod_is_told_as_its_deployment_is() {
        let pod = |args: &[&str]| json!({"spec": {"containers": [{"args": args}]}});
        let runs = |args: &[&str]| (runs_crossplane(&pod(args)), runs_crossplane_rbac_manager(&pod(args)));
        assert_eq!(runs(&["core", "start"]), (true, false));
        assert_eq!(runs(&["rbac", "start"]), (false, true));
        assert_eq!(runs(&["rbac", "--leader-election"]), (false, false));
        assert_eq!(runs(&["--debug"]), (false, false));
    }

    #[test]
    fn a_flag_overrides_its_variable() {
        let by_variables = program("", "", &["core", "start"]).unwrap();
        assert!(by_variables.uses_leader_election() && !by_variables.serves_webhook());
        let by_flags = program("", "", &["core", "start", "--leader-election=false", "--enable-webhooks"]).unwrap();
        assert!(!by_flags.uses_leader_election() && by_flags.serves_webhook());
    }
}
