//! The RBAC manager: the ClusterRoles for what XRDs and providers define, and the bindings that providers run with.
//!
//! It may grant rights that it does not have, so it runs as its own process under its own identity. It writes nothing
//! to an XRD or a revision, and reports problems in events.

mod apply;
mod definition;
mod ownership;
mod provider;
mod roles;

use std::time::Duration;

use plumb_api::package::ProviderRevision;
use plumb_api::xrd::Xrd;
use plumb_client::{Api, ApiError, Cluster};
use plumb_object::{Kind, TypeRef};
use plumb_runtime::{Controller, Profile, Runtime};

use self::ownership::AggregatedApis;

const APPLY_ROLES: &str = "ApplyClusterRoles";
const CRD_POLL: Duration = Duration::from_millis(500);

/// Starts its controllers once `plumb run` has installed their kinds. Providers run in `namespace`.
pub async fn start(runtime: &Runtime, namespace: &str) -> Result<Vec<Controller>, ApiError> {
    let cluster = runtime.cluster();
    let xrds = wait_for_kind::<Xrd>(cluster).await?;
    let revisions = wait_for_kind::<ProviderRevision>(cluster).await?;
    let definitions = definition::Definitions(AggregatedApis::watch(cluster).await?);
    let providers =
        provider::Revisions { namespace: namespace.into(), aggregated_apis: AggregatedApis::watch(cluster).await? };
    Ok(vec![
        runtime.start(profile::<Xrd>(), xrds, definitions),
        runtime.start(profile::<ProviderRevision>(), revisions, providers),
    ])
}

fn profile<K: Kind>() -> Profile {
    Profile::new(format!("rbac/{}.{}", K::KIND.to_lowercase(), TypeRef::of::<K>().group()), K::KIND, APPLY_ROLES)
}

async fn wait_for_kind<K: Kind>(cluster: &Cluster) -> Result<Api, ApiError> {
    loop {
        match cluster.api_of::<K>().await {
            Err(ApiError::UnknownKind { .. }) => tokio::time::sleep(CRD_POLL).await,
            answer => return answer,
        }
    }
}
