//! Yes-or-no questions about an object, in the Common Expression Language.

mod budget;
mod explain;
pub mod extend;
mod meter;
mod pattern;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::SourceInfo;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::Val;
use cel::{Context, Env, IdedExpr};
use serde_json::Value;

/// The longest expression, in bytes.
pub const MAX_LENGTH: usize = 4096;
/// How deeply an expression may nest, counting each operator, call and field of a chain.
pub const MAX_DEPTH: u16 = 48;
/// What one evaluation may cost: about one for each value that it handles.
pub const MAX_COST: u64 = 1_000_000;

const VARIABLE: &str = "object";

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(meter::declare(Env::stdlib())));

/// Why an expression has no answer. It may quote the expression, but never the object, which may be a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is too long.
    #[error("the expression is longer than {MAX_LENGTH} bytes")]
    TooLong,
    /// The expression nests too deeply.
    #[error("the expression nests more than {MAX_DEPTH} deep")]
    TooDeep,
    /// The text is not an expression.
    #[error("{place}: {problem}")]
    Syntax {
        /// Where it goes wrong.
        place: Place,
        /// What is wrong.
        problem: String,
    },
    /// The expression does not fit this object, often because a field is not there yet.
    #[error("{place}: {problem}")]
    Evaluation {
        /// The innermost part that fails, or the loop that it is in.
        place: Place,
        /// What is wrong.
        problem: String,
    },
    /// Evaluating it on this object would take too long.
    #[error("the expression exceeds the cost limit of {MAX_COST}")]
    TooCostly,
}

/// A position in an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}, at {excerpt:?}")]
pub struct Place {
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1, in characters.
    pub column: usize,
    /// The start of the text there.
    pub excerpt: String,
}

/// A compiled expression over the variable `object`.
#[derive(Clone, Debug)]
pub struct Query {
    metered: Arc<IdedExpr>,
    source: Arc<SourceInfo>,
}

impl Query {
    /// Parses an expression in standard CEL with optionals.
    pub fn compile(expression: &str) -> Result<Self, Error> {
        Self::compile_in(&ENV, expression)
    }

    fn compile_in(env: &Env, expression: &str) -> Result<Self, Error> {
        if expression.len() > MAX_LENGTH {
            return Err(Error::TooLong);
        }
        let parse = || env.parser().max_recursion_depth(MAX_DEPTH).parse_with_source_info(expression);
        let (mut tree, source) = catch_panic(parse)
            .ok_or_else(|| Error::Syntax { place: Place::at(expression, 1, 1), problem: "it cannot be parsed".into() })?
            .map_err(|errors| explain::syntax(expression, &errors))?;
        meter::install(&mut tree)?;
        Ok(Self { metered: Arc::new(tree), source: Arc::new(source) })
    }

    /// Whether the expression is true of the object.
    pub fn holds(&self, object: &Value) -> Result<bool, Error> {
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.add_variable_as_val(VARIABLE, to_cel(object));
        let failure = |part, problem| Error::Evaluation { place: Place::of(part, &self.source), problem };
        match meter::limited(|| catch_panic(|| context.resolve(&self.metered)))? {
            Some(Ok(cel::Value::Bool(answer))) => Ok(answer),
            Some(Ok(other)) => Err(failure(&self.metered, format!("the result is {}, not bool", other.type_of()))),
            Some(Err(error)) => {
                let failing_part =
                    meter::limited(|| catch_panic(|| explain::failing_part(&self.metered, &context, &error)));
                let part = failing_part.ok().flatten().unwrap_or(&self.metered);
                Err(failure(part, explain::problem(&error, &self.source.source)))
            }
            None => Err(failure(&self.metered, "it cannot be evaluated".into())),
        }
    }
}

/// Expressions come from users, and the interpreter has had panics on unusual ones.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// The crate's own conversion makes positive integers `uint`, on which `replicas + 1` fails.
fn to_cel<'v>(value: &'v Value) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Box::new(CelInt::from(integer)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| (CelMapKey::from(key.as_str()), to_cel(value)));
            Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}
