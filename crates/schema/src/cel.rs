//! The CEL rules of `x-kubernetes-validations`, with Kubernetes' libraries.
//!
//! The libraries are written here because the crate kube-cel needs a second, older interpreter. That one has no cost
//! limit, so a rule could run without end; it cannot parse optionals; and it would lengthen every cold build.
//!
//! What only the API server can tell is left undecided, never guessed.

mod declare;
mod format;
mod lists;
mod network;
mod quantity;
mod search;
#[cfg(test)]
mod tests;
mod url;
mod values;
mod version;

use std::sync::{Arc, LazyLock};

use cel::common::ast::Expr;
use cel::common::types::CelOptional;
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, extensions};
use plumb_status::cel::Error;
use plumb_status::cel::extend::{self, Program};
use serde_json::Value;

use self::declare::INVALID_ARGUMENT;
use self::values::Converter;

/// The interpreter's own functions that fail for the arguments for which the API server's do.
const STRICT_FUNCTIONS: [&str; 6] = ["charAt", "indexOf", "lastIndexOf", "slice", "substring", "value"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = extend::environment();
    // Only a repeated declaration could fail, and a rule that needs a missing function is left undecided.
    let _ = add_libraries(&mut env);
    Arc::new(env)
});

fn add_libraries(env: &mut Env) -> Result<(), DeclarationError> {
    extensions::strings(env)?;
    extensions::lists(env)?;
    format::declare(env)?;
    lists::declare(env)?;
    network::declare(env)?;
    quantity::declare(env)?;
    search::declare(env)?;
    url::declare(env)?;
    version::declare(env)
}

/// A compiled expression over `self` and `oldSelf`.
#[derive(Clone, Debug)]
pub struct Rule(Program);

/// The result of evaluating a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evaluation {
    /// It is true.
    True,
    /// It is false.
    False,
    /// It is this text, as a `messageExpression` should be.
    Text(String),
    /// It ends in this error, for which the API server refuses the value.
    Error(String),
    /// Only the API server can tell, for this reason.
    Undecided(String),
}

impl Rule {
    /// Parses a rule.
    pub fn compile(expression: &str) -> Result<Self, Error> {
        Program::compile(&ENV, expression).map(Self)
    }

    /// Whether it mentions `oldSelf`, and so is about updates.
    pub fn is_transition(&self) -> bool {
        parts(self.0.tree()).iter().any(|part| matches!(&part.expr, Expr::Ident(name) if name == "oldSelf"))
    }

    /// Each chain of fields that it selects directly from `self` or `oldSelf`.
    pub fn selections(&self) -> Vec<Vec<&str>> {
        parts(self.0.tree()).into_iter().filter_map(selection).filter(|fields| !fields.is_empty()).collect()
    }

    /// Evaluates it on a value of `schema`. With `old_is_optional`, `oldSelf` is an optional, which is empty on creation.
    pub fn evaluate(&self, schema: &Value, new: &Value, old: Option<&Value>, old_is_optional: bool) -> Evaluation {
        let result = extend::metered(|| {
            let converter = Converter { env: &ENV, rule: self.0.source() };
            let mut context = Context::with_env(Arc::clone(&ENV));
            context.add_variable_as_val("self", converter.convert(new, schema));
            let old = old.map(|old| converter.convert(old, schema));
            if old_is_optional {
                context.add_variable_as_val("oldSelf", Box::new(CelOptional::from(old)));
            } else if let Some(old) = old {
                context.add_variable_as_val("oldSelf", old);
            }
            context.resolve(self.0.tree())
        });
        match result {
            Ok(Some(Ok(cel::Value::Bool(true)))) => Evaluation::True,
            Ok(Some(Ok(cel::Value::Bool(false)))) => Evaluation::False,
            Ok(Some(Ok(cel::Value::String(text)))) => Evaluation::Text(text.to_string()),
            Ok(Some(Ok(other))) => Evaluation::Error(format!("the result is {}", other.type_of())),
            Ok(Some(Err(error))) => self.classify(&error),
            Ok(None) => Evaluation::Undecided("it cannot be evaluated".into()),
            Err(error) => Evaluation::Undecided(error.to_string()),
        }
    }

    /// Tells the errors that the API server would meet too from those that come of what this interpreter lacks.
    fn classify(&self, error: &ExecutionError) -> Evaluation {
        let problem = self.0.describe(error);
        match error {
            ExecutionError::NoSuchKey(_)
            | ExecutionError::IndexOutOfBounds(_)
            | ExecutionError::DivisionByZero(_)
            | ExecutionError::RemainderByZero(_) => Evaluation::Error(problem),
            ExecutionError::FunctionError { function, message }
                if message == INVALID_ARGUMENT || STRICT_FUNCTIONS.contains(&function.as_str()) =>
            {
                Evaluation::Error(problem)
            }
            ExecutionError::UndeclaredReference(name) => {
                Evaluation::Undecided(format!("{name:?} is not known without a cluster"))
            }
            _ => Evaluation::Undecided(problem),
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
