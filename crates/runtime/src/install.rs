//! Installs the CRDs of a program's own kinds.

use std::time::Duration;

use futures::future::try_join_all;
use plumb_api::TypeRef;
use plumb_api::names::manager;
use serde_json::Value;

use crate::client::Apply;
use crate::{Api, ApiError, Cluster, Key};

const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

/// Applies each CRD that differs from the server's, and returns once all their kinds are served.
pub async fn install_crds(cluster: &Cluster, crds: &[Value]) -> Result<(), ApiError> {
    let api = cluster.api(cluster.crd_changes().r#type()).await?;
    try_join_all(crds.iter().map(|crd| install(&api, crd))).await?;
    for r#type in crds.iter().flat_map(served_types) {
        let served = async {
            while cluster.api(&r#type).await.is_err() {
                tokio::time::sleep(POLL).await;
            }
        };
        if tokio::time::timeout(PATIENCE, served).await.is_err() {
            cluster.api(&r#type).await?;
        }
    }
    Ok(())
}

/// The server rewrites CRDs as it stores them, so only a dry run tells whether one is current.
async fn install(api: &Api, crd: &Value) -> Result<(), ApiError> {
    let apply = |dry_run| api.apply_with(Apply { manager: manager::CROSSPLANE, status: false, dry_run }, crd);
    if let Some(live) = api.get(&Key::named(crd["metadata"]["name"].as_str().unwrap_or_default())).await?
        && apply(true).await?.generation() == live.generation()
    {
        return Ok(());
    }
    apply(false).await.map(drop)
}

fn served_types(crd: &Value) -> impl Iterator<Item = TypeRef> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let spec = &crd["spec"];
    let versions = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    versions.map(move |version| {
        TypeRef::new(format!("{}/{}", text(&spec["group"]), text(&version["name"])), text(&spec["names"]["kind"]))
    })
}
