//! `plumb argocd`: the health check, in the form that Argo CD's settings take.

use anyhow::Result;
use plumb_api::yaml;
use serde_json::{Map, Value, json};

use crate::output;

const SCRIPT: &str = include_str!("argocd/health.lua");
/// The kinds that people keep in Git and that Plumbline reconciles, whatever the XRDs are.
///
/// Argo CD's own check for Crossplane's groups ignores generations and `Stalled`, and calls a failed Operation Healthy.
/// The groups are not named whole, since they also have kinds that are never Ready, such as EnvironmentConfig.
const OWN_KINDS: [&str; 18] = [
    "apiextensions.crossplane.io/CompositeResourceDefinition",
    "apiextensions.crossplane.io/Composition",
    "apiextensions.crossplane.io/ManagedResourceActivationPolicy",
    "apiextensions.crossplane.io/Usage",
    "protection.crossplane.io/Usage",
    "protection.crossplane.io/ClusterUsage",
    "pkg.crossplane.io/Configuration",
    "pkg.crossplane.io/Function",
    "pkg.crossplane.io/Provider",
    "ops.crossplane.io/Operation",
    "ops.crossplane.io/CronOperation",
    "ops.crossplane.io/WatchOperation",
    "kubernetes.crossplane.io/Object",
    "kubernetes.crossplane.io/ObservedObjectCollection",
    "kubernetes.m.crossplane.io/Object",
    "kubernetes.m.crossplane.io/ObservedObjectCollection",
    "services.k8s.aws/FieldExport",
    "*.services.k8s.aws/*",
];

const EXAMPLES: &str = "Examples:
  plumb argocd platform.example.org > health.yaml
  kubectl patch configmap argocd-cm -n argocd --patch-file health.yaml";

/// The arguments of `plumb argocd`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The API groups of your composites and claims, as GROUP or GROUP/KIND; * matches anything
    #[arg(value_name = "GROUP", value_parser = pattern)]
    patterns: Vec<String>,

    /// Print only the Lua script
    #[arg(long, conflicts_with = "patterns")]
    script: bool,
}

/// Prints the patch or the script.
pub(crate) fn run(args: &Args) -> Result<()> {
    if args.script {
        return output::show(SCRIPT);
    }
    let patterns = args.patterns.iter().map(String::as_str).chain(OWN_KINDS);
    let checks: Map<_, _> = patterns.map(|pattern| (pattern.to_owned(), json!({"health.lua": SCRIPT}))).collect();
    // Only this key takes wildcards.
    output::show(&yaml::to_string(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-cm"},
        "data": {"resource.customizations": yaml::to_string(&Value::Object(checks))},
    })))
}

fn pattern(text: &str) -> Result<String, &'static str> {
    let (group, kind) = text.split_once('/').unwrap_or((text, "*"));
    let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.*".contains(c));
    if is_name(group) && group.contains('.') && is_name(kind) {
        return Ok(format!("{group}/{kind}"));
    }
    Err("write an API group, such as platform.example.org or platform.example.org/App")
}
