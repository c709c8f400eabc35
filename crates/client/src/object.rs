//! One version of one object, kept as the text that the API server sent. A JSON tree is a dozen times as large.

mod labels;
mod managed_fields;
mod text;

use std::any::Any;
use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::quality::RandomState;
use parking_lot::Mutex;
use plumb_api::DecodeError;
use plumb_object::{Metadata, ObjectExt, TypeRef};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use self::labels::Labels;
pub use self::managed_fields::{ManagedFields, ManagedFieldsEntry};
pub use self::text::Compressor;
use self::text::Text;
use crate::{ApiError, Key, depth};

/// One version of one object. It never changes.
#[derive(Debug)]
pub struct Object {
    key: Key,
    uid: Box<str>,
    version: ResourceVersion,
    generation: i64,
    deleting: bool,
    has_owners: bool,
    spec_and_metadata_digest: u64,
    text: Text,
    /// Where in the text the value of `metadata.managedFields` is, if anywhere.
    managed_fields_at: Range<usize>,
    placeholder: bool,
    parsed: Mutex<Parsed>,
}

/// A tree is shared while anyone holds it, and never kept alive by the cache.
#[derive(Debug, Default)]
struct Parsed {
    json: Weak<Value>,
    content: Weak<Value>,
    views: Vec<Arc<dyn Any + Send + Sync>>,
}

/// A resourceVersion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceVersion(pub Box<str>);

impl ResourceVersion {
    /// Versions of one kind are comparable numbers. Where an aggregated API has others, any different one is newer.
    pub fn is_after(&self, other: &Self) -> bool {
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
    managed_fields: Option<&'a RawValue>,
}

impl Object {
    /// Parses only the little that a cache needs. Items in lists of built-in kinds lack their type, so it is added.
    pub fn read(raw: &str, r#type: &TypeRef) -> serde_json::Result<Self> {
        let Header { kind, metadata: meta } = serde_json::from_str(raw)?;
        if kind.is_none()
            && let Some(rest) = raw.trim().strip_prefix('{')
        {
            return Self::read(
                &format!(r#"{{"apiVersion":{:?},"kind":{:?},{rest}"#, r#type.api_version, r#type.kind),
                r#type,
            );
        }
        let mutable_metadata =
            [meta.labels, meta.annotations, meta.finalizers, meta.owner_references, meta.deletion_timestamp];
        let mutable_metadata = mutable_metadata.map(|field| field.map(RawValue::get));
        // A kind without generations has no way to tell its spec from its status.
        let unversioned = Some(&meta.resource_version).filter(|_| meta.generation == 0);
        Ok(Self {
            spec_and_metadata_digest: digest((&meta.uid, meta.generation, unversioned, mutable_metadata)),
            key: Key::new(meta.namespace.as_deref(), &meta.name),
            uid: meta.uid,
            version: ResourceVersion(meta.resource_version),
            generation: meta.generation,
            deleting: meta.deletion_timestamp.is_some(),
            has_owners: meta.owner_references.is_some(),
            text: Text::Plain(raw.into()),
            managed_fields_at: meta.managed_fields.map_or(0..0, |field| range_of(field.get(), raw)),
            placeholder: false,
            parsed: Mutex::default(),
        })
    }

    /// Keeps only what tells that the object changed, and whose it is.
    pub(crate) fn reduced_to_owners(self) -> Self {
        let owners = self.field(|metadata| metadata.owner_references, "[]");
        self.reduced_to(format!(r#"{{"metadata":{{"ownerReferences":{owners}}}}}"#))
    }

    /// A stand-in that selectors can match and that tells of changes, but that must not be handed to a reader.
    #[must_use]
    pub fn placeholder(&self) -> Self {
        let labels = self.field(|metadata| metadata.labels, "{}");
        Self { placeholder: true, ..self.reduced_to(format!(r#"{{"metadata":{{"labels":{labels}}}}}"#)) }
    }

    /// This version in the form for keeping, which takes a fraction of the memory.
    pub fn compressed(self: Arc<Self>, compressor: &mut Compressor) -> Arc<Self> {
        if !self.text.is_worth_compressing() {
            return self;
        }
        Arc::new(self.with_text(compressor.compress(&self.text.get())))
    }

    fn reduced_to(&self, text: String) -> Self {
        Self { managed_fields_at: 0..0, ..self.with_text(Text::Plain(text.into())) }
    }

    fn with_text(&self, text: Text) -> Self {
        Self {
            text,
            managed_fields_at: self.managed_fields_at.clone(),
            parsed: Mutex::default(),
            key: self.key.clone(),
            uid: self.uid.clone(),
            version: self.version.clone(),
            ..*self
        }
    }

    /// Whether it is an [`Object::placeholder`].
    pub fn is_placeholder(&self) -> bool {
        self.placeholder
    }

    /// Whether it has `metadata.ownerReferences`.
    pub fn has_owners(&self) -> bool {
        self.has_owners
    }

    /// Whether a word occurs among its labels, as a name or a value. Nothing is kept of the parse.
    pub fn labels_mention(&self, word: &str) -> bool {
        self.field_mentions(|metadata| metadata.labels, word)
    }

    /// Whether a word occurs among its annotations, as a name or a value. Nothing is kept of the parse.
    pub fn annotations_mention(&self, word: &str) -> bool {
        self.field_mentions(|metadata| metadata.annotations, word)
    }

    fn field_mentions(&self, pick: fn(HeaderMetadata<'_>) -> Option<&RawValue>, word: &str) -> bool {
        // Most objects have it nowhere, and searching is far cheaper than parsing.
        self.text.get().contains(word) && self.field(pick, "").contains(word)
    }

    /// The text of one field of the metadata.
    fn field(&self, pick: fn(HeaderMetadata<'_>) -> Option<&RawValue>, absent: &str) -> String {
        let text = self.text.get();
        let found = serde_json::from_str::<Header<'_>>(&text).ok().and_then(|header| pick(header.metadata));
        found.map_or(absent, RawValue::get).to_owned()
    }

    /// Whether it has `metadata.managedFields`.
    pub fn has_managed_fields(&self) -> bool {
        !self.managed_fields_at.is_empty()
    }

    /// Its `metadata.managedFields`, unparsed.
    pub fn managed_fields(&self) -> ManagedFields {
        ManagedFields(self.text.get().get(self.managed_fields_at.clone()).unwrap_or_default().to_owned())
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

    /// Its `metadata.resourceVersion`, for comparing.
    pub fn version(&self) -> &ResourceVersion {
        &self.version
    }

    /// A [`digest`] that is equal for two versions which differ only in their status.
    pub fn spec_and_metadata_digest(&self) -> u64 {
        self.spec_and_metadata_digest
    }

    /// The object as a tree. It is parsed again only if nobody still holds the last one.
    ///
    /// # Errors
    /// If it nests more deeply than the parser allows, which is 127 levels. One that is being deleted is cut there
    /// instead, or it could never lose its finalizers.
    pub fn json(&self) -> Result<Arc<Value>, Unreadable> {
        let mut parsed = self.parsed.lock();
        if let Some(json) = parsed.json.upgrade() {
            return Ok(json);
        }
        let json = Arc::new(self.parse(&self.text.get())?);
        parsed.json = Arc::downgrade(&json);
        Ok(json)
    }

    /// The object as a tree, for a reader that never looks at `metadata.managedFields`. They are left out, which halves
    /// the cost, unless a tree that has them is at hand.
    pub fn content(&self) -> Result<Arc<Value>, Unreadable> {
        let mut parsed = self.parsed.lock();
        if let Some(json) = parsed.content.upgrade().or_else(|| parsed.json.upgrade()) {
            return Ok(json);
        }
        let content = Arc::new(self.without_managed_fields()?);
        parsed.content = Arc::downgrade(&content);
        Ok(content)
    }

    pub(crate) fn without_managed_fields(&self) -> Result<Value, Unreadable> {
        let mut text = self.text.get();
        if !self.managed_fields_at.is_empty() && text.len() >= self.managed_fields_at.end {
            text.to_mut().replace_range(self.managed_fields_at.clone(), "0");
        }
        let mut content = self.parse(&text)?;
        content.remove_metadata("managedFields");
        Ok(content)
    }

    /// Like [`Object::json`], but what nests too deeply is cut off. That will do to report on an object or to delete it,
    /// and never to copy from it.
    pub fn json_to_limit(&self) -> Result<Arc<Value>, Unreadable> {
        self.json().or_else(|_| self.parse(&depth::cut(&self.text.get())).map(Arc::new))
    }

    /// Like [`Object::content`], and cut as by [`Object::json_to_limit`].
    pub fn content_to_limit(&self) -> Result<Arc<Value>, Unreadable> {
        self.content().or_else(|_| self.json_to_limit())
    }

    fn parse(&self, text: &str) -> Result<Value, Unreadable> {
        match serde_json::from_str(text) {
            Ok(json) => Ok(json),
            Err(error) if !error.to_string().starts_with("recursion limit") => Err(self.unreadable(error)),
            Err(_) if self.deleting => serde_json::from_str(&depth::cut(text)).map_err(|error| self.unreadable(error)),
            Err(_) => Err(self.unreadable(format!("it nests more than {} deep, which is the limit", depth::MAX_READ))),
        }
    }

    /// The object as a `T`, parsed once and kept for as long as this version is.
    pub fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>, Unreadable> {
        if let Some(view) = self.parsed.lock().views.iter().find_map(|view| view.clone().downcast().ok()) {
            return Ok(view);
        }
        let view: Arc<T> = match serde_json::from_str(&self.text.get()) {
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

    /// Whether it has a label with this value. Only its labels are parsed and kept for that.
    pub fn has_label(&self, name: &str, value: &str) -> bool {
        self.view::<Labels>().is_ok_and(|labels| labels.has(name, value))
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

impl From<Unreadable> for ApiError {
    fn from(error: Unreadable) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Where a slice of a text lies in it.
fn range_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// A hash that is stable within this process, and is never stored.
pub fn digest(value: impl Hash) -> u64 {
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
    fn content_leaves_out_managed_fields_whether_or_not_the_object_is_compressed() {
        let entry = json!({"manager": "us\"", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
        let mut whole = json!({"apiVersion": "v1", "kind": "Thing", "spec": "é".repeat(500)});
        whole["metadata"] = json!({"labels": {"a": "ü"}, "managedFields": [entry], "name": "a"});
        let mut content = whole.clone();
        content["metadata"].as_object_mut().unwrap().remove("managedFields");
        for object in [object(&whole), object(&whole).compressed(&mut Compressor::default())] {
            assert_eq!(*object.content().unwrap(), content);
            assert_eq!(*object.json().unwrap(), whole);
            assert_eq!(object.managed_fields().applied_by("us\"", false), Some(r#"{"f:spec":{}}"#));
            assert_eq!(object.managed_fields().applied_by("us\"", true), None);
            assert!(object.has_label("a", "ü") && !object.has_label("a", "u"));
        }
    }

    #[test]
    fn the_digest_ignores_status_but_not_annotations() {
        let digest_of = |version: &str, note: &str| {
            let metadata = json!({"generation": 1, "resourceVersion": version, "annotations": {"note": note}});
            object(&json!({"metadata": metadata, "status": version})).spec_and_metadata_digest()
        };
        assert_eq!(digest_of("1", "a"), digest_of("2", "a"));
        assert_ne!(digest_of("1", "a"), digest_of("2", "b"));
    }

    #[test]
    fn an_object_too_deep_to_parse_is_cached_and_refused_when_read_until_it_is_being_deleted() {
        let raw = format!(r#"{{"metadata":{{"name":"a"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        let deep = Object::read(&raw, &TypeRef::new("v1", "Thing")).unwrap();
        assert_eq!(deep.metadata().name, "a");
        assert!(deep.json().unwrap_err().to_string().starts_with("cannot read a: it nests more than 127 deep"));
        assert_eq!(deep.content_to_limit().unwrap().name(), "a");

        let deleting = raw.replace(r#""name""#, r#""deletionTimestamp":"2026-01-01T00:00:00Z","name""#);
        assert!(Object::read(&deleting, &TypeRef::new("v1", "Thing")).unwrap().json().unwrap().is_deleting());
    }
}
