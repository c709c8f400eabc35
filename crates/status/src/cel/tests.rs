use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn ask(expression: &str) -> Result<bool, Error> {
    let object = json!({
        "spec": {"replicas": 2, "ratio": 0.5, "items": (0..100).collect::<Vec<_>>()},
        "data": {"password": "hunter2"},
        "status": {"ready": true, "conditions": [{"type": "Started"}, {"type": "Complete", "status": "True"}]},
    });
    Query::compile(expression)?.holds(&object)
}

fn message(expression: &str) -> String {
    ask(expression).unwrap_err().to_string()
}

#[test]
fn everyday_expressions_work() {
    for expression in [
        "object.status.ready",
        "object.spec.replicas + 1 == 3 && type(object.spec.replicas) == int && object.spec.ratio < 1",
        "object.status.conditions.exists(c, c.status == 'True' && c.type == 'Complete')",
        "has(object.status.ready) && !has(object.status.phase)",
        "!object.?absent.?conditions.orValue([]).exists(c, c.type == 'Complete')",
        "object.?status.?phase.orValue('none') == 'none' && optional.of(1).optMap(n, n + 1).value() == 2",
        "object.spec.items.filter(n, n % 2 == 0).map(n, n * 2).size() == 50",
        "object.spec.items.all(a, object.spec.items.exists_one(b, a == b))",
        "object['data']['password'].matches('^h.*2$') && 'spec' in object && {'a': [1]}.a[0] == 1",
        "timestamp('2026-01-01T00:00:00Z') + duration('1h') > timestamp('2026-01-01T00:30:00Z')",
    ] {
        assert_eq!(ask(expression), Ok(true), "{expression}");
        assert_eq!(ask(&format!("!({expression})")), Ok(false), "{expression}");
    }
}

#[test]
fn errors_point_into_the_expression() {
    assert_eq!(
        message("object.status.ready &&\n  object.status.phase == 'Up'"),
        r#"line 2, column 16, at ".phase == 'Up'": there is no field "phase""#
    );
    assert_eq!(
        message("'é' != '' && self.ready"),
        r#"line 1, column 14, at "self.ready": "self" is unknown; the only variable is `object`"#
    );
    assert!(message("object.spec.replicas").ends_with("the result is int, not bool"));
    assert!(message("object.a == == 1").starts_with(r#"line 1, column 13, at "== 1": Syntax error"#));
}

#[test]
fn errors_reveal_no_value() {
    for expression in ["int(P) == 1", "P + 1 == 2", "object[P]", "P < 1", "P.matches('(' + P)", "P", "{P: 1, P: 2}.a"] {
        let message = message(&expression.replace('P', "object.data.password"));
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn nested_loops_run_out_of_budget_even_where_an_error_would_be_ignored() {
    let loops = (0..5).fold("true".to_owned(), |body, _| format!("object.spec.items.all(n, {body})"));
    assert_eq!(ask(&loops), Err(Error::TooCostly));
    assert_eq!(ask(&format!("{loops} || true")), Err(Error::TooCostly));
    assert_eq!(ask("true"), Ok(true));
}

#[test]
fn values_cannot_double_without_bound() {
    for step in [".map(x, x + x + x + x)", ".map(x, [x, x, x, x])", ".map(x, {1: x, 2: x, 3: x, 4: x})"] {
        assert_eq!(ask(&format!("['text']{}.size() > 0", step.repeat(30))), Err(Error::TooCostly), "{step}");
    }
}

#[test]
fn a_variable_with_the_name_of_a_namespace_is_paid_for() {
    let object = json!("a".repeat(1 << 20));
    for name in ["optional", "strings"] {
        let query = Query::compile(&format!("[object].all({name}, [{}].size() > 0)", [name; 20].join(","))).unwrap();
        assert_eq!(query.holds(&object), Err(Error::TooCostly), "{name}");
    }
}

#[test]
fn a_pattern_is_paid_for_by_its_compiled_size_and_only_once() {
    assert_eq!(ask(r"object.spec.items.all(a, object.spec.items.all(b, matches('a', '^\\w+$')))"), Ok(true));
    assert_eq!(ask("object.spec.items.exists(n, 'a'.matches('.{999}.{999}' + string(n)))"), Err(Error::TooCostly));
    let long = format!("['{}'].map(p, p + p + p + p).exists(p, 'a'.matches(p + p + p))", r"\\pL".repeat(900));
    assert_eq!(ask(&long), Err(Error::TooCostly));
    assert!(message("'a'.matches('(')").ends_with("the regular expression cannot be used: a group is not closed"));
    assert!(!message("'a'.matches(1)").contains('@'));
}

#[test]
fn a_pattern_means_what_it_does_in_go() {
    assert_eq!(ask(r"'José'.matches(r'^\w+$') || '٣'.matches(r'\d')"), Ok(false));
    assert_eq!(ask(r"'db-1.example.org'.matches(r'^[\w.-]{1,253}$')"), Ok(true));
    assert_eq!(ask(r"object.spec.items.all(n, 'Größe 1'.matches(r'^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,128}$'))"), Ok(true));
}

#[test]
fn length_nesting_and_cost_end_just_at_their_limits() {
    let padded = |length| ask(&format!("{:length$}", "true"));
    assert_eq!([MAX_LENGTH, MAX_LENGTH + 1].map(padded), [Ok(true), Err(Error::TooLong)]);
    let chain = |links: u16| Query::compile(&format!("object{}", ".a".repeat(links.into()))).map(drop);
    assert_eq!([MAX_DEPTH, MAX_DEPTH + 1].map(chain), [Ok(()), Err(Error::TooDeep)]);
    // The string costs 1 besides its bytes, and so does its size.
    let costing = |cost| Query::compile("size(object) > 0")?.holds(&json!("a".repeat((cost as usize - 2) * 16)));
    assert_eq!([MAX_COST, MAX_COST + 1].map(costing), [Ok(true), Err(Error::TooCostly)]);
}

#[test]
fn long_and_deep_expressions_are_refused_on_a_small_stack() {
    assert_eq!(ask(&" ".repeat(MAX_LENGTH + 1)), Err(Error::TooLong));
    let shapes = [("(", ")"), ("[", "]"), ("{1:", "}"), ("f(", ")"), ("", "+1"), ("", ".a"), ("", "[0]"), ("1?1:", "")];
    for (before, after) in shapes {
        let nested = |depth: usize| format!("{}object{}", before.repeat(depth), after.repeat(depth));
        assert_eq!(ask(&nested(4000 / (before.len() + after.len()))), Err(Error::TooDeep), "{before} {after}");
        assert!(matches!(ask(&nested(40)), Err(Error::Evaluation { .. })), "{before} {after}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gets_the_same_answer_twice(
        expression in r#"(object|\.data|\.password|\.all\(x,|x|[-+*/%!?:.,()\[\]{}'"\\é\n]|==|&&|9223372036854775807|0){0,12}"#
    ) {
        prop_assert_eq!(ask(&expression), ask(&expression));
    }
}
