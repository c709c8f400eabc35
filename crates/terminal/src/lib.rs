//! Text for terminals and pipes, shared by the commands that print what they read from a cluster.

mod look;
mod syntax;
mod text;

pub use look::Look;
pub use syntax::Syntax;
pub use text::{abridged, age, display_name, quoted, short_name};
