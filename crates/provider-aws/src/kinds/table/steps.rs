//! The order in which a table changes. DynamoDB takes one change at a time, and none until the last is done. No I/O.

use super::{INDEXES, KEYS, ON_DEMAND, PROVISIONED, REPLICA};
use crate::kinds::prelude::*;

/// The input of one `UpdateTable`, under the spec's names.
pub(super) type Step = Value;

/// The next call that brings `have` closer to `want`. Replicas and indexes go first and come last, because they depend
/// on the rest.
pub(super) fn next(want: &Value, have: &Value, differs: impl Fn(&str) -> bool) -> Result<Option<Step>> {
    let of = |list, key| differs(list).then_some(Lists { want: &want[list], have: &have[list], key });
    let indexes = of(INDEXES, "indexName");
    let replicas = of("tableReplicas", "regionName");
    if let Some(indexes) = indexes {
        check_indexes(indexes)?;
    }
    if differs("sseSpecification") && is_alias(&want["sseSpecification"]["kmsMasterKeyID"]) {
        return Err(Error::terminal(
            "spec.sseSpecification.kmsMasterKeyID can be an alias only at creation: use the key's ID or ARN",
        ));
    }
    if differs("streamSpecification")
        && !want["streamSpecification"].is_null()
        && !have["streamSpecification"].is_null()
    {
        // Its readers would lose their place and the changes made meanwhile, which is for a person to decide.
        return Err(Error::terminal(
            "spec.streamSpecification.streamViewType can change only by ending the stream, and the next has another ARN: set streamEnabled to false, and then to true",
        ));
    }
    let plain = |name: &str| differs(name).then(|| json!({name: want[name]}));
    let steps = [
        replicas.and_then(Lists::surplus).map(|old| json!({"tableReplicas": [{"delete": old}]})),
        indexes.and_then(Lists::surplus).map(|old| json!({INDEXES: [{"delete": old}]})),
        differs("billingMode").then(|| billing(want, have)),
        plain(PROVISIONED),
        differs(ON_DEMAND).then(|| json!({ON_DEMAND: limits(want)})),
        differs("streamSpecification").then(|| stream(want)),
        differs("sseSpecification").then(|| json!({"sseSpecification": or_off(&want["sseSpecification"], "enabled")})),
        plain("tableClass"),
        plain("deletionProtectionEnabled"),
        indexes.and_then(|indexes| indexes.changed(KEYS)).map(|index| json!({INDEXES: [resize(index)]})),
        indexes.and_then(Lists::missing).map(|index| add_index(want, index)),
        replicas.and_then(|replicas| replicas.changed(REPLICA)).map(|new| json!({"tableReplicas": [{"update": new}]})),
        replicas.and_then(Lists::missing).map(|new| json!({"tableReplicas": [{"create": new}]})),
    ];
    Ok(steps.into_iter().flatten().next())
}

/// One attribute must be turned off before another is turned on, and turning it off names it.
pub(super) fn time_to_live(want: &Value, have: &Value) -> Value {
    if have.is_null() { want.clone() } else { json!({"enabled": false, "attributeName": have["attributeName"]}) }
}

pub(super) fn is_alias(key: &Value) -> bool {
    key.as_str().is_some_and(|key| key.starts_with("alias/") || key.contains(":alias/"))
}

/// Two lists whose items are known by a key.
#[derive(Clone, Copy)]
struct Lists<'a> {
    want: &'a Value,
    have: &'a Value,
    key: &'a str,
}

impl<'a> Lists<'a> {
    fn surplus(self) -> Option<Value> {
        let old = items(self.have).iter().find(|old| find_by_key(self.want, self.key, old).is_none())?;
        Some(json!({self.key: old[self.key]}))
    }

    fn missing(self) -> Option<&'a Value> {
        items(self.want).iter().find(|new| find_by_key(self.have, self.key, new).is_none())
    }

    fn pairs(self) -> impl Iterator<Item = (&'a Value, &'a Value)> {
        items(self.want).iter().filter_map(move |new| Some((new, find_by_key(self.have, self.key, new)?)))
    }

    fn changed(self, rules: Rules) -> Option<&'a Value> {
        self.pairs().find(|(new, old)| !rules.same("", new, old)).map(|(new, _)| new)
    }
}

/// Replacing an index takes it away from its readers for as long as it takes to fill, which is for a person to decide.
fn check_indexes(indexes: Lists<'_>) -> Result<()> {
    for (new, old) in indexes.pairs() {
        if let Some(part) =
            ["keySchema", "projection"].into_iter().find(|part| !KEYS.same(part, &new[part], &old[part]))
        {
            let name = &new["indexName"];
            return Err(Error::terminal(format!(
                "spec.{INDEXES}: the {part} of {name} can be set only at creation; add an index under a new name"
            )));
        }
    }
    Ok(())
}

/// A table that turns to provisioned capacity needs it for itself and for every index in the same call.
fn billing(want: &Value, have: &Value) -> Step {
    if want["billingMode"] == "PAY_PER_REQUEST" {
        return json!({"billingMode": "PAY_PER_REQUEST"});
    }
    let indexes = Lists { want: &want[INDEXES], have: &have[INDEXES], key: "indexName" };
    let updates: Vec<_> =
        indexes.pairs().filter(|(new, _)| !new[PROVISIONED].is_null()).map(|(new, _)| resize(new)).collect();
    object([
        ("billingMode", want["billingMode"].as_str().unwrap_or("PROVISIONED").into()),
        (PROVISIONED, want[PROVISIONED].clone()),
        (INDEXES, json!((!updates.is_empty()).then_some(updates))),
    ])
}

/// A limit is lifted by setting it to -1.
fn limits(holder: &Value) -> Value {
    object(
        ["maxReadRequestUnits", "maxWriteRequestUnits"]
            .map(|name| (name, holder[ON_DEMAND][name].as_i64().unwrap_or(-1).into())),
    )
}

fn stream(want: &Value) -> Step {
    json!({"streamSpecification": or_off(&want["streamSpecification"], "streamEnabled")})
}

fn or_off(setting: &Value, switch: &str) -> Value {
    if setting.is_null() { json!({switch: false}) } else { setting.clone() }
}

fn resize(index: &Value) -> Value {
    let throughput = if index[PROVISIONED].is_null() {
        (ON_DEMAND, limits(index))
    } else {
        (PROVISIONED, index[PROVISIONED].clone())
    };
    json!({"update": object([("indexName", index["indexName"].clone()), throughput])})
}

/// DynamoDB refuses the definition of an attribute that no key uses, as those of indexes yet to be added would be.
fn add_index(want: &Value, index: &Value) -> Step {
    let is_key = |attribute: &&Value| find_by_key(&index["keySchema"], "attributeName", attribute).is_some();
    let definitions: Vec<_> = items(&want["attributeDefinitions"]).iter().filter(is_key).collect();
    json!({"attributeDefinitions": definitions, INDEXES: [{"create": index}]})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(name: &str, key: &str) -> Value {
        json!({"indexName": name, "keySchema": [{"attributeName": key, "keyType": "HASH"}]})
    }

    fn first(want: &Value, have: &Value) -> Result<Option<Step>> {
        let differences = crate::kinds::table::kind().differences(want, have, false);
        next(want, have, |name| differences.iter().any(|difference| difference.field == format!("spec.{name}")))
    }

    #[test]
    fn an_old_index_goes_before_a_new_one_comes_with_its_own_attributes() {
        let definitions = json!([{"attributeName": "a"}, {"attributeName": "b"}]);
        let want = json!({"attributeDefinitions": definitions, INDEXES: [index("by-a", "a"), index("by-b", "b")]});
        let step = |have| first(&want, &have).unwrap().unwrap();
        assert_eq!(step(json!({INDEXES: [index("old", "c")]})), json!({INDEXES: [{"delete": {"indexName": "old"}}]}));
        let expected =
            json!({"attributeDefinitions": [{"attributeName": "a"}], INDEXES: [{"create": index("by-a", "a")}]});
        assert_eq!(step(json!({})), expected);
    }

    #[test]
    fn an_index_is_never_replaced_unasked() {
        let error = first(&json!({INDEXES: [index("by", "a")]}), &json!({INDEXES: [index("by", "b")]})).unwrap_err();
        assert!(error.message.contains(r#"the keySchema of "by" can be set only at creation"#), "{}", error.message);
    }

    #[test]
    fn provisioning_covers_the_indexes_in_the_same_call() {
        let capacity = json!({"readCapacityUnits": 1, "writeCapacityUnits": 2});
        let mut sized = index("by", "a");
        sized[PROVISIONED] = capacity.clone();
        let have = json!({"billingMode": "PAY_PER_REQUEST", INDEXES: [index("by", "a")]});
        let update = json!({"update": {"indexName": "by", PROVISIONED: capacity}});
        assert_eq!(
            first(&json!({PROVISIONED: capacity, INDEXES: [sized]}), &have).unwrap(),
            Some(json!({"billingMode": "PROVISIONED", PROVISIONED: capacity, INDEXES: [update]})),
        );
    }

    #[test]
    fn an_expiry_is_turned_off_on_the_way_to_another_and_a_stream_is_not() {
        let stream = |view| json!({"streamSpecification": {"streamEnabled": true, "streamViewType": view}});
        let off = json!({"streamSpecification": {"streamEnabled": false}});
        assert!(first(&stream("NEW_IMAGE"), &stream("KEYS_ONLY")).unwrap_err().message.contains("ending the stream"));
        assert_eq!(first(&json!({}), &stream("KEYS_ONLY")).unwrap(), Some(off));
        assert_eq!(first(&stream("NEW_IMAGE"), &json!({})).unwrap(), Some(stream("NEW_IMAGE")));
        let expiry = |name, enabled| json!({"attributeName": name, "enabled": enabled});
        assert_eq!(time_to_live(&expiry("new", true), &expiry("old", true)), expiry("old", false));
    }
}
