//! Installs the CRDs of a program's own kinds.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::try_join_all;
use plumb_api::TypeRef;
use plumb_api::json::text;
use plumb_api::names::manager;
use plumb_status::Report;
use serde_json::Value;

use crate::client::Apply;
use crate::{Api, ApiError, Cluster, Controller, Halt, Key, Object, Pass, Profile, Reconciler, Runtime};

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

/// Puts installed CRDs back when something else rewrites them, as a Crossplane pod does even if it only stands by.
pub fn keep_crds(runtime: &Runtime, crds: fn() -> Vec<Value>) -> Controller {
    let names = crds().iter().map(|crd| text(&crd["metadata"]["name"]).to_owned()).collect();
    let profile = Profile::new(
        "installed/customresourcedefinition.apiextensions.k8s.io",
        "CustomResourceDefinition",
        "InstallCRD",
    );
    runtime.start(profile, runtime.cluster().crd_changes().clone(), Keeper { names, crds })
}

struct Keeper {
    names: HashSet<String>,
    crds: fn() -> Vec<Value>,
}

impl Reconciler for Keeper {
    /// The generation that is known to be ours.
    type Memory = Option<i64>;

    const KEEPS_STATUS: bool = false;

    fn attends(&self, crd: &Object) -> bool {
        self.names.contains(crd.key().name())
    }

    async fn reconcile(&self, pass: &Pass, ours: &mut Option<i64>) -> Result<Report, Halt> {
        let live = pass.subject();
        if *ours.get_or_insert(live.generation()) != live.generation() {
            let crd = (self.crds)().into_iter().find(|crd| crd["metadata"]["name"] == live.key().name());
            let api = pass.cluster().api(pass.cluster().crd_changes().r#type()).await?;
            install(&api, &crd.unwrap_or_default()).await?;
            *ours = Some(live.generation());
        }
        Ok(Report::synced())
    }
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
    let spec = &crd["spec"];
    let versions = spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    versions.map(move |version| {
        TypeRef::new(format!("{}/{}", text(&spec["group"]), text(&version["name"])), text(&spec["names"]["kind"]))
    })
}
