//! An object as a backend holds it.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_function::Document;
use plumb_object::{Metadata, ObjectExt};
use serde::de::DeserializeOwned;

use super::{Error, Result};

/// One version of one object. A cluster's cache keeps it as text, so the engine says how much of it to parse.
pub trait StoredObject: Clone + Send + Sync {
    /// Its name.
    fn name(&self) -> &str;

    /// Its UID.
    fn uid(&self) -> &str;

    /// Whether it has a deletion timestamp.
    fn is_deleting(&self) -> bool;

    /// Whether the other is this very version.
    fn is_same_version(&self, other: &Self) -> bool;

    /// Its metadata.
    fn metadata(&self) -> Arc<Metadata>;

    /// All of it.
    fn json(&self) -> Result<Document>;

    /// All of it, except that `managedFields` may be left out.
    fn content(&self) -> Result<Document>;

    /// All of it, except what nests too deeply to be parsed. That will do to delete it.
    fn json_to_limit(&self) -> Result<Document> {
        self.json()
    }

    /// The object as a `T`, decoded once for this version.
    fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>>;
}

/// A [`StoredObject`] that is already parsed, for backends without a cache of their own. Clones share their views.
#[derive(Clone, Debug)]
pub struct Snapshot {
    json: Document,
    views: Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
}

impl Snapshot {
    /// Wraps an object.
    pub fn new(json: impl Into<Document>) -> Self {
        Self { json: json.into(), views: Arc::default() }
    }

    /// The object.
    pub fn document(&self) -> &Document {
        &self.json
    }
}

impl StoredObject for Snapshot {
    fn name(&self) -> &str {
        self.json.name()
    }

    fn uid(&self) -> &str {
        self.json.uid()
    }

    fn is_deleting(&self) -> bool {
        self.json.is_deleting()
    }

    fn is_same_version(&self, other: &Self) -> bool {
        self.json == other.json
    }

    fn metadata(&self) -> Arc<Metadata> {
        #[derive(serde::Deserialize)]
        struct Envelope {
            metadata: Arc<Metadata>,
        }
        self.view::<Envelope>().map(|envelope| envelope.metadata.clone()).unwrap_or_default()
    }

    fn json(&self) -> Result<Document> {
        Ok(self.json.clone())
    }

    fn content(&self) -> Result<Document> {
        self.json()
    }

    fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        let mut views = self.views.lock();
        if let Some(view) = views.iter().find_map(|view| view.clone().downcast().ok()) {
            return Ok(view);
        }
        let decoded = plumb_api::decode::<T>(&self.json);
        let view = Arc::new(decoded.map_err(|error| Error::Failed(format!("cannot read {}: {error}", self.name())))?);
        views.push(view.clone());
        Ok(view)
    }
}
