//! How Crossplane is deployed: its version, its flags and its rights.

use anyhow::Result;
use plumb_client::{Cluster, Selector};
use plumb_object::json::items;
use plumb_object::{ObjectExt, TypeRef};
use serde_json::Value;

use crate::installation::{ControlPlane, Installation, Program, Workload, version_of};
use crate::read;
use crate::{Findings, Level};

/// The newest release of Crossplane that Plumbline has been compared with, with its patch releases.
const BASELINE: (u64, u64) = (2, 4);
/// Plumbline does what these ask for without being asked.
const ALWAYS_ON: [&str; 2] = ["enable-operations", "enable-signature-verification"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) async fn check(
    cluster: &Cluster,
    installation: &Installation,
    run: &clap::Command,
    findings: &mut Findings,
) -> Result<()> {
    let Some(Workload { program: theirs, .. }) = installation.core(ControlPlane::Crossplane) else {
        let namespace = &installation.namespace;
        let message = format!("Crossplane has no Deployment in {namespace}, so its version and flags are unchecked");
        findings.add(Level::Warning.finding("NotFound", message));
        return Ok(());
    };
    let plumbline = installation.core(ControlPlane::Plumbline);
    let ours = plumbline.map(|workload| &workload.program);
    version(&theirs.image, findings);
    flags(theirs, ours, run, findings);
    let both_elect = theirs.uses_leader_election() && ours.is_some_and(Program::uses_leader_election);
    if !both_elect && plumbline.is_some_and(|workload| !workload.is_stopped()) {
        let message = "without leader election on both sides, both are writing if Crossplane started after Plumbline";
        findings.add(Level::Warning.finding("NoElection", message));
    }
    if ours.is_some_and(|ours| !ours.serves_webhook()) && theirs.serves_webhook() {
        findings
            .add(Level::Blocker.finding("NoWebhook", "Plumbline's webhook is off, so Usages would protect nothing"));
    }
    if theirs.switch("enable-operations") != Some(true)
        && ours.is_none_or(|ours| ours.switch("enable-operations") != Some(false))
    {
        dormant_operations(cluster, findings).await?;
    }
    bindings(cluster, &installation.namespace, theirs, ours, findings).await
}

fn version(image: &str, findings: &mut Findings) {
    let (major, minor) = BASELINE;
    let (level, message) = match version_of(image) {
        None => (Level::Warning, format!("Crossplane's version cannot be told from its image {image}")),
        Some(found) if found.major < major => {
            (Level::Blocker, format!("Crossplane is v{found}: upgrade to {major} first"))
        }
        Some(found) if (found.major, found.minor) > BASELINE => {
            (Level::Warning, format!("Crossplane is v{found}, and Plumbline does what v{major}.{minor} does"))
        }
        Some(found) => (Level::Note, format!("Crossplane is v{found}")),
    };
    findings.add(level.finding("Version", message));
}

fn flags(theirs: &Program, ours: Option<&Program>, run: &clap::Command, findings: &mut Findings) {
    for name in theirs.flags.keys() {
        let has_name = |arg: &clap::Arg, name: &str| {
            arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()).any(|long| long == name)
                || arg.get_short().is_some_and(|short| name == short.to_string())
        };
        let is_off = theirs.flags[name].as_deref() == Some("false");
        let problem = match run.get_arguments().find(|arg| has_name(arg, name)) {
            None => "is unknown to Plumbline".to_owned(),
            Some(arg) if arg.get_help_heading() == Some("No effect") && is_off => continue,
            Some(arg) if arg.get_help_heading() == Some("No effect") => {
                format!("has no effect: {}", arg.get_help().map(ToString::to_string).unwrap_or_default())
            }
            Some(_) if ALWAYS_ON.contains(&name.as_str()) && !is_off => continue,
            Some(arg) if ours.is_some_and(|ours| !ours.flags.keys().any(|own| has_name(arg, own))) => {
                "is not among Plumbline's arguments".to_owned()
            }
            Some(_) => continue,
        };
        findings.add(Level::Warning.finding("Flag", format!("Crossplane's flag --{name} {problem}")));
    }
}

async fn dormant_operations(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for kind in ["Operation", "CronOperation", "WatchOperation"] {
        let r#type = TypeRef::new("ops.crossplane.io/v1alpha1", kind);
        for operation in read::select(cluster, &r#type, &Selector::default()).await? {
            let message = "Crossplane ignores these, and Plumbline runs them unless it has --enable-operations=false";
            findings.about(operation.object_ref(), Level::Warning.finding("Operations", message));
        }
    }
    Ok(())
}

/// Rights that were aggregated to Crossplane reach Plumbline too. Those that were bound to its account do not.
async fn bindings(
    cluster: &Cluster,
    namespace: &str,
    theirs: &Program,
    ours: Option<&Program>,
    findings: &mut Findings,
) -> Result<()> {
    let account = ours.map_or("plumbline", |ours| &ours.account);
    let binds = |binding: &Value, name: &str| {
        let is_account = |subject: &Value| {
            subject["kind"] == "ServiceAccount" && subject["name"] == name && subject["namespace"] == namespace
        };
        items(&binding["subjects"]).iter().any(is_account)
    };
    for kind in ["ClusterRoleBinding", "RoleBinding"] {
        let all = read::select(cluster, &TypeRef::new(RBAC, kind), &Selector::default()).await?;
        let grant = |binding: &Value| (binding.namespace().map(str::to_owned), binding["roleRef"].clone());
        let mut granted = Vec::new();
        for stored in &all {
            let binding = stored.json();
            if binds(&binding, account) {
                granted.push(grant(&binding));
            }
        }
        for stored in &all {
            let binding = stored.json();
            let is_from_chart = binding.label("app.kubernetes.io/part-of") == Some("crossplane");
            if binds(&binding, &theirs.account) && !is_from_chart && !granted.contains(&grant(&binding)) {
                let message = format!("these give rights to Crossplane's ServiceAccount, and not to {account}");
                findings.about(stored.object_ref(), Level::Warning.finding("Rights", message));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Command};

    use super::*;
    use crate::installation::tests::program;

    #[test]
    fn the_version_comes_from_the_image() {
        for (image, level) in [
            ("r.example:5000/crossplane:v2.3.4", Level::Note),
            ("crossplane:v2.0.2-up.1@sha256:0a", Level::Note),
            ("crossplane:v2.4.3", Level::Note),
            ("crossplane:v2.5.0", Level::Warning),
            ("r.example:5000/crossplane@sha256:0a", Level::Warning),
            ("crossplane:v1.20.1", Level::Blocker),
        ] {
            let mut findings = Findings::default();
            version(image, &mut findings);
            assert_eq!(findings.reasons(), [(level, "Version")], "{image}");
        }
    }

    #[test]
    fn flags_that_would_be_lost_are_named() {
        let idle = |name: &'static str| Arg::new(name).long(name).help_heading("No effect").help("why");
        let args = [
            Arg::new("always").long(ALWAYS_ON[1]),
            idle("idle"),
            idle("off"),
            Arg::new("debug").long("debug").short('d'),
            Arg::new("a").long("a"),
        ];
        let theirs =
            ["core", "start", "-d", "--a=1", "--idle", "--off=false", "--new", "--enable-signature-verification"];
        let (theirs, ours) = (program("", "", &theirs).unwrap(), program("plumbline", "", &["run", "--debug"]));
        let mut findings = Findings::default();
        flags(&theirs, ours.as_ref(), &Command::new("run").args(args), &mut findings);
        assert_eq!(
            findings.text(false),
            "warning: Crossplane's flag --a is not among Plumbline's arguments\n\
             warning: Crossplane's flag --idle has no effect: why\n\
             warning: Crossplane's flag --new is unknown to Plumbline\n"
        );
    }
}
