//! Evaluates the CEL rules of one node of a schema.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{items, text};
use plumb_status::cel::Error;
use serde_json::Value;

use crate::Violation;
use crate::cel::{Evaluation, Rule};

/// The keyword that holds the CEL rules of a schema.
pub const RULES: &str = "x-kubernetes-validations";

pub(crate) fn check(value: &Value, old: Option<&Value>, schema: &Value, path: &[Segment]) -> Vec<Violation> {
    items(&schema[RULES]).iter().filter_map(|validation| check_one(validation, value, old, schema, path)).collect()
}

fn check_one(
    validation: &Value,
    value: &Value,
    old: Option<&Value>,
    schema: &Value,
    path: &[Segment],
) -> Option<Violation> {
    let source = text(&validation["rule"]);
    let undecided =
        |why| Violation::unchecked(path, format!("the rule `{}` was not evaluated: {why}", one_line(source)));
    let rule = match compiled(source) {
        Ok(rule) => rule,
        Err(error) => return Some(undecided(error.to_string())),
    };
    let old_is_optional = validation["optionalOldSelf"] == true;
    if old.is_none() && !old_is_optional && rule.is_transition() {
        return None;
    }
    let evaluate = |rule: Rule| rule.evaluate(schema, value, old, old_is_optional);
    let problem = match evaluate(rule) {
        Evaluation::True => return None,
        Evaluation::Undecided(why) => return Some(undecided(why)),
        Evaluation::Error(why) => format!("the rule `{}` ends in an error: {why}", one_line(source)),
        Evaluation::False | Evaluation::Text(_) => failure_message(validation, evaluate),
    };
    let inner: FieldPath = text(&validation["fieldPath"]).trim_start_matches('.').parse().unwrap_or_default();
    Some(Violation::error(&[path, inner.segments()].concat(), problem))
}

/// What `messageExpression` yields, or else `message`, or else the rule itself.
fn failure_message(validation: &Value, evaluate: impl Fn(Rule) -> Evaluation) -> String {
    if let Some(source) = validation["messageExpression"].as_str()
        && let Ok(Evaluation::Text(message)) = compiled(source).map(evaluate)
    {
        return message;
    }
    match validation["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("failed rule: {}", one_line(text(&validation["rule"]))),
    }
}

fn compiled(source: &str) -> Result<Rule, Error> {
    static CACHE: LazyLock<Mutex<HashMap<String, Result<Rule, Error>>>> = LazyLock::new(Mutex::default);
    CACHE.lock().entry(source.to_owned()).or_insert_with(|| Rule::compile(source)).clone()
}

fn one_line(source: &str) -> String {
    source.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Severity;

    fn verdict(validation: Value, value: Value, old: Option<Value>) -> Option<(Severity, String)> {
        check_one(&validation, &value, old.as_ref(), &Value::Null, &[])
            .map(|violation| (violation.severity, violation.to_string()))
    }

    #[test]
    fn a_failure_has_the_rules_own_message_and_field() {
        let rule =
            json!({"rule": "self.n < 3", "messageExpression": "'over by ' + string(self.n - 2)", "fieldPath": ".n"});
        assert_eq!(verdict(rule, json!({"n": 5}), None), Some((Severity::Error, "n: over by 3".into())));
    }

    #[test]
    fn a_transition_rule_waits_for_an_update() {
        let immutable = json!({"rule": "self == oldSelf"});
        assert_eq!(verdict(immutable.clone(), json!(1), None), None);
        assert_eq!(verdict(immutable, json!(1), Some(json!(2))).unwrap().1, "failed rule: self == oldSelf");
    }

    #[test]
    fn escaped_names_are_found_and_unknown_functions_are_admitted() {
        let rule = json!({"rule": "self.max__dash__size == 1 && self.__namespace__ == 'a' && !has(self.gone)"});
        assert_eq!(verdict(rule, json!({"max-size": 1, "namespace": "a", "gone": null}), None), None);
        assert_eq!(verdict(json!({"rule": "isNovel(self)"}), json!("x"), None).unwrap().0, Severity::Unchecked);
    }
}
