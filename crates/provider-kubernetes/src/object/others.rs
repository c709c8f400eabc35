//! What the other Objects mean for this one: which of them keep its target too, and which exist at all.

use std::sync::Arc;

use plumb_managed::{ConfigName, Failure};
use plumb_runtime::{ApiError, Object, Predicate, ReconcileContext, Selector, WatchSpec};
use serde::Deserialize;
use serde_json::Value;

use super::record::Held;
use super::{manifest, policy_of, shown, spec_of};
use crate::api::object::Spec;
use crate::api::{CLUSTER_CONFIG, Family, OBJECT};

const OTHERS: WatchSpec = WatchSpec { role: OBJECT, predicate: Predicate::Existence };

/// Every Object but the pass's subject, as the cache has them. Their coming and going starts no pass.
pub(super) async fn cached(ctx: &ReconcileContext) -> Result<Vec<Arc<Object>>, ApiError> {
    let mut others = Vec::new();
    for family in Family::ALL {
        let api = ctx.cluster().api(&family.kind(OBJECT)).await?;
        let all = ctx.select(&api, Selector::default(), OTHERS).await;
        ctx.forget(&api, Selector::default(), OTHERS);
        others.extend(all?);
    }
    let subject = ctx.object();
    others.retain(|other| other.uid() != subject.uid());
    Ok(others)
}

/// Those of the UIDs that no Object has. What the cache lacks is checked with the server.
pub(super) async fn vanished<'a>(ctx: &ReconcileContext, mut uids: Vec<&'a str>) -> Result<Vec<&'a str>, ApiError> {
    let mut strike = |objects: Vec<Arc<Object>>| {
        let present: std::collections::HashSet<&str> = objects.iter().map(|object| object.uid()).collect();
        uids.retain(|uid| !present.contains(uid));
        uids.is_empty()
    };
    if strike(Vec::new()) || strike(cached(ctx).await?) {
        return Ok(Vec::new());
    }
    for family in Family::ALL {
        let api = ctx.cluster().api(&family.kind(OBJECT)).await?;
        strike(api.list(&Selector::default()).await?);
    }
    Ok(uids)
}

/// What another Object means for a target that this one would delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stake {
    /// It keeps that very target.
    Keeps,
    /// It asks for the same name through another config, and has yet to show whether that is in the same cluster.
    Unknown,
}

/// The Object with the greatest stake in a target of this one's, of those that stay and do more than observe.
pub(super) async fn stakeholder(
    ctx: &ReconcileContext,
    held: &Held,
    target: &Object,
) -> Result<Option<(Arc<Object>, Stake)>, Failure> {
    let mut unknown = None;
    for other in cached(ctx).await? {
        if other.is_deleting() || !may_name(&other, target) {
            continue;
        }
        let in_same_namespace = other.key().namespace() == ctx.object().key().namespace();
        match stake_of(&*other.content()?, held, target.uid(), in_same_namespace) {
            Some(Stake::Keeps) => return Ok(Some((other, Stake::Keeps))),
            Some(Stake::Unknown) => unknown = Some((other, Stake::Unknown)),
            None => {}
        }
    }
    Ok(unknown)
}

fn stake_of(other: &Value, held: &Held, target_uid: &str, in_same_namespace: bool) -> Option<Stake> {
    if policy_of(other).is_ok_and(|policy| !policy.create && !policy.update && !policy.paused) {
        return None;
    }
    if shown(other)["metadata"]["uid"] == target_uid {
        return Some(Stake::Keeps);
    }
    let spec: Spec = spec_of(other).ok()?;
    let is_the_place = |manifest: &Value| {
        let name = other["metadata"]["name"].as_str().unwrap_or_default();
        let Ok(mut place) = manifest::place_of(manifest, name) else { return false };
        place.namespace.take_if(|_| held.place.namespace.is_none());
        place.is_same_as(&held.place)
    };
    if !is_the_place(&spec.for_provider.manifest) {
        return None;
    }
    let shares_configs = in_same_namespace || held.config.kind() == CLUSTER_CONFIG;
    if shares_configs && held.is_through(&ConfigName::from(&spec.provider_config_ref)) {
        return Some(Stake::Keeps);
    }
    let has_found_another = has_reported(other) && is_the_place(shown(other));
    (!has_found_another).then_some(Stake::Unknown)
}

/// Whether an Object's status is about its present spec.
pub(super) fn has_reported(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// Whether an Object's spec or status has the target's name. It spares each deletion the parsing of every Object.
pub(super) fn may_name(object: &Object, target: &Object) -> bool {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn namespace(name: &str, uid: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "uid": uid}})
    }

    fn stake(config: &str, shown: Value, observed_generation: i64) -> Option<Stake> {
        let held = json!({"apiVersion": "v1", "kind": "Namespace", "name": "shop", "config": {"name": "ours"}});
        let other = json!({
            "metadata": {"name": "other", "generation": 2},
            "spec": {"forProvider": {"manifest": namespace("shop", "")}, "providerConfigRef": {"name": config}},
            "status": {"observedGeneration": observed_generation, "atProvider": {"manifest": shown}},
        });
        stake_of(&other, &serde_json::from_value(held).unwrap(), "1", true)
    }

    #[test]
    fn an_object_with_another_config_may_keep_the_target_until_it_shows_another_of_that_name() {
        assert_eq!(stake("ours", Value::Null, -1), Some(Stake::Keeps));
        assert_eq!(stake("theirs", namespace("shop", "1"), 2), Some(Stake::Keeps));
        assert_eq!(stake("theirs", Value::Null, 2), Some(Stake::Unknown));
        assert_eq!(stake("theirs", namespace("former", "2"), 2), Some(Stake::Unknown));
        assert_eq!(stake("theirs", namespace("shop", "2"), 1), Some(Stake::Unknown));
        assert_eq!(stake("theirs", namespace("shop", "2"), 2), None);
    }
}
