use plumb_object::json::{items, text};
use serde_json::json;

use super::*;

fn evaluate(rule: &str, new: Value) -> Evaluation {
    Rule::compile(rule).unwrap().evaluate(&Value::Null, &new, None, false)
}

fn too_costly() -> Evaluation {
    Evaluation::Undecided(Error::TooCostly.to_string())
}

#[test]
fn every_library_can_be_declared() {
    add_libraries(&mut extend::environment()).unwrap();
}

#[test]
fn the_libraries_give_the_api_servers_verdicts() {
    let table = plumb_api::manifest::parse_value(include_str!("cases.yaml")).unwrap();
    let mut wrong = Vec::new();
    for case in items(&table["cases"]) {
        let rule = Rule::compile(text(&case["rule"])).unwrap();
        let schema = &table["types"][case["type"].as_str().unwrap_or("string")];
        for verdict in ["accepted", "refused"] {
            for value in items(&case[verdict]) {
                match (verdict, rule.evaluate(schema, value, None, false)) {
                    ("accepted", Evaluation::True) | ("refused", Evaluation::False | Evaluation::Error(_)) => {}
                    (_, found) => wrong.push(format!("{value} is {found:?} under {}", case["rule"])),
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn what_only_the_server_knows_is_neither_passed_nor_failed() {
    assert_eq!(evaluate("self.lowerAscii() == self", json!("a")), Evaluation::True);
    assert_eq!(evaluate("self.min <= self.max", json!({"min": 2, "max": 1})), Evaluation::False);
    assert_eq!(evaluate("self.min > 0", json!({})), Evaluation::Error(r#"there is no field "min""#.into()));
    for rule in [
        "isNovel(self)",
        "self > duration('1s')",
        "sign(quantity('1e99')) == 1",
        "[1].all(i, v, i < v)",
        "[].sum() < duration(self)",
    ] {
        assert!(matches!(evaluate(rule, json!("2s")), Evaluation::Undecided(_)), "{rule}");
    }
}

#[test]
fn no_text_makes_a_parser_panic_or_is_quoted_in_an_error() {
    let pieces = ["", "é", "%", "-", "0", ".", ":", "/", "[", "e2147483647", "e-2147483648", "a://", &"9".repeat(40)];
    let calls = ["quantity(self)", "url(self).getEscapedPath()", "cidr(self)", "semver(self, true)"];
    for call in calls.into_iter().chain(["format.dns1123LabelPrefix().validate(self)"]) {
        let rule = Rule::compile(&format!("[{call}].size() == 1")).unwrap();
        for first in pieces {
            for second in pieces {
                for third in pieces {
                    let value = json!(format!("{first}{second}{third}"));
                    match rule.evaluate(&Value::Null, &value, None, false) {
                        Evaluation::Error(why) | Evaluation::Undecided(why) => {
                            let function = call.split('(').next().unwrap();
                            assert_eq!(why, format!("{function} cannot handle its argument"), "{value}");
                        }
                        other => assert_eq!(other, Evaluation::True),
                    }
                }
            }
        }
    }
}

#[test]
fn a_transition_rule_sees_the_old_value_or_an_empty_optional() {
    let grows = Rule::compile("self >= oldSelf").unwrap();
    assert!(grows.is_transition() && !Rule::compile("self != 'oldSelf'").unwrap().is_transition());
    assert_eq!(grows.evaluate(&Value::Null, &json!(1), Some(&json!(2)), false), Evaluation::False);
    let is_update = Rule::compile("oldSelf.hasValue()").unwrap();
    assert_eq!(is_update.evaluate(&Value::Null, &json!(1), None, true), Evaluation::False);
}

#[test]
fn selections_are_found_under_calls_and_tests() {
    let rule = Rule::compile("has(self.a) && size(oldSelf.b.c) > 1").unwrap();
    assert_eq!(rule.selections(), [vec!["a"], vec!["b", "c"], vec!["b"]]);
}

#[test]
fn a_function_that_multiplies_its_operands_is_paid_for_before_it_runs() {
    let calls = [
        "self.replace('', self)",
        "self.split('').join(self)",
        "self.indexOf(self)",
        "self.lastIndexOf(self)",
        "self.split('').distinct()",
        "self.findAll('a')",
        "sets.intersects(self.split(''), self.split(''))",
        "lists.range(size(self) * size(self))[0]",
    ];
    for call in calls {
        let on = |length| evaluate(&format!("[{call}].size() == 1"), json!("a".repeat(length)));
        assert_eq!([100, 5000].map(on), [Evaluation::True, too_costly()], "{call}");
    }
}

#[test]
fn a_parsed_value_costs_as_much_as_its_text() {
    let long = "a".repeat(100_000);
    for (function, text) in [("url", format!("/{long}")), ("semver", format!("1.0.0-{long}"))] {
        let rule = format!("[{function}(self)].all(parsed, lists.range(1000).all(n, parsed == parsed))");
        assert_eq!(evaluate(&rule, json!(text)), too_costly(), "{function}");
    }
}
