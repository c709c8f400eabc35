//! Package images: their format, registries and the cache. Nothing here talks to Kubernetes.
//!
//! A [`Client`] resolves a [`Reference`] to a [`Digest`] once, and gets everything else by digest: a [`Package`] to
//! install, or an [`Image`] to run. Whatever a registry sends is bounded by [`Limits`] and checked against its digest
//! before it is parsed. In the other direction, a [`Build`] makes an [`Archive`], which is saved or pushed.

mod archive;
mod blob;
mod build;
mod cache;
mod client;
mod constraint;
mod credentials;
mod digest;
mod error;
mod image;
mod layer;
mod limits;
mod meta;
mod names;
mod oci;
mod options;
mod package;
mod pull;
mod push;
mod reference;
mod registry;
mod signature;
mod version;

pub use archive::Archive;
pub use build::Build;
pub use cache::user_cache_dir;
pub use client::Client;
pub use constraint::Constraint;
pub use credentials::Credentials;
pub use digest::Digest;
pub use error::{Error, ErrorKind, Result};
pub use image::Image;
pub use limits::Limits;
pub use meta::{Dependency, Meta, PackageKind};
pub use names::{dns_label, friendly_id, is_named_after, name_by_generation};
pub use oci::{Platform, Process};
pub use options::Options;
pub use package::{Entry, Package};
pub use reference::Reference;
pub use signature::{Authority, Proof};
pub use version::{Version, versions};
