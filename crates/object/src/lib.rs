//! The object model that every other crate shares. Nothing here does I/O.
//!
//! Plumbline handles objects of kinds that it has never heard of, so an object is a `serde_json::Value`. [`ObjectExt`]
//! gives typed access to its metadata, and an [`ObjectRef`] says which object it is. The modules compare objects
//! ([`diff`]), change them ([`merge_patch`], [`fieldpath`]) and keep the values of Secrets out of output ([`redact`]).

pub mod diff;
mod ext;
pub mod fieldpath;
pub mod footprint;
pub mod json;
mod labels;
pub mod merge_patch;
mod metadata;
mod object_ref;
pub mod redact;
pub mod resolved;
mod selector;
#[cfg(test)]
mod testing;
mod type_ref;

pub use ext::{EXTERNAL_NAME, LAST_APPLIED, LAST_CHANGE, ObjectExt, Owner, PAUSED};
pub use labels::{MAX_LABEL_VALUE, check_labels};
pub use metadata::{Metadata, OwnerReference};
pub use object_ref::{AnnotateCommand, Identity, ObjectRef};
pub use selector::{LabelExpression, LabelSelector};
pub use type_ref::{Kind, TypeRef};
