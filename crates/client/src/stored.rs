//! Reads the objects of a CRD, to tell what changing or deleting that CRD would destroy.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::crd::{Loss, Narrowing, storage_version};
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
use plumb_status::Condition;
use serde_json::Value;

use crate::{ApiError, Cluster, Compressor, ListParams, Object};

/// How often a change that would drop values is looked at again. Watching all the objects that hold them would cost
/// too much.
pub const LOSS_POLL: Duration = Duration::from_secs(30);

/// What a CRD holds.
pub enum Stored {
    /// These objects, in the storage version.
    Objects(Vec<Arc<Object>>),
    /// They cannot be read, for a reason that trying again would not end.
    Unreadable(String),
}

impl Stored {
    /// Asks the API server, since a cache that lags would hide an object. `crd` is the one that the cluster has.
    pub async fn read(cluster: &Cluster, crd: &Value) -> Result<Self, ApiError> {
        // Once a CRD is established it stays so, even if none of its versions is served.
        if !Condition::of(crd, "Established").is_some_and(|established| established.is_true()) {
            return Ok(Self::Objects(Vec::new()));
        }
        let spec = &crd["spec"];
        let version = storage_version(crd);
        if version["served"] != true {
            return Ok(Self::Unreadable("their storage version is not served".into()));
        }
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let api = cluster.api(&TypeRef::new(api_version, text(&spec["names"]["kind"]))).await?;
        let mut compressor = Compressor::default();
        match api.snapshot_with(&ListParams::default(), |object| object.compressed(&mut compressor)).await {
            Ok((objects, _)) => Ok(Self::Objects(objects)),
            Err(ApiError::Refused { code: 403, .. }) => Ok(Self::Unreadable("Plumbline may not list them".into())),
            Err(ApiError::Refused { code: 429 | 500.., .. }) if spec["conversion"]["strategy"] == "Webhook" => {
                Ok(Self::Unreadable("their conversion webhook may be down".into()))
            }
            Err(error) => Err(error),
        }
    }
}

/// The values that objects would lose if the CRD `desired` replaced `live`. It makes a request only if some could.
pub async fn loss_of(cluster: &Cluster, live: &Value, desired: &Value) -> Result<Option<Loss>, ApiError> {
    let Some(narrowing) = Narrowing::between(live, desired) else { return Ok(None) };
    let stored = Stored::read(cluster, live)
        .await
        .map_err(|error| ApiError::Malformed(format!("cannot list the objects of CRD {}: {error}", live.name())))?;
    let objects = match stored {
        Stored::Objects(objects) => objects,
        Stored::Unreadable(why) => return Ok(Some(Loss::at_worst(live, &narrowing, why))),
    };
    if narrowing.is_hidden_by_conversion && !objects.is_empty() {
        return Ok(Some(Loss::at_worst(live, &narrowing, "some may be stored in an earlier version".into())));
    }
    let mut loss = Loss::new(live);
    for object in objects {
        loss.add(&narrowing, &*object.content()?);
    }
    Ok(if loss.is_empty() { None } else { Some(loss) })
}
