//! The rules of `x-kubernetes-validations`, for checking objects without an API server.
//!
//! The server knows each field's type and has further libraries. What needs either is left undecided, never guessed.

use std::sync::{Arc, LazyLock};

use cel::common::ast::Expr;
use cel::common::types::CelOptional;
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};
use serde_json::Value;

use super::{Error, Query, contained, explain, meter, to_cel};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = meter::declare(Env::stdlib());
    // Only a second declaration could fail, and a rule that needs a missing function is left undecided.
    let _ = env.add_extension(extensions::strings);
    let _ = env.add_extension(extensions::lists);
    Arc::new(env)
});

/// A compiled expression over `self` and `oldSelf`.
#[derive(Clone, Debug)]
pub struct Rule(Query);

/// What a rule makes of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// It is true.
    Holds,
    /// It is false.
    Fails,
    /// It is this text, as a `messageExpression` should be.
    Says(String),
    /// It ends in this error, for which the server refuses the value.
    Breaks(String),
    /// Only the server can tell, for this reason.
    Undecided(String),
}

impl Rule {
    /// Parses a rule.
    pub fn compile(expression: &str) -> Result<Self, Error> {
        Query::compile_in(&ENV, expression).map(Self)
    }

    /// Whether it mentions `oldSelf`, and so is about updates.
    pub fn is_transition(&self) -> bool {
        parts(&self.0.metered).iter().any(|part| matches!(&part.expr, Expr::Ident(name) if name == "oldSelf"))
    }

    /// Each chain of fields that it selects directly from `self` or `oldSelf`.
    pub fn selections(&self) -> Vec<Vec<&str>> {
        parts(&self.0.metered).into_iter().filter_map(selection).filter(|fields| !fields.is_empty()).collect()
    }

    /// Evaluates it. With `old_is_optional`, `oldSelf` is an optional, which is empty on creation.
    pub fn evaluate(&self, new: &Value, old: Option<&Value>, old_is_optional: bool) -> Ruling {
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.add_variable_as_val("self", to_cel(new));
        match (old.map(to_cel), old_is_optional) {
            (old, true) => {
                context.add_variable_as_val("oldSelf", Box::new(old.map_or_else(CelOptional::none, CelOptional::of)));
            }
            (Some(old), false) => context.add_variable_as_val("oldSelf", old),
            (None, false) => {}
        }
        match meter::limited(|| contained(|| context.resolve(&self.0.metered))) {
            Ok(Some(Ok(cel::Value::Bool(true)))) => Ruling::Holds,
            Ok(Some(Ok(cel::Value::Bool(false)))) => Ruling::Fails,
            Ok(Some(Ok(cel::Value::String(text)))) => Ruling::Says(text.to_string()),
            Ok(Some(Ok(other))) => Ruling::Breaks(format!("the result is {}", other.type_of())),
            Ok(Some(Err(error))) => self.ruling_on(&error),
            Ok(None) => Ruling::Undecided("it cannot be evaluated".into()),
            Err(error) => Ruling::Undecided(error.to_string()),
        }
    }

    fn ruling_on(&self, error: &ExecutionError) -> Ruling {
        use ExecutionError::{DivisionByZero, IndexOutOfBounds, NoSuchKey, RemainderByZero, UndeclaredReference};
        let problem = || explain::problem(error, &self.0.source.source);
        match error {
            NoSuchKey(_) | IndexOutOfBounds(_) | DivisionByZero(_) | RemainderByZero(_) => Ruling::Breaks(problem()),
            UndeclaredReference(name) => Ruling::Undecided(format!("{name:?} is not known without a cluster")),
            _ => Ruling::Undecided(problem()),
        }
    }
}

/// An expression, and those within it that selections are commonly found in.
fn parts(node: &IdedExpr) -> Vec<&IdedExpr> {
    let inner: Vec<&IdedExpr> = match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step],
        _ => Vec::new(),
    };
    std::iter::once(node).chain(inner.into_iter().flat_map(parts)).collect()
}

fn selection(node: &IdedExpr) -> Option<Vec<&str>> {
    match &node.expr {
        Expr::Ident(name) if name == "self" || name == "oldSelf" => Some(Vec::new()),
        Expr::Select(select) => Some([selection(&select.operand)?, vec![select.field.as_str()]].concat()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ruling(rule: &str, new: Value) -> Ruling {
        Rule::compile(rule).unwrap().evaluate(&new, None, false)
    }

    #[test]
    fn what_only_the_server_knows_is_neither_passed_nor_failed() {
        assert_eq!(ruling("self.lowerAscii() == self", json!("a")), Ruling::Holds);
        assert_eq!(ruling("self.min <= self.max", json!({"min": 2, "max": 1})), Ruling::Fails);
        assert_eq!(ruling("self.min > 0", json!({})), Ruling::Breaks(r#"there is no field "min""#.into()));
        assert!(matches!(ruling("isQuantity(self)", json!("1Gi")), Ruling::Undecided(_)));
        assert!(matches!(ruling("self > duration('1s')", json!("2s")), Ruling::Undecided(_)));
    }

    #[test]
    fn a_transition_rule_sees_the_old_value_or_an_empty_optional() {
        let grows = Rule::compile("self >= oldSelf").unwrap();
        assert!(grows.is_transition() && !Rule::compile("self != 'oldSelf'").unwrap().is_transition());
        assert_eq!(grows.evaluate(&json!(1), Some(&json!(2)), false), Ruling::Fails);
        assert_eq!(Rule::compile("oldSelf.hasValue()").unwrap().evaluate(&json!(1), None, true), Ruling::Fails);
    }

    #[test]
    fn selections_are_found_under_calls_and_tests() {
        let rule = Rule::compile("has(self.a) && size(oldSelf.b.c) > 1").unwrap();
        assert_eq!(rule.selections(), [vec!["a"], vec!["b", "c"], vec!["b"]]);
    }

    #[test]
    fn a_function_that_multiplies_its_operands_is_paid_for_before_it_runs() {
        let calls = ["replace('', self)", "split('').join(self)", "indexOf(self)", "lastIndexOf(self)"];
        for call in calls.into_iter().chain(["split('').distinct()"]) {
            let on = |length| ruling(&format!("[self.{call}].size() == 1"), json!("a".repeat(length)));
            assert_eq!([100, 5000].map(on), [Ruling::Holds, Ruling::Undecided(Error::TooCostly.to_string())], "{call}");
        }
    }
}
