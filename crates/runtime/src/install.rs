//! Installs the CRDs of a program's own kinds.

mod widen;

use std::collections::HashSet;
use std::time::Duration;

use futures::future::try_join_all;
use plumb_api::names::manager;
use plumb_client::precondition::{require_absent, require_version};
use plumb_client::{Api, ApiError, Cluster, Key, Object};
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, TypeRef};
use plumb_status::Report;
use serde_json::Value;

use self::widen::{SCHEMA, widened};
use crate::supported_fields::Supported;
use crate::{Controller, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime};

const POLL: Duration = Duration::from_millis(50);
const SERVED_TIMEOUT: Duration = Duration::from_secs(60);
/// A CRD's status changes a few times after each edit, and other replicas may be installing it too.
const MAX_CONFLICTS: usize = 20;

/// Applies each CRD that differs from the server's, and returns once all their kinds are served.
///
/// Versions and fields that only the server's CRD has are kept. An object that uses such a field says so in a
/// condition.
pub async fn install_crds(cluster: &Cluster, crds: &[Value]) -> Result<(), ApiError> {
    let api = cluster.api(cluster.crd_changes().r#type()).await?;
    try_join_all(crds.iter().map(|crd| install(cluster, &api, crd))).await?;
    for r#type in crds.iter().flat_map(served_types) {
        let served = async {
            while cluster.api(&r#type).await.is_err() {
                tokio::time::sleep(POLL).await;
            }
        };
        if tokio::time::timeout(SERVED_TIMEOUT, served).await.is_err() {
            cluster.api(&r#type).await?;
        }
    }
    Ok(())
}

/// Puts installed CRDs back when something else rewrites them, as a Crossplane pod does even if it only stands by.
pub fn keep_crds(runtime: &Runtime, crds: fn() -> Vec<Value>) -> Controller {
    let names = crds().iter().map(|crd| crd.name().to_owned()).collect();
    let profile = Profile::new(
        "installed/customresourcedefinition.apiextensions.k8s.io",
        "CustomResourceDefinition",
        "InstallCRD",
    );
    runtime.start(profile, runtime.cluster().crd_changes().clone(), CrdReconciler { names, crds })
}

struct CrdReconciler {
    names: HashSet<String>,
    crds: fn() -> Vec<Value>,
}

impl Reconciler for CrdReconciler {
    /// The generation that is known to be ours.
    type Memory = Option<i64>;

    const KEEPS_STATUS: bool = false;

    fn attends(&self, crd: &Object) -> bool {
        self.names.contains(crd.key().name())
    }

    async fn reconcile(&self, ctx: &ReconcileContext, ours: &mut Option<i64>) -> Result<Report, ReconcileError> {
        let live = ctx.object();
        if *ours.get_or_insert(live.generation()) != live.generation() {
            let crd = (self.crds)().into_iter().find(|crd| crd.name() == live.key().name());
            let api = ctx.cluster().api(ctx.cluster().crd_changes().r#type()).await?;
            install(ctx.cluster(), &api, &crd.unwrap_or_default()).await?;
            *ours = Some(live.generation());
        }
        Ok(Report::synced())
    }
}

async fn install(cluster: &Cluster, api: &Api, crd: &Value) -> Result<(), ApiError> {
    let mut conflicts = 0;
    let installed = loop {
        match apply_widened(api, crd).await {
            Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
            installed => break installed?,
        }
        tokio::time::sleep(POLL).await;
    };
    // Our versions come first in the widened CRD, and in the same order.
    for (ours, installed) in items(&crd["spec"]["versions"]).iter().zip(items(&installed["spec"]["versions"])) {
        if let Some((our_schema, installed_schema)) = ours.pointer(SCHEMA).zip(installed.pointer(SCHEMA)) {
            Supported::of(our_schema, installed_schema).register(cluster, type_of(crd, ours));
        }
    }
    Ok(())
}

/// Returns the CRD as widened. The apply is guarded, so that it cannot drop a field that was added a moment ago.
async fn apply_widened(api: &Api, crd: &Value) -> Result<Value, ApiError> {
    let Some(live) = api.get(&Key::named(crd.name())).await? else {
        let mut new = crd.clone();
        require_absent(&mut new);
        api.apply(manager::CROSSPLANE, &new).await?;
        return Ok(new);
    };
    let mut desired = widened(crd, &*live.content()?);
    require_version(&mut desired, &live);
    // The server rewrites CRDs as it stores them, so only a dry run tells whether one is current.
    if api.try_apply(manager::CROSSPLANE, &desired).await?.generation() != live.generation() {
        api.apply(manager::CROSSPLANE, &desired).await?;
    }
    Ok(desired)
}

fn served_types(crd: &Value) -> impl Iterator<Item = TypeRef> {
    let versions = items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] == true);
    versions.map(|version| type_of(crd, version))
}

fn type_of(crd: &Value, version: &Value) -> TypeRef {
    let spec = &crd["spec"];
    TypeRef::new(format!("{}/{}", text(&spec["group"]), text(&version["name"])), text(&spec["names"]["kind"]))
}
