//! What an API server does with a structural schema, for commands that have no server to ask. Nothing here does I/O.
//!
//! [`Schemas`] holds the schemas of kinds. [`Schemas::admit`] treats an object as a write would: it fills in defaults,
//! validates, evaluates CEL rules, and returns each [`Violation`].

mod cel;
mod check;
mod defaults;
mod formats;
mod metadata;
mod path;
mod prune;
mod rules;
mod schemas;
mod scopes;
mod suggest;
mod violation;

pub use self::cel::{Evaluation, Rule};
pub use check::{check_fragment, check_value};
pub use defaults::apply_defaults;
pub use metadata::check_name;
pub use path::resolve;
pub use prune::prune;
pub use rules::RULES;
pub use schemas::{KindSchema, Schemas};
pub use suggest::{nearest, suggest};
pub use violation::{Severity, Violation};
