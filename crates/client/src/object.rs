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
use plumb_object::{Metadata, ObjectExt, TypeRef, footprint};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::labels::Labels;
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
    /// Where the value of `metadata.labels` is, if anywhere.
    labels_at: Range<usize>,
    tree_bytes: u32,
    placeholder: bool,
    parsed: Mutex<Parsed>,
}

/// A tree is shared while anyone holds it, and never kept alive by the cache.
#[derive(Debug, Default)]
struct Parsed {
    json: Weak<Value>,
    content: Weak<Value>,
    views: Vec<View>,
}

#[derive(Debug)]
struct View {
    value: Arc<dyn Any + Send + Sync>,
    /// Whether it has been asked for since [`Object::release_idle_views`] last looked.
    is_recent: bool,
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
        let text: Box<str> = match raw.trim_start().strip_prefix('{').filter(|_| kind.is_none()) {
            Some(rest) => format!(r#"{{"apiVersion":{:?},"kind":{:?},{rest}"#, r#type.api_version, r#type.kind).into(),
            None => raw.into(),
        };
        // The two texts end alike.
        let place_of = |field: Option<&RawValue>| {
            let Some(part) = field.map(RawValue::get) else { return 0..0 };
            let start = text.len() - (raw.as_bytes().as_ptr_range().end.addr() - part.as_ptr().addr());
            start..start + part.len()
        };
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
            managed_fields_at: place_of(meta.managed_fields),
            labels_at: place_of(meta.labels),
            tree_bytes: footprint::of_text(&text).try_into().unwrap_or(u32::MAX),
            text: Text::Plain(text),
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
        const START: &str = r#"{"metadata":{"labels":"#;
        let labels = self.labels_text();
        let labels_at = START.len()..START.len() + labels.len();
        Self { placeholder: true, labels_at, ..self.reduced_to([START, &labels, "}}"].concat()) }
    }

    /// This version in the form for keeping, which takes a fraction of the memory.
    pub fn compressed(self: Arc<Self>, compressor: &mut Compressor) -> Arc<Self> {
        if !self.text.is_worth_compressing() {
            return self;
        }
        Arc::new(self.with_text(compressor.compress(&self.text.get())))
    }

    fn reduced_to(&self, text: String) -> Self {
        let tree_bytes = footprint::of_text(&text).try_into().unwrap_or(u32::MAX);
        Self { managed_fields_at: 0..0, labels_at: 0..0, tree_bytes, ..self.with_text(Text::Plain(text.into())) }
    }

    fn with_text(&self, text: Text) -> Self {
        Self {
            text,
            managed_fields_at: self.managed_fields_at.clone(),
            labels_at: self.labels_at.clone(),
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
        self.labels_text().contains(word)
    }

    fn labels_text(&self) -> String {
        if self.labels_at.is_empty() {
            return "{}".into();
        }
        self.text.get().get(self.labels_at.clone()).unwrap_or_default().to_owned()
    }

    /// Whether a word occurs among its annotations, as a name or a value. Nothing is kept of the parse.
    pub fn annotations_mention(&self, word: &str) -> bool {
        // Most objects have it nowhere, and searching is far cheaper than parsing.
        memchr::memmem::find(self.text.get().as_bytes(), word.as_bytes()).is_some()
            && self.field(|metadata| metadata.annotations, "").contains(word)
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

    /// The length of its JSON.
    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    /// About how much memory it takes as a tree.
    pub fn tree_bytes(&self) -> usize {
        self.tree_bytes as usize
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

    /// The object as a `T`, parsed once and kept until [`Object::release_idle_views`] finds it unused.
    pub fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>, Unreadable> {
        self.kept_view(|| match serde_json::from_str(&self.text.get()) {
            Ok(view) => Ok(view),
            // Slower, but it names the field.
            Err(_) => plumb_api::decode(&*self.json()?).map_err(|error: DecodeError| self.unreadable(error)),
        })
    }

    fn kept_view<T: Any + Send + Sync>(
        &self,
        parse: impl FnOnce() -> Result<T, Unreadable>,
    ) -> Result<Arc<T>, Unreadable> {
        for view in &mut self.parsed.lock().views {
            if let Ok(value) = view.value.clone().downcast() {
                view.is_recent = true;
                return Ok(value);
            }
        }
        let value = Arc::new(parse()?);
        self.parsed.lock().views.push(View { value: value.clone(), is_recent: true });
        Ok(value)
    }

    /// Drops the views that nobody holds, and that nobody has asked for since the last call.
    pub fn release_idle_views(&self) {
        let views = &mut self.parsed.lock().views;
        views.retain_mut(|view| std::mem::take(&mut view.is_recent) || Arc::strong_count(&view.value) > 1);
        views.shrink_to_fit();
    }

    /// Its metadata, which the API server has checked.
    pub fn metadata(&self) -> Arc<Metadata> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Arc<Metadata>,
        }
        self.view::<Envelope>().map(|envelope| envelope.metadata.clone()).unwrap_or_default()
    }

    /// Its labels. Nothing else is parsed and kept for that.
    pub fn labels(&self) -> Arc<Labels> {
        let parse = || serde_json::from_str(&self.labels_text()).map_err(|error| self.unreadable(error));
        self.kept_view(parse).unwrap_or_default()
    }

    /// Whether it has a label with this value.
    pub fn has_label(&self, name: &str, value: &str) -> bool {
        self.labels().get(name) == Some(value)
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
    fn a_placeholder_keeps_the_labels_of_a_listed_item() {
        let placeholder = object(&json!({"data": "a", "metadata": {"labels": {"a": "b"}}})).placeholder();
        assert!(placeholder.has_label("a", "b") && placeholder.labels_mention("b"));
        assert!(!object(&json!({"metadata": {"labels": null}})).placeholder().has_label("a", "b"));
    }

    #[test]
    fn a_view_is_released_once_it_is_neither_held_nor_asked_for() {
        let object = object(&json!({"metadata": {"name": "a"}}));
        let held = object.view::<Value>().unwrap();
        let view = Arc::downgrade(&held);
        object.release_idle_views();
        object.release_idle_views();
        assert!(Arc::ptr_eq(&held, &object.view().unwrap()));
        drop(held);
        object.release_idle_views();
        assert_eq!(view.strong_count(), 1, "it was asked for since the call before");
        object.release_idle_views();
        assert_eq!(view.strong_count(), 0);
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
