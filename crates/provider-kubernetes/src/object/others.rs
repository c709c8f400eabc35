//! What the other Objects mean for this one: which of them keep its target too, and which exist at all.

use std::sync::Arc;

use plumb_managed::{ConfigName, Failure};
use plumb_runtime::{ApiError, Interest, Object, Pass, Selector, Watch};
use serde::Deserialize;
use serde_json::Value;

use super::record::Held;
use super::{manifest, policy_of, shows, spec_of};
use crate::api::object::Spec;
use crate::api::{CLUSTER_CONFIG, Family, OBJECT};

const OTHERS: Watch = Watch { role: OBJECT, interest: Interest::Existence };

/// Every Object but the pass's subject, as the cache has them. Their coming and going starts no pass.
pub(super) async fn cached(pass: &Pass) -> Result<Vec<Arc<Object>>, ApiError> {
    let mut others = Vec::new();
    for family in Family::ALL {
        let api = pass.cluster().api(&family.kind(OBJECT)).await?;
        let all = pass.select(&api, Selector::default(), OTHERS).await;
        pass.forget(&api, Selector::default(), OTHERS);
        others.extend(all?);
    }
    let subject = pass.subject();
    others.retain(|other| other.uid() != subject.uid());
    Ok(others)
}

/// Those of the UIDs that no Object has. What the cache lacks is checked with the server.
pub(super) async fn vanished<'a>(pass: &Pass, mut uids: Vec<&'a str>) -> Result<Vec<&'a str>, ApiError> {
    let mut strike = |objects: Vec<Arc<Object>>| {
        let present: std::collections::HashSet<&str> = objects.iter().map(|object| object.uid()).collect();
        uids.retain(|uid| !present.contains(uid));
        uids.is_empty()
    };
    if strike(Vec::new()) || strike(cached(pass).await?) {
        return Ok(Vec::new());
    }
    for family in Family::ALL {
        let api = pass.cluster().api(&family.kind(OBJECT)).await?;
        strike(api.list(&Selector::default()).await?);
    }
    Ok(uids)
}

/// Another Object that is staying, and that does more than observe a target of this one's.
pub(super) async fn keeper(pass: &Pass, held: &Held, target: &Object) -> Result<Option<Arc<Object>>, Failure> {
    for other in cached(pass).await? {
        if other.is_deleting() || !may_name(&other, target) {
            continue;
        }
        let theirs = other.content()?;
        let only_observes = policy_of(&theirs).is_ok_and(|policy| !policy.create && !policy.update && !policy.paused);
        if only_observes {
            continue;
        }
        // One that is new, or was just restored, has yet to show what it asks for.
        let in_same_namespace = other.key().namespace() == pass.subject().key().namespace();
        let shares_configs = in_same_namespace || held.config.kind() == CLUSTER_CONFIG;
        if shows(&theirs, target) || (shares_configs && asks_for(&theirs, held)) {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

fn asks_for(object: &Value, held: &Held) -> bool {
    let Ok(spec) = spec_of::<Spec>(object) else { return false };
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let Ok(mut place) = manifest::place_of(&spec.for_provider.manifest, name) else { return false };
    place.namespace.take_if(|_| held.place.namespace.is_none());
    place.is_same_as(&held.place) && held.is_through(&ConfigName::from(&spec.provider_config_ref))
}

/// Whether an Object's spec or status has the target's name. It spares each deletion the parsing of every Object.
fn may_name(object: &Object, target: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Names {
        spec: Part,
        status: Part,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Part {
        #[serde(rename = "forProvider", alias = "atProvider")]
        provider: Provider,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Provider {
        manifest: Manifest,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Manifest {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
    }
    // One whose manifest is malformed may still show the target.
    let Ok(names) = object.view::<Names>() else { return true };
    [&names.spec, &names.status].into_iter().any(|part| {
        let Metadata { name, namespace } = &part.provider.manifest.metadata;
        let name = name.as_deref().filter(|name| !name.is_empty()).unwrap_or(object.key().name());
        name == target.key().name() && target.key().namespace().is_none_or(|it| Some(it) == namespace.as_deref())
    })
}
