//! One version of one object, kept as the bytes that the API server sent. A JSON tree is a dozen times as large.

use std::any::Any;
use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock, Weak};

use foldhash::quality::RandomState;
use parking_lot::Mutex;
use plumb_api::names::label;
use plumb_api::{DecodeError, Metadata, TypeRef};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Interest, Key};

/// One version of one object. It never changes.
#[derive(Debug)]
pub struct Object {
    key: Key,
    uid: Box<str>,
    version: Version,
    generation: i64,
    deleting: bool,
    /// A digest of everything that people and controllers ask of the object, as opposed to its status.
    intent: u64,
    raw: Box<str>,
    placeholder: bool,
    parsed: Mutex<Parsed>,
}

#[derive(Debug, Default)]
struct Parsed {
    /// Shared while anyone holds it, and never kept alive by the cache.
    json: Weak<Value>,
    views: Vec<Arc<dyn Any + Send + Sync>>,
}

/// A resourceVersion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Version(pub(crate) Box<str>);

impl Version {
    /// Versions of one kind are comparable numbers. Where an aggregated API has others, any different one is newer.
    pub(crate) fn is_after(&self, other: &Self) -> bool {
        match (self.0.parse::<u128>(), other.0.parse::<u128>()) {
            (Ok(mine), Ok(theirs)) => mine > theirs,
            _ => self != other,
        }
    }
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: HeaderMetadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HeaderMetadata<'a> {
    name: String,
    namespace: Option<String>,
    uid: Box<str>,
    resource_version: Box<str>,
    generation: i64,
    #[serde(borrow)]
    deletion_timestamp: Option<&'a RawValue>,
    labels: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    finalizers: Option<&'a RawValue>,
    owner_references: Option<&'a RawValue>,
}

impl Object {
    /// Reads the little that the cache needs. Items in lists of built-in kinds lack their type, so it is added.
    pub(crate) fn read(raw: &str, r#type: &TypeRef) -> serde_json::Result<Self> {
        let Header { kind, metadata: meta } = serde_json::from_str(raw)?;
        let raw = match raw.trim().strip_prefix('{').filter(|_| kind.is_none()) {
            Some(rest) => format!(r#"{{"apiVersion":{:?},"kind":{:?},{rest}"#, r#type.api_version, r#type.kind).into(),
            None => raw.into(),
        };
        let asked = [meta.labels, meta.annotations, meta.finalizers, meta.owner_references, meta.deletion_timestamp];
        // A kind without generations has no way to tell its spec from its status.
        let unversioned = Some(&meta.resource_version).filter(|_| meta.generation == 0);
        Ok(Self {
            intent: digest((&meta.uid, meta.generation, unversioned, asked.map(|field| field.map(RawValue::get)))),
            key: Key::new(meta.namespace.as_deref(), &meta.name),
            uid: meta.uid,
            version: Version(meta.resource_version),
            generation: meta.generation,
            deleting: meta.deletion_timestamp.is_some(),
            raw,
            placeholder: false,
            parsed: Mutex::default(),
        })
    }

    /// Keeps only what tells that the object changed, and whose it is.
    pub(crate) fn without_content(self) -> Self {
        let owners = self.header().and_then(|header| header.metadata.owner_references).map_or("[]", RawValue::get);
        Self { raw: format!(r#"{{"metadata":{{"ownerReferences":{owners}}}}}"#).into(), ..self }
    }

    /// A stand-in that selectors can match and that tells of changes, but that must not be handed to a reader.
    pub(crate) fn placeholder(&self) -> Self {
        let labels = self.header().and_then(|header| header.metadata.labels).map_or("{}", RawValue::get);
        Self {
            raw: format!(r#"{{"metadata":{{"labels":{labels}}}}}"#).into(),
            placeholder: true,
            parsed: Mutex::default(),
            key: self.key.clone(),
            uid: self.uid.clone(),
            version: self.version.clone(),
            ..*self
        }
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.placeholder
    }

    pub(crate) fn is_composed(&self) -> bool {
        let labels = self.header().and_then(|header| header.metadata.labels);
        labels.is_some_and(|labels| labels.get().contains(label::COMPOSITE))
    }

    fn header(&self) -> Option<Header<'_>> {
        serde_json::from_str(&self.raw).ok()
    }

    /// Its namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Its `metadata.uid`.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its `metadata.generation`, or 0 for a kind that has none.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// Its `metadata.resourceVersion`.
    pub fn resource_version(&self) -> &str {
        &self.version.0
    }

    pub(crate) fn version(&self) -> &Version {
        &self.version
    }

    /// Equal for two versions that differ in nothing of interest.
    pub(crate) fn fingerprint(&self, interest: Interest) -> u64 {
        match interest {
            Interest::Existence => digest(&self.uid),
            Interest::Intent => self.intent,
            Interest::Everything => digest((&self.uid, &self.version)),
        }
    }

    /// The object as a tree. It is parsed again only if nobody still holds the last one.
    ///
    /// # Errors
    /// If it nests more deeply than the parser allows, which is 127 levels.
    pub fn json(&self) -> Result<Arc<Value>, Unreadable> {
        let mut parsed = self.parsed.lock();
        if let Some(json) = parsed.json.upgrade() {
            return Ok(json);
        }
        let json = serde_json::from_str(&self.raw).map_err(|error| self.unreadable(error))?;
        let json = Arc::new(json);
        parsed.json = Arc::downgrade(&json);
        Ok(json)
    }

    /// The object as a `T`, parsed once and kept for as long as this version is.
    pub fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>, Unreadable> {
        if let Some(view) = self.parsed.lock().views.iter().find_map(|view| view.clone().downcast().ok()) {
            return Ok(view);
        }
        let view: Arc<T> = match serde_json::from_str(&self.raw) {
            Ok(view) => Arc::new(view),
            // Slower, but it names the field.
            Err(_) => Arc::new(plumb_api::decode(&*self.json()?).map_err(|error: DecodeError| self.unreadable(error))?),
        };
        self.parsed.lock().views.push(view.clone());
        Ok(view)
    }

    /// Its metadata, which the API server has checked.
    pub fn metadata(&self) -> Arc<Metadata> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Arc<Metadata>,
        }
        self.view::<Envelope>().map(|envelope| envelope.metadata.clone()).unwrap_or_default()
    }

    fn unreadable(&self, cause: impl ToString) -> Unreadable {
        Unreadable { key: self.key.clone(), cause: cause.to_string() }
    }
}

/// A stored object that does not have the shape its reader needs.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot read {key}: {cause}")]
pub struct Unreadable {
    key: Key,
    cause: String,
}

/// A hash that is stable within this process, and is never stored.
pub(crate) fn digest(value: impl Hash) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    SEED.hash_one(value)
}

/// What the server sent, as text. Checking is several times as fast as the lossy conversion, which it rarely needs.
pub(crate) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn object(json: &Value) -> Arc<Object> {
        Arc::new(Object::read(&json.to_string(), &TypeRef::new("v1", "Thing")).unwrap())
    }

    #[test]
    fn a_listed_item_gets_its_type() {
        let json = object(&json!({"metadata": {"name": "a"}})).json().unwrap();
        assert_eq!(*json, json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}}));
    }

    #[test]
    fn intent_ignores_status_but_not_annotations() {
        let intent = |version: &str, note: &str| {
            let metadata = json!({"generation": 1, "resourceVersion": version, "annotations": {"note": note}});
            object(&json!({"metadata": metadata, "status": version})).fingerprint(Interest::Intent)
        };
        assert_eq!(intent("1", "a"), intent("2", "a"));
        assert_ne!(intent("1", "a"), intent("2", "b"));
    }

    #[test]
    fn an_object_too_deep_to_parse_is_cached_and_refused_when_read() {
        let raw = format!(r#"{{"metadata":{{"name":"a"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        let deep = Object::read(&raw, &TypeRef::new("v1", "Thing")).unwrap();
        assert_eq!(deep.metadata().name, "a");
        assert!(deep.json().unwrap_err().to_string().starts_with("cannot read a: recursion limit"));
    }
}
