//! One version of one object, kept as the text that the API server sent. A JSON tree is a dozen times as large.

mod labels;
mod managers;
mod text;

use std::any::Any;
use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::quality::RandomState;
use parking_lot::Mutex;
use plumb_api::DecodeError;
use plumb_api::names::{annotation, label};
use plumb_object::{Metadata, TypeRef};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use self::labels::Labels;
pub(crate) use self::managers::Managers;
pub(crate) use self::text::Packer;
use self::text::Text;
use crate::{Key, Predicate};

/// One version of one object. It never changes.
#[derive(Debug)]
pub struct Object {
    key: Key,
    uid: Box<str>,
    version: Version,
    generation: i64,
    deleting: bool,
    /// Whether it was composed and has no owner reference, as after a restore.
    unowned_child: bool,
    /// A digest of everything that people and controllers ask of the object, as opposed to its status.
    intent: u64,
    text: Text,
    /// Where in the text the value of `metadata.managedFields` is, if anywhere.
    managers_at: Range<usize>,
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
    managed_fields: Option<&'a RawValue>,
}

impl Object {
    /// Reads the little that the cache needs. Items in lists of built-in kinds lack their type, so it is added.
    pub(crate) fn read(raw: &str, r#type: &TypeRef) -> serde_json::Result<Self> {
        let Header { kind, metadata: meta } = serde_json::from_str(raw)?;
        if kind.is_none()
            && let Some(rest) = raw.trim().strip_prefix('{')
        {
            return Self::read(
                &format!(r#"{{"apiVersion":{:?},"kind":{:?},{rest}"#, r#type.api_version, r#type.kind),
                r#type,
            );
        }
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
            unowned_child: meta.owner_references.is_none()
                && meta.annotations.is_some_and(|all| all.get().contains(annotation::RESOURCE_NAME)),
            text: Text::Plain(raw.into()),
            managers_at: meta.managed_fields.map_or(0..0, |field| place_of(field.get(), raw)),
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
    pub(crate) fn placeholder(&self) -> Self {
        let labels = self.field(|metadata| metadata.labels, "{}");
        Self { placeholder: true, ..self.reduced_to(format!(r#"{{"metadata":{{"labels":{labels}}}}}"#)) }
    }

    /// The same version, in the form for keeping.
    pub(crate) fn packed(self: Arc<Self>, packer: &mut Packer) -> Arc<Self> {
        if self.text.is_worth_packing() { Arc::new(self.with_text(packer.pack(&self.text.get()))) } else { self }
    }

    fn reduced_to(&self, text: String) -> Self {
        Self { managers_at: 0..0, ..self.with_text(Text::Plain(text.into())) }
    }

    fn with_text(&self, text: Text) -> Self {
        Self {
            text,
            managers_at: self.managers_at.clone(),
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

    pub(crate) fn is_unowned_child(&self) -> bool {
        self.unowned_child && !self.placeholder
    }

    pub(crate) fn is_composed(&self) -> bool {
        self.field(|metadata| metadata.labels, "").contains(label::COMPOSITE)
    }

    /// The text of one field of the metadata.
    fn field(&self, pick: fn(HeaderMetadata<'_>) -> Option<&RawValue>, absent: &str) -> String {
        let text = self.text.get();
        let found = serde_json::from_str::<Header<'_>>(&text).ok().and_then(|header| pick(header.metadata));
        found.map_or(absent, RawValue::get).to_owned()
    }

    pub(crate) fn has_managers(&self) -> bool {
        !self.managers_at.is_empty()
    }

    pub(crate) fn managers(&self) -> Managers {
        Managers(self.text.get().get(self.managers_at.clone()).unwrap_or_default().to_owned())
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
    pub(crate) fn fingerprint(&self, predicate: Predicate) -> u64 {
        match predicate {
            Predicate::Existence => digest(&self.uid),
            Predicate::SpecOrMetadata => self.intent,
            Predicate::Everything => digest((&self.uid, &self.version)),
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
        let json = Arc::new(self.parse(&self.text.get())?);
        parsed.json = Arc::downgrade(&json);
        Ok(json)
    }

    /// Like [`Object::json`] at half the cost, for a reader that never looks at `metadata.managedFields`. They are left
    /// out, unless a tree that has them is at hand.
    pub fn content(&self) -> Result<Arc<Value>, Unreadable> {
        let mut parsed = self.parsed.lock();
        if let Some(json) = parsed.content.upgrade().or_else(|| parsed.json.upgrade()) {
            return Ok(json);
        }
        let content = Arc::new(self.without_managers()?);
        parsed.content = Arc::downgrade(&content);
        Ok(content)
    }

    pub(crate) fn without_managers(&self) -> Result<Value, Unreadable> {
        let mut text = self.text.get();
        if !self.managers_at.is_empty() && text.len() >= self.managers_at.end {
            text.to_mut().replace_range(self.managers_at.clone(), "0");
        }
        let mut content = self.parse(&text)?;
        content.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        Ok(content)
    }

    fn parse(&self, text: &str) -> Result<Value, Unreadable> {
        serde_json::from_str(text).map_err(|error| self.unreadable(error))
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

/// Where a slice of a text lies in it.
fn place_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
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
    fn content_leaves_out_the_managers_whether_or_not_the_object_is_packed() {
        let entry = json!({"manager": "us\"", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
        let mut whole = json!({"apiVersion": "v1", "kind": "Thing", "spec": "é".repeat(500)});
        whole["metadata"] = json!({"labels": {"a": "ü"}, "managedFields": [entry], "name": "a"});
        let mut content = whole.clone();
        content["metadata"].as_object_mut().unwrap().remove("managedFields");
        for object in [object(&whole), object(&whole).packed(&mut Packer::default())] {
            assert_eq!(*object.content().unwrap(), content);
            assert_eq!(*object.json().unwrap(), whole);
            assert_eq!(object.managers().applied_by("us\"", false), Some(r#"{"f:spec":{}}"#));
            assert_eq!(object.managers().applied_by("us\"", true), None);
            assert!(object.has_label("a", "ü") && !object.has_label("a", "u"));
        }
    }

    #[test]
    fn intent_ignores_status_but_not_annotations() {
        let intent = |version: &str, note: &str| {
            let metadata = json!({"generation": 1, "resourceVersion": version, "annotations": {"note": note}});
            object(&json!({"metadata": metadata, "status": version})).fingerprint(Predicate::SpecOrMetadata)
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
