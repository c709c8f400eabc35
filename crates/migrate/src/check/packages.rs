//! What the package manager would do differently from Crossplane's.

use anyhow::Result;
use plumb_api::managed::{ActivationPolicy, Mrd};
use plumb_api::package::{ImageConfig, PackageKind};
use plumb_client::{Cluster, Key, Selector};
use plumb_object::TypeRef;
use plumb_object::json::{items, text};

use serde_json::Value;

use crate::installation::{ControlPlane, Installation};
use crate::{Findings, Level, read};

/// The ends of the hosts at which Crossplane logs in with its pod's cloud identity.
const CLOUD_REGISTRIES: [&str; 4] = [".amazonaws.com", "gcr.io", "-docker.pkg.dev", ".azurecr.io"];

pub(super) async fn check(cluster: &Cluster, installation: &Installation, findings: &mut Findings) -> Result<()> {
    if installation.core(ControlPlane::Plumbline).is_some_and(|ours| ours.program.flags.contains_key("activation")) {
        activations(cluster, findings).await?;
    }
    signatures(cluster, findings).await?;
    cloud_logins(cluster, findings).await
}

/// Blocks if Plumbline could activate inactive definitions, because activation cannot be undone.
async fn activations(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    if read::get(cluster, &TypeRef::of::<ActivationPolicy>(), &Key::named("default")).await?.is_some() {
        return Ok(());
    }
    let message = "Plumbline would create the activation policy \"default\", which may activate these for good: \
                   set provider.defaultActivations to []";
    for definition in read::all::<Mrd>(cluster).await?.iter().filter(|mrd| mrd.json()["spec"]["state"] != "Active") {
        findings.about(definition.object_ref(), Level::Blocker.finding("Activation", message));
    }
    Ok(())
}

async fn signatures(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for config in read::all::<ImageConfig>(cluster).await? {
        let json = config.json();
        let verification = &json["spec"]["verification"];
        if verification.is_null() {
            continue;
        }
        let is_by_key =
            |authority: &Value| authority["key"].is_object() && items(&authority["attestations"]).is_empty();
        let finding = if items(&verification["cosign"]["authorities"]).iter().any(is_by_key) {
            Level::Warning.finding("Signatures", "Plumbline enforces these whatever Crossplane's flags say")
        } else {
            Level::Blocker.finding("Signatures", "Plumbline verifies by key only, and refuses what these match")
        };
        findings.about(config.object_ref(), finding);
    }
    Ok(())
}

async fn cloud_logins(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for kind in PackageKind::ALL {
        for package in read::select(cluster, &kind.package(), &Selector::default()).await? {
            let json = package.json();
            let image = json["status"]["resolvedPackage"].as_str().unwrap_or(text(&json["spec"]["package"]));
            let host = image.split('/').next().unwrap_or_default();
            if json["spec"]["packagePullSecrets"].is_null() && CLOUD_REGISTRIES.iter().any(|end| host.ends_with(end)) {
                let message =
                    "Plumbline has no cloud identity: unless these are public, it needs a pull secret for them";
                findings.about(package.object_ref(), Level::Warning.finding("CloudLogin", message));
            }
        }
    }
    Ok(())
}
