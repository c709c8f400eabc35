//! The live tree of a composite, and the causes in it. Nothing here writes to a cluster.
//!
//! A [`Session`] reads with the user's own rights. A [`Loader`] turns what it reads into [`Tree`]s, and a
//! [`TreeWatcher`] does so again after each change. Judging a tree and finding its [`Cause`]s is synchronous, and goes
//! by the objects' JSON alone, so it does not matter which controller wrote them.

mod cause;
mod event;
mod fleet;
mod load;
mod object_id;
mod pods;
pub mod print;
mod session;
mod state;
#[cfg(test)]
mod testing;
mod timestamp;
mod tree;
mod ui;
mod watcher;

pub use cause::{Cause, Diagnosis, is_stalled};
pub use fleet::Fleet;
pub use load::Loader;
pub use session::{Catalog, Session, Target};
pub use state::{Health, State};
pub use tree::{Dependencies, Found, Node, Relation, Revisions, Tree, TreeOptions};
pub use ui::Ui;
pub use watcher::TreeWatcher;
