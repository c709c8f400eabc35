//! One spelling for IAM policy documents. AWS stores them parsed, and gives them back in words of its own.

use serde_json::{Value, json};

/// The language version of a document that names none.
const OLDEST_VERSION: &str = "2008-10-17";

/// Equal for documents that differ only in ways that AWS may introduce or ignores.
pub(super) fn canonical(document: Value) -> Value {
    let Value::Object(mut fields) = document else { return document };
    fields.entry("Version").or_insert(OLDEST_VERSION.into());
    fields.retain(|name, value| name != "Id" || *value != "");
    if let Some(statements) = fields.get_mut("Statement") {
        *statements = set(statements.take(), statement);
    }
    fields.into()
}

fn statement(statement: Value) -> Value {
    map(statement, |name, value| {
        let value = match name.as_str() {
            "Sid" if value == "" => return None,
            "Action" | "NotAction" => set(value, |action| text(action).to_lowercase().into()),
            "Resource" | "NotResource" => set(value, |resource| resource),
            "Principal" | "NotPrincipal" => principals(value),
            "Condition" if value == json!({}) => return None,
            "Condition" => map(value, |operator, tests| Some((operator, condition(tests)))),
            _ => value,
        };
        Some((name, value))
    })
}

fn principals(value: Value) -> Value {
    let value = if value == "*" { json!({"AWS": "*"}) } else { value };
    map(value, |class, names| Some((class, set(names, account_or_name))))
}

/// AWS rewrites a bare account ID as the ARN of that account's root.
fn account_or_name(principal: Value) -> Value {
    let name = text(principal);
    match name.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, "root"] => account.into(),
        _ => name.into(),
    }
}

/// Keys ignore case, and booleans and numbers come back as strings.
fn condition(tests: Value) -> Value {
    map(tests, |key, values| Some((key.to_lowercase(), set(values, |value| text(value).into()))))
}

fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn map(value: Value, entry: impl Fn(String, Value) -> Option<(String, Value)>) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter_map(|(name, value)| entry(name, value)).collect()
}

/// One value stands for a list of it, and neither order nor repetition matters.
fn set(value: Value, each: impl Fn(Value) -> Value) -> Value {
    let items = if let Value::Array(items) = value { items } else { vec![value] };
    let mut items: Vec<_> = items.into_iter().map(each).collect();
    items.sort_by_cached_key(Value::to_string);
    items.dedup();
    items.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written() -> Value {
        json!({"Statement": {
            "Effect": "Allow",
            "Principal": {"AWS": ["123456789012"]},
            "Action": ["sqs:SendMessage", "sqs:GetQueueUrl", "sqs:SendMessage"],
            "Resource": ["arn:aws:sqs:eu-west-1:123456789012:Jobs"],
            "Condition": {"Bool": {"aws:SecureTransport": true}},
        }})
    }

    #[test]
    fn a_respelt_document_is_the_same() {
        let respelt = json!({"Version": "2008-10-17", "Statement": [{
            "Sid": "",
            "Effect": "Allow",
            "Principal": {"AWS": "arn:aws:iam::123456789012:root"},
            "Action": ["SQS:GetQueueUrl", "SQS:SendMessage"],
            "Resource": "arn:aws:sqs:eu-west-1:123456789012:Jobs",
            "Condition": {"Bool": {"AWS:SecureTransport": ["true"]}},
        }]});
        assert_eq!(canonical(written()), canonical(respelt));
    }

    #[test]
    fn any_change_of_meaning_is_a_difference() {
        let changes = [
            ("/Statement/Effect", json!("Deny")),
            ("/Statement/Principal", json!("*")),
            ("/Statement/Principal/AWS", json!("arn:aws:iam::123456789012:role/root")),
            ("/Statement/Action", json!("sqs:SendMessage")),
            ("/Statement/Resource", json!("arn:aws:sqs:eu-west-1:123456789012:jobs")),
            ("/Statement/Condition/Bool/aws:SecureTransport", json!(false)),
            ("/Statement/Condition", json!({})),
        ];
        for (place, value) in changes {
            let mut changed = written();
            *changed.pointer_mut(place).unwrap() = value;
            assert_ne!(canonical(written()), canonical(changed), "{place}");
        }
    }
}
