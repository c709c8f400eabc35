//! Requests for the objects of one kind. Whatever they return also enters the cache, so it never lags our own writes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use plumb_api::names::manager;
use plumb_object::TypeRef;
use plumb_object::json::items;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::apply::Apply;
use super::redact::{without_embedded_secret, without_secret_values};
use super::transport::{Call, JSON, Stream, Transport};
use crate::cache::Mirror;
use crate::object::{Version, text_of};
use crate::slots::Slots;
use crate::{ApiError, Key, Object, Selector};

/// The bound is per kind, so that a slow admission webhook on one kind holds up no other.
const MAX_IN_FLIGHT: usize = 32;
/// Beyond that, for passes that an edit started.
const IN_FLIGHT_FOR_EDITS: usize = 16;
/// A list is read in pages of about this many bytes, whatever the size of its objects.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_ITEMS: usize = 100;
const MAX_PAGE_ITEMS: usize = 500;
/// How long discovery is believed when no watch vouches for it.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(2);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// Spares the server a second, strict parse of a body, for warnings that nobody would read. An apply with a field that
/// the schema lacks is refused all the same.
const NO_WARNINGS: &str = "fieldValidation=Ignore";
/// The version of an empty etcd. An apply that creates an object ignores it, and one that meets an object conflicts.
pub(crate) const NO_OBJECTS_VERSION: &str = "1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What discovery says about a kind.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub(crate) r#type: TypeRef,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    pub(crate) has_status: bool,
    pub(crate) categories: Vec<String>,
    pub(crate) headers_only: bool,
}

impl Resource {
    pub(crate) fn root(r#type: &TypeRef) -> Result<String, ApiError> {
        Ok(match r#type.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
            None => format!("/api/{}", segment(&r#type.api_version)?),
        })
    }
}

/// Names come from users and functions, and must not lead to another path.
pub fn segment(name: &str) -> Result<PercentEncode<'_>, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::Malformed(format!("{name:?} is not a valid name")));
    }
    Ok(utf8_percent_encode(name, ESCAPED))
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, Deserialize)]
pub enum Propagation {
    /// They go after it.
    Background,
    /// They go before it.
    Foreground,
    /// They stay.
    Orphan,
}

/// The client for one kind in one cluster. Its reads go to the server; a [`crate::ReconcileContext`] reads from the cache.
#[derive(Clone)]
pub struct Api(Arc<Inner>);

struct Inner {
    transport: Arc<Transport>,
    resource: Resource,
    in_flight: Slots,
    mirror: Mutex<Weak<Mirror>>,
    confirmed: Mutex<Instant>,
}

/// Two clients are equal if they share a watch, which they stop doing when their kind is redefined.
impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Api {
    pub(crate) fn new(transport: Arc<Transport>, resource: Resource) -> Self {
        let (in_flight, confirmed) = (Slots::new(MAX_IN_FLIGHT, IN_FLIGHT_FOR_EDITS), Mutex::new(Instant::now()));
        Self(Arc::new(Inner { transport, resource, in_flight, mirror: Mutex::default(), confirmed }))
    }

    /// The kind.
    pub fn r#type(&self) -> &TypeRef {
        &self.0.resource.r#type
    }

    /// What its objects are called in paths, and in the name of its CRD.
    pub fn plural(&self) -> &str {
        &self.0.resource.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.0.resource.namespaced
    }

    /// Whether it has a status subresource.
    pub fn has_status(&self) -> bool {
        self.0.resource.has_status
    }

    /// The groups of kinds that it belongs to, as in `kubectl get managed`.
    pub fn categories(&self) -> &[String] {
        &self.0.resource.categories
    }

    /// The key of an object of this kind. A cluster-scoped kind ignores the namespace, as the server does.
    pub fn key(&self, namespace: Option<&str>, name: &str) -> Key {
        Key::new(namespace.filter(|_| self.is_namespaced()), name)
    }

    /// The object, if it exists.
    pub async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        if self.is_namespaced() && key.namespace().is_none() {
            return Ok(None);
        }
        let call = Call { accept: self.accept(METADATA), ..Call::get(self.path(key)?) };
        match self.send(&call).await {
            Err(error) if error.is_unknown_path() => Err(self.unserved()),
            Err(error) if error.is_not_found() => Ok(None),
            answer => Ok(Some(self.remember(&answer?)?)),
        }
    }

    /// The objects that match, ordered by namespace and name.
    pub async fn list(&self, selector: &Selector) -> Result<Vec<Arc<Object>>, ApiError> {
        Ok(self.snapshot(selector, |object| self.remember_object(object)).await?.0)
    }

    /// Creates an object, as the manager `crossplane`.
    pub async fn create(&self, object: &Value) -> Result<Arc<Object>, ApiError> {
        let collection = self.collection(object["metadata"]["namespace"].as_str())?;
        let path = format!("{collection}?{NO_WARNINGS}&fieldManager={}", manager::CROSSPLANE);
        self.remember(&self.send(&write(Method::POST, path, JSON, object)?).await?)
    }

    /// What [`Api::create`] would return. It changes nothing.
    pub async fn try_create(&self, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All", self.collection(object["metadata"]["namespace"].as_str())?);
        self.read(&self.send(&write(Method::POST, path, JSON, object)?).await?)
    }

    /// Replaces the version of an object that `object` names in its metadata, as the manager `crossplane`.
    pub async fn replace(&self, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?fieldManager={}", self.path(key)?, manager::CROSSPLANE);
        self.remember(&self.send(&write(Method::PUT, path, JSON, object)?).await?)
    }

    /// What [`Api::replace`] would return. It changes nothing.
    pub async fn try_replace(&self, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All", self.path(key)?);
        self.read(&self.send(&write(Method::PUT, path, JSON, object)?).await?)
    }

    /// Merges a patch into this version of an object, as the manager `crossplane`. Any newer version is a conflict.
    pub async fn merge(&self, object: &Object, mut patch: Value) -> Result<Arc<Object>, ApiError> {
        guard(&mut patch, object);
        self.send_merge(object.key(), &patch).await
    }

    /// Like [`Api::merge`], for the status of an object that no controller attends. A controller returns a report.
    pub async fn merge_status(&self, object: &Object, mut patch: Value) -> Result<Arc<Object>, ApiError> {
        guard(&mut patch, object);
        let path = format!("{}/status?fieldManager={}", self.path(object.key())?, manager::CROSSPLANE);
        self.remember(&self.send(&write(Method::PATCH, path, "application/merge-patch+json", &patch)?).await?)
    }

    /// Merges a patch into any version of the object with this UID, for one that rests on nothing else in it.
    pub async fn merge_regardless(&self, key: &Key, uid: &str, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["uid"] = uid.into();
        match self.send_merge(key, &patch).await {
            // That is how the server says that another object has taken the name.
            Err(ApiError::Refused { code: 422, message }) if message.contains("metadata.uid") => {
                Err(ApiError::Refused { code: StatusCode::CONFLICT.as_u16(), message })
            }
            merged => merged.map(drop),
        }
    }

    /// Applies an object on the server, whether or not that changes it. A [`crate::ReconcileContext`] can tell beforehand.
    pub async fn apply(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(Apply { manager, status: false, dry_run: false }, object).await
    }

    /// Whether an apply would change more than who owns which field. One that the server refuses counts as a change.
    pub async fn would_alter(&self, manager: &str, object: &Value, live: &Object) -> bool {
        let content = |object: &Object| object.without_managers().ok();
        let tried = self.try_apply(manager, object).await;
        tried.ok().and_then(|tried| content(&tried)).is_none_or(|tried| Some(tried) != content(live))
    }

    /// What [`Api::apply`] would return. It changes nothing.
    pub async fn try_apply(&self, manager: &str, object: &Value) -> Result<Arc<Object>, ApiError> {
        self.apply_with(Apply { manager, status: false, dry_run: true }, object).await
    }

    /// What a merge patch would make of an object, with unknown fields refused as kubectl has it. It changes nothing.
    pub async fn try_merge(&self, key: &Key, patch: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", self.path(key)?);
        self.read(&self.send(&write(Method::PATCH, path, "application/merge-patch+json", patch)?).await?)
    }

    /// Deletes this very object, never another of its name. One that is already gone is no error.
    pub async fn delete(&self, object: &Object, propagation: Propagation) -> Result<(), ApiError> {
        let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": object.uid()}});
        let remains = match self.send(&write(Method::DELETE, self.path(object.key())?, JSON, &options)?).await {
            Ok(body) => self.read(&body).ok().filter(|answer| answer.uid() == object.uid() && answer.is_deleting()),
            Err(error) if error.is_unknown_path() => return Err(self.unserved()),
            Err(error) if error.is_not_found() => None,
            // A webhook that refuses a deletion, as that of Usages does, answers with a conflict too.
            Err(error) if error.is_conflict() && error.to_string().contains("precondition") => None,
            Err(error) => return Err(error),
        };
        match (self.running_mirror(), remains) {
            (Some(mirror), Some(terminating)) => drop(mirror.store.learn(terminating)),
            (Some(mirror), None) => mirror.store.learn_of_deletion(object),
            (None, _) => {}
        }
        Ok(())
    }

    /// The key of a manifest of this kind.
    pub(super) fn key_of(&self, object: &Value) -> Key {
        let metadata = &object["metadata"];
        self.key(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
    }

    /// Whether the server also serves this kind under another `apiVersion`.
    pub(super) async fn is_served_as(&self, api_version: &str) -> Result<bool, ApiError> {
        let Ok(root) = Resource::root(&TypeRef::new(api_version, &self.r#type().kind)) else { return Ok(false) };
        let discovery: Value = match self.0.transport.send(&Call::get(root)).await {
            Err(error) if error.is_not_found() => return Ok(false),
            body => serde_json::from_slice(&body?)?,
        };
        Ok(items(&discovery["resources"]).iter().any(|resource| resource["name"] == self.plural()))
    }

    /// The bare request. [`Api::apply_with`] adds the repairs that it may need.
    pub(super) async fn send_apply(&self, how: Apply<'_>, object: &Value) -> Result<Arc<Object>, ApiError> {
        let key = self.key_of(object);
        let path = format!(
            "{}{}?force=true&{NO_WARNINGS}&fieldManager={}{}",
            self.path(&key)?,
            if how.status { "/status" } else { "" },
            utf8_percent_encode(how.manager, ESCAPED),
            if how.dry_run { "&dryRun=All" } else { "" },
        );
        let body = self.send(&write(Method::PATCH, path, "application/apply-patch+yaml", object)?).await?;
        if how.dry_run { self.read(&body) } else { self.remember(&body) }
    }

    /// A consistent list, and the version to watch from.
    pub(crate) async fn snapshot(
        &self,
        selector: &Selector,
        keep: impl Fn(Arc<Object>) -> Arc<Object>,
    ) -> Result<(Vec<Arc<Object>>, Version), ApiError> {
        let collection = self.collection(selector.namespace.as_deref())?;
        let labels: Vec<String> = selector.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let labels = utf8_percent_encode(&labels.join(","), ESCAPED).to_string();
        let (mut objects, mut token, mut limit) = (Vec::new(), String::new(), FIRST_PAGE_ITEMS);
        loop {
            let next = utf8_percent_encode(&token, ESCAPED);
            let path = format!("{collection}?limit={limit}&labelSelector={labels}&continue={next}");
            let body = match self.send(&Call { accept: self.accept(METADATA_LIST), ..Call::get(path) }).await {
                // The pages have outlasted etcd's history, and would again. A limit of 0 asks for all at once.
                Err(error) if error.has_code(StatusCode::GONE) && !token.is_empty() => {
                    (objects, token, limit) = (Vec::new(), String::new(), 0);
                    continue;
                }
                body => body?,
            };
            let page: Page<'_> = serde_json::from_slice(&body)?;
            for item in page.items.unwrap_or_default() {
                objects.push(keep(self.read_str(item.get())?));
            }
            (token, limit) = (page.metadata.r#continue, (limit * PAGE_BYTES / body.len()).clamp(1, MAX_PAGE_ITEMS));
            if token.is_empty() {
                objects.sort_by(|a, b| a.key().cmp(b.key()));
                return Ok((objects, Version(page.metadata.resource_version)));
            }
        }
    }

    pub(crate) async fn watch(&self, since: &Version, lifetime: Duration) -> Result<Stream, ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.collection(None)?,
            lifetime.as_secs(),
            utf8_percent_encode(&since.0, ESCAPED),
        );
        self.0.transport.stream(&Call { accept: self.accept(METADATA), ..Call::get(path) }).await
    }

    /// The kind's one watch, started if nobody holds it.
    pub(crate) fn mirror(&self) -> Arc<Mirror> {
        let mut slot = self.0.mirror.lock();
        let mirror = slot.upgrade().unwrap_or_else(|| Arc::new(Mirror::start(self.clone())));
        *slot = Arc::downgrade(&mirror);
        mirror
    }

    /// Tells apart two clients of one kind, such as those of two clusters.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.0.transport.is_remote
    }

    pub(crate) fn resource(&self) -> &Resource {
        &self.0.resource
    }

    pub(crate) fn confirm(&self) {
        *self.0.confirmed.lock() = Instant::now();
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.running_mirror().is_some_and(|mirror| mirror.store.is_live())
            || self.0.confirmed.lock().elapsed() < DISCOVERY_LIFETIME
    }

    pub(crate) fn read_str(&self, raw: &str) -> Result<Arc<Object>, ApiError> {
        let object = Object::read(raw, self.r#type())?;
        Ok(Arc::new(if self.0.resource.headers_only { object.reduced_to_owners() } else { object }))
    }

    fn read(&self, body: &[u8]) -> Result<Arc<Object>, ApiError> {
        self.read_str(&text_of(body))
    }

    fn remember(&self, body: &[u8]) -> Result<Arc<Object>, ApiError> {
        self.read(body).map(|object| self.remember_object(object))
    }

    fn remember_object(&self, object: Arc<Object>) -> Arc<Object> {
        match self.running_mirror() {
            Some(mirror) => mirror.store.learn(object),
            None => object,
        }
    }

    pub(crate) fn running_mirror(&self) -> Option<Arc<Mirror>> {
        self.0.mirror.lock().upgrade()
    }

    async fn send_merge(&self, key: &Key, patch: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?{NO_WARNINGS}&fieldManager={}", self.path(key)?, manager::CROSSPLANE);
        self.remember(&self.send(&write(Method::PATCH, path, "application/merge-patch+json", patch)?).await?)
    }

    async fn send(&self, call: &Call) -> Result<Bytes, ApiError> {
        let _turn = self.0.in_flight.take().await;
        let answer = self.0.transport.send(call).await;
        let is_secret = self.r#type().api_version == "v1" && self.r#type().kind == "Secret";
        if is_secret && call.method != Method::GET {
            return answer.map_err(|error| without_secret_values(error, &call.body));
        }
        answer.map_err(|error| without_embedded_secret(error, &call.body))
    }

    fn unserved(&self) -> ApiError {
        ApiError::Unserved { r#type: self.r#type().clone() }
    }

    fn accept(&self, headers_only: &'static str) -> &'static str {
        if self.0.resource.headers_only { headers_only } else { JSON }
    }

    fn collection(&self, namespace: Option<&str>) -> Result<String, ApiError> {
        let (root, plural) = (Resource::root(self.r#type())?, &self.0.resource.plural);
        Ok(match namespace.filter(|_| self.is_namespaced()) {
            Some(namespace) => format!("{root}/namespaces/{}/{plural}", segment(namespace)?),
            None => format!("{root}/{plural}"),
        })
    }

    fn path(&self, key: &Key) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.collection(key.namespace())?, segment(key.name())?))
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: Box<str>,
    r#continue: String,
}

fn write(method: Method, path: String, content_type: &'static str, body: &Value) -> Result<Call, ApiError> {
    Ok(Call { method, path, accept: JSON, content_type, body: serde_json::to_vec(body)?.into() })
}

/// Makes a write fail unless it meets exactly this version of this object.
pub(crate) fn guard(body: &mut Value, object: &Object) {
    let metadata = body.as_object_mut().map(|body| body.entry("metadata").or_insert_with(|| json!({})));
    if let Some(metadata) = metadata.and_then(Value::as_object_mut) {
        metadata.insert("uid".into(), object.uid().into());
        metadata.insert("resourceVersion".into(), (*object.version().0).into());
    }
}
