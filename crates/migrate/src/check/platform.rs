//! Whether Plumbline can serve each XRD and Composition as it is.

use std::collections::HashSet;

use anyhow::Result;
use plumb_api::composition::{Composition, CompositionRevision};
use plumb_api::names::label;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::Cluster;
use plumb_object::ObjectExt;
use serde_json::Value;

use crate::read::{self, Stored};
use crate::{Findings, Level};

pub(super) async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let mut block =
        |stored: &Stored, reason, why: String| findings.about(stored.object_ref(), Level::Blocker.finding(reason, why));
    for stored in read::all::<Xrd>(cluster).await? {
        if let Err(why) = dry_run_crds(cluster, &stored).await? {
            block(&stored, "Definition", format!("its CRD cannot be generated: {why}"));
        }
    }
    let labels = |revision: &Stored| {
        let revision = revision.json();
        [label::COMPOSITION_NAME, label::COMPOSITION_HASH]
            .map(|name| revision.label(name).unwrap_or_default().to_owned())
    };
    let revisions: HashSet<_> = read::all::<CompositionRevision>(cluster).await?.iter().map(labels).collect();
    for stored in read::all::<Composition>(cluster).await? {
        match plumb_api::decode::<Composition>(&stored.json()) {
            Err(why) => block(&stored, "Composition", format!("it cannot be read: {why}")),
            Ok(composition) if composition.spec.pipeline.is_empty() => {
                block(&stored, "Composition", "only Compositions with a pipeline are supported".into());
            }
            Ok(composition) => {
                let hash = composition.hash();
                let is_current =
                    |[name, short]: &[String; 2]| name == stored.name() && !short.is_empty() && hash.starts_with(short);
                if !revisions.iter().any(is_current) && !stored.object.is_deleting() {
                    block(&stored, "NewRevision", "none of its revisions has its hash, so one would be added".into());
                }
            }
        }
    }
    Ok(())
}

/// Generates an XRD's CRDs, and applies them as a dry run.
///
/// The inner error is the XRD's fault. Only the server can tell whether it takes a schema with our additions.
async fn dry_run_crds(cluster: &Cluster, stored: &Stored) -> Result<Result<(), String>> {
    let generate = || -> Result<Vec<Value>> {
        let xrd = stored.object.view::<Xrd>()?;
        let mut crds = vec![composite_crd(&xrd, CrdStyle::Contract)?];
        if xrd.spec.claim_names.is_some() {
            crds.push(claim_crd(&xrd, CrdStyle::Contract)?);
        }
        Ok(crds)
    };
    let crds = match generate() {
        Ok(crds) => crds,
        Err(why) => return Ok(Err(why.to_string())),
    };
    let api = cluster.api(cluster.crd_changes().r#type()).await?;
    for crd in &crds {
        match api.try_apply(plumb_api::names::manager::CROSSPLANE, crd).await {
            Err(error) if error.is_invalid() => return Ok(Err(error.to_string())),
            Err(error) => return Err(error.into()),
            Ok(_) => {}
        }
    }
    Ok(Ok(()))
}
