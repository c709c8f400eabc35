//! The providers and functions whose pods Crossplane would replace.

use anyhow::Result;
use plumb_api::names::{annotation, label};
use plumb_client::{Cluster, Selector};
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
use plumb_xpkg::{Digest, friendly_id, name_by_generation};
use semver::Version;
use serde_json::Value;

use crate::installation::{ControlPlane, Installation, version_of};
use crate::read::{self, Stored};
use crate::{Findings, Level};

const RENAMED: &str = "Crossplane derives another name for the revisions of these, and so replaces each with its pods and \
                       ServiceAccount";
const UNPINNED: &str = "the pods of these run a digest, and Crossplane restarts them to run the tag";

pub(super) async fn check(
    cluster: &Cluster,
    installation: &Installation,
    packages: &[Stored],
    revisions: &[Stored],
    findings: &mut Findings,
) -> Result<()> {
    let crossplane = installation.core(ControlPlane::Crossplane).and_then(|core| version_of(&core.program.image));
    let here = Selector { namespace: Some(installation.namespace.clone()), ..Selector::default() };
    let deployments = read::select(cluster, &TypeRef::new("apps/v1", "Deployment"), &here).await?;
    let controls = |owner: &Stored, other: &Stored| {
        other.object.metadata().controller().is_some_and(|controller| controller.uid == owner.object.uid())
    };
    for package in packages {
        for revision in revisions.iter().filter(|revision| controls(package, revision)) {
            let Some(deployment) = deployments.iter().find(|deployment| controls(revision, deployment)) else {
                continue;
            };
            if let Some(why) = restart(&package.json(), &revision.json(), &deployment.json(), crossplane.as_ref()) {
                findings.about(package.object_ref(), Level::Warning.finding("Restart", why));
            }
        }
    }
    Ok(())
}

/// Why Crossplane would replace a revision's pods. A revision without a recorded digest is as Crossplane made it.
fn restart(
    package: &Value,
    revision: &Value,
    deployment: &Value,
    crossplane: Option<&Version>,
) -> Option<&'static str> {
    let digest: Digest = revision.annotation(annotation::DIGEST)?.parse().ok()?;
    let name = revision.label(label::PACKAGE)?;
    let their_name = crossplane.map(|version| match (version.major, version.minor) >= (2, 4) {
        true => name_by_generation(name, &digest, package.generation().unwrap_or_default()),
        false => friendly_id(name, digest.hex()),
    });
    if their_name.is_some_and(|theirs| theirs != revision.name()) {
        return Some(RENAMED);
    }
    let names_digest = |image: &Value| text(image).ends_with(digest.as_str());
    let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    (names_digest(image) && !names_digest(&revision["spec"]["image"])).then_some(UNPINNED)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_are_replaced_for_another_name_or_for_the_tag() {
        let digest = Digest::of(b"");
        let (tagged, pinned) = ("r.example/p:v1", &*format!("r.example/p:v1@{digest}"));
        let (plain, by_generation) = (&friendly_id("p", digest.hex()), &name_by_generation("p", &digest, 2));
        for (name, asked, running, minor, expected) in [
            (plain, tagged, tagged, 3, None),
            (plain, tagged, pinned, 3, Some(UNPINNED)),
            (plain, pinned, pinned, 3, None),
            (plain, tagged, tagged, 4, Some(RENAMED)),
            (by_generation, tagged, tagged, 4, None),
            (by_generation, tagged, tagged, 3, Some(RENAMED)),
        ] {
            let metadata =
                json!({"name": name, "labels": {label::PACKAGE: "p"}, "annotations": {annotation::DIGEST: digest}});
            let revision = json!({"metadata": metadata, "spec": {"image": asked}});
            let deployment = json!({"spec": {"template": {"spec": {"containers": [{"image": running}]}}}});
            let package = json!({"metadata": {"generation": 2}});
            let found = restart(&package, &revision, &deployment, Some(&Version::new(2, minor, 0)));
            assert_eq!(found, expected, "{name} {running} v2.{minor}");
        }
    }
}
