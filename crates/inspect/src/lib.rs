//! The live tree of a composite, and the causes in it. Nothing here writes to a cluster.
//!
//! A [`Session`] reads with the user's own rights. A [`Loader`] turns what it reads into [`Tree`]s, and a [`Follower`]
//! does so again after each change. Judging a tree and finding its [`Cause`]s is synchronous, and goes by the objects'
//! JSON alone, so it does not matter which controller wrote them.

mod cause;
mod fleet;
mod follow;
mod load;
mod object_id;
pub mod print;
mod session;
mod standing;
#[cfg(test)]
mod testing;
mod timestamp;
mod tree;
mod ui;

pub use cause::{Cause, Diagnosis, stall};
pub use fleet::Fleet;
pub use follow::Follower;
pub use load::Loader;
pub use session::{Catalog, Connection, Resource, Session, Target};
pub use standing::{Health, Standing};
pub use tree::{Dependencies, Extent, Found, Node, Relation, Revisions, Tree};
pub use ui::Ui;
