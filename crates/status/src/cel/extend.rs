//! For a crate that adds its own variables and functions to CEL, under the limits that a [`Query`] has.

use cel::{Env, ExecutionError, IdedExpr};

pub use super::budget::spend;
pub use super::meter::weight;
pub use super::pattern::{Pattern, with_pattern};
use super::{Error, Query, catch_panic, explain, meter};

/// CEL's standard library, and the functions that charge for its use.
pub fn environment() -> Env {
    meter::declare(Env::stdlib())
}

/// Runs an evaluation on a fresh budget. It yields nothing if the interpreter panics.
pub fn metered<T>(evaluate: impl FnOnce() -> T) -> Result<Option<T>, Error> {
    meter::limited(|| catch_panic(evaluate))
}

/// An expression that has been compiled in an extended [`environment`].
#[derive(Clone, Debug)]
pub struct Program(Query);

impl Program {
    /// Parses an expression with the environment's macros.
    pub fn compile(env: &Env, expression: &str) -> Result<Self, Error> {
        Query::compile_in(env, expression).map(Self)
    }

    /// The syntax tree with its charges, to be resolved within [`metered`].
    pub fn tree(&self) -> &IdedExpr {
        &self.0.metered
    }

    /// The text of the expression.
    pub fn source(&self) -> &str {
        &self.0.source.source
    }

    /// Words an error of its evaluation, without quoting any value.
    pub fn describe(&self, error: &ExecutionError) -> String {
        explain::problem(error, self.source())
    }
}
