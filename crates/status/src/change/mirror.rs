//! Compares a value in `spec.forProvider` with the one that `status.atProvider` shows for it.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Whether `shown` is what a cloud would make of `stated`. Clouds add fields, omit what is empty or never read back,
/// reorder lists and respell text.
pub(super) fn mirrors(stated: &Value, shown: &Value) -> bool {
    match (stated, shown) {
        (Value::Null, _) => true,
        (_, Value::Null) => {
            stated == "" || stated == false || stated == 0 || stated.as_array().is_some_and(Vec::is_empty)
        }
        (Value::Object(stated), Value::Object(shown)) => {
            stated.iter().all(|(name, field)| shown.get(name).is_none_or(|shown| mirrors(field, shown)))
        }
        (Value::Array(stated), Value::Array(shown)) => {
            // The same place is tried first, which keeps a list in its own order cheap.
            let is_among = |item, in_place| mirrors(item, in_place) || shown.iter().any(|other| mirrors(item, other));
            stated.len() == shown.len() && stated.iter().zip(shown).all(|(item, in_place)| is_among(item, in_place))
        }
        (Value::String(stated), Value::String(shown)) => is_respelt(stated.trim(), shown.trim()),
        (Value::Number(stated), Value::Number(shown)) => stated.as_f64() == shown.as_f64(),
        (Value::String(text), other) | (other, Value::String(text)) => {
            text.parse::<Value>().is_ok_and(|it| it == *other)
        }
        _ => stated == shown,
    }
}

/// Whether two texts are one JSON document, however it is laid out.
pub(super) fn is_same_json(one: &str, other: &str) -> bool {
    document(one).is_some_and(|one| Some(one) == document(other))
}

fn document(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| text.parse().ok())?
}

fn is_respelt(stated: &str, shown: &str) -> bool {
    if let (Some(stated), Some(shown)) = (document(stated), document(shown)) {
        return stated == shown;
    }
    // A domain name may gain or lose its final dot.
    let [stated, shown] = [stated, shown].map(|text| text.trim_end_matches('.').to_lowercase());
    let is_fuller_version = stated.starts_with(|first: char| first.is_ascii_digit())
        && shown.strip_prefix(&stated).is_some_and(|rest| rest.starts_with('.'));
    let is_last_part = |long: &str, short: &str| {
        !short.is_empty() && long.strip_suffix(short).is_some_and(|start| start.ends_with(['/', ':']))
    };
    stated == shown || is_fuller_version || is_last_part(&shown, &stated) || is_last_part(&stated, &shown)
}

/// Stands for a value of any size, and is only ever compared with that of the same field.
pub(super) fn digest(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..6])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_clouds_spelling_is_the_same_value() {
        let same = [
            (json!("Mon:00:00"), json!("mon:00:00")),
            (json!("15"), json!("15.4")),
            (json!("example.org."), json!("example.org")),
            (json!("shared"), json!("projects/a/networks/shared")),
            (json!("{\"b\": 1, \"a\": 2}\n"), json!("{\"a\":2,\"b\":1}")),
            (json!("8"), json!(8)),
            (json!(2), json!(2.0)),
            (json!(false), json!(null)),
            (json!(["a", "b"]), json!(["b", "a"])),
            (json!([{"port": 1, "keyRef": {"name": "a"}}]), json!([{"port": 1, "zone": "a"}])),
        ];
        for (stated, shown) in same {
            assert!(mirrors(&stated, &shown), "{stated} {shown}");
        }
    }

    #[test]
    fn a_value_that_only_looks_alike_is_another() {
        let different = [
            (json!("15.4"), json!("15")),
            (json!("1.1"), json!("1.10")),
            (json!("db.t3"), json!("db.t3.micro")),
            (json!("red"), json!("networks/shared")),
            (json!(true), json!(null)),
            (json!(["a"]), json!(["a", "b"])),
            (json!([{"port": 1}]), json!([{"port": 2}])),
        ];
        for (stated, shown) in different {
            assert!(!mirrors(&stated, &shown), "{stated} {shown}");
        }
    }
}
