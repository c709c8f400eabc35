//! Requests for the objects of one kind. Whatever they return also enters the kind's [`Cache`], if it has one.

mod apply;
mod list;
#[cfg(test)]
mod tests;
mod watch;

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use plumb_api::names::manager;
use plumb_object::{ObjectExt, TypeRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::list::ListParams;
pub use self::watch::{Watch, WatchEvent};
use crate::object::text_of;
use crate::path::{self, escape, segment};
use crate::precondition::require_version;
use crate::redact::{without_embedded_secret, without_secret_values};
use crate::semaphore::PrioritySemaphore;
use crate::transport::{JSON, Request, Transport};
use crate::{ApiError, Cache, Key, Object, Resource};

/// The bound is per kind, so that a slow admission webhook on one kind holds up no other.
const MAX_IN_FLIGHT: usize = 32;
/// How many requests may be in flight beyond [`MAX_IN_FLIGHT`], if they act on a user's edit.
const URGENT_IN_FLIGHT: usize = 16;
/// How long discovery is believed while the kind has no open watch.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(2);
/// An aggregated API may not be able to leave the content out.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// Spares the server a second, strict parse of a body, for warnings that nobody would read. An apply with a field that
/// the schema lacks is refused all the same.
const NO_WARNINGS: &str = "fieldValidation=Ignore";

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    /// They are deleted after their owner.
    Background,
    /// They are deleted before their owner.
    Foreground,
    /// They stay.
    Orphan,
}

/// The client for one kind in one cluster. Its reads always go to the server.
#[derive(Clone)]
pub struct Api(Arc<Inner>);

struct Inner {
    transport: Arc<Transport>,
    resource: Arc<Resource>,
    is_metadata_only: bool,
    bypasses_write_gate: bool,
    in_flight: PrioritySemaphore,
    cache: Mutex<Option<Weak<dyn Cache>>>,
    discovered_at: Mutex<Instant>,
}

impl Inner {
    fn new(transport: Arc<Transport>, resource: Arc<Resource>) -> Self {
        Self {
            transport,
            resource,
            is_metadata_only: false,
            bypasses_write_gate: false,
            in_flight: PrioritySemaphore::new(MAX_IN_FLIGHT, URGENT_IN_FLIGHT),
            cache: Mutex::default(),
            discovered_at: Mutex::new(Instant::now()),
        }
    }
}

/// Two clients are equal if they share a cache, which they stop doing when their kind is redefined.
impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Api {
    pub(crate) fn new(transport: Arc<Transport>, resource: Arc<Resource>) -> Self {
        Self(Arc::new(Inner::new(transport, resource)))
    }

    /// A client whose objects keep only what tells that they changed, and whose they are.
    pub(crate) fn metadata_only(transport: Arc<Transport>, resource: Arc<Resource>) -> Self {
        Self(Arc::new(Inner { is_metadata_only: true, ..Inner::new(transport, resource) }))
    }

    /// A client that writes even while the [`crate::WriteGate`] is closed, as leader election must to open it.
    #[must_use]
    pub fn bypassing_write_gate(&self) -> Self {
        let inner = Inner::new(self.0.transport.clone(), self.0.resource.clone());
        Self(Arc::new(Inner { bypasses_write_gate: true, ..inner }))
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
        self.0.resource.is_namespaced
    }

    /// Whether it has a status subresource.
    pub fn has_status(&self) -> bool {
        self.0.resource.has_status
    }

    /// The groups of kinds that it belongs to, as in `kubectl get managed`.
    pub fn categories(&self) -> &[String] {
        &self.0.resource.categories
    }

    /// Whether its objects come without their content, as those of [`crate::Cluster::crd_changes`] do.
    pub fn is_metadata_only(&self) -> bool {
        self.0.is_metadata_only
    }

    /// Whether it comes from a [`crate::Cluster::remote`].
    pub fn is_remote(&self) -> bool {
        self.0.transport.is_remote
    }

    /// Tells apart two clients of one kind, such as those of two clusters, for as long as both exist.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The key of an object of this kind. A cluster-scoped kind ignores the namespace, as the server does.
    pub fn key(&self, namespace: Option<&str>, name: &str) -> Key {
        Key::new(namespace.filter(|_| self.is_namespaced()), name)
    }

    /// The key of a manifest of this kind.
    pub fn key_of(&self, manifest: &Value) -> Key {
        self.key(manifest.namespace(), manifest.name())
    }

    /// The kind's cache, if one of this type is attached.
    pub fn cache<C: Cache>(&self) -> Option<Arc<C>> {
        downcast(self.attached_cache()?)
    }

    /// The kind's cache, which `start` makes if there is none. It stays attached for as long as anyone holds it.
    pub fn cache_or_attach<C: Cache>(&self, start: impl FnOnce() -> C) -> Arc<C> {
        let mut slot = self.0.cache.lock();
        if let Some(attached) = slot.as_ref().and_then(Weak::upgrade).and_then(downcast) {
            return attached;
        }
        let cache = Arc::new(start());
        *slot = Some(Arc::<C>::downgrade(&cache));
        cache
    }

    /// The object, if it exists.
    pub async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        if self.is_namespaced() && key.namespace().is_none() {
            return Ok(None);
        }
        let accept = if self.is_metadata_only() { METADATA } else { JSON };
        match self.send(&Request::get(self.object_path(key)?).accepting(accept)).await {
            Err(error) if error.is_unknown_path() => Err(self.unserved()),
            Err(error) if error.is_not_found() => Ok(None),
            response => Ok(Some(self.observe(self.decode(&response?)?))),
        }
    }

    /// Creates an object, as the manager `crossplane`.
    pub async fn create(&self, object: &Value) -> Result<Arc<Object>, ApiError> {
        let collection = self.collection_path(object.namespace())?;
        let path = format!("{collection}?{NO_WARNINGS}&fieldManager={}", manager::CROSSPLANE);
        Ok(self.observe(self.write(Method::POST, path, JSON, object).await?))
    }

    /// What [`Api::create`] would return. It changes nothing.
    pub async fn try_create(&self, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All", self.collection_path(object.namespace())?);
        self.write(Method::POST, path, JSON, object).await
    }

    /// Posts to a subresource, such as the `token` of a ServiceAccount, and returns the response.
    pub async fn create_subresource(&self, key: &Key, subresource: &str, body: &Value) -> Result<Value, ApiError> {
        let path = format!("{}/{}", self.object_path(key)?, segment(subresource)?);
        Ok(serde_json::from_slice(&self.send_write(Method::POST, path, JSON, body).await?)?)
    }

    /// Replaces the version of an object that `object` names in its metadata, as the manager `crossplane`.
    pub async fn replace(&self, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?fieldManager={}", self.object_path(key)?, manager::CROSSPLANE);
        Ok(self.observe(self.write(Method::PUT, path, JSON, object).await?))
    }

    /// What [`Api::replace`] would return. It changes nothing.
    pub async fn try_replace(&self, key: &Key, object: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All", self.object_path(key)?);
        self.write(Method::PUT, path, JSON, object).await
    }

    /// Merges a patch into this version of an object, as the manager `crossplane`. Any newer version is a conflict.
    pub async fn merge(&self, object: &Object, mut patch: Value) -> Result<Arc<Object>, ApiError> {
        require_version(&mut patch, object);
        self.send_merge(object.key(), &patch).await
    }

    /// Merges a patch into any version of the object with this UID, for a patch that rests on nothing else in it.
    pub async fn merge_regardless(&self, key: &Key, uid: &str, mut patch: Value) -> Result<(), ApiError> {
        patch.set_metadata("uid", uid);
        match self.send_merge(key, &patch).await {
            // That is how the server says that another object has taken the name.
            Err(ApiError::Refused { code: 422, message, .. }) if message.contains("metadata.uid") => {
                Err(ApiError::refused(StatusCode::CONFLICT.as_u16(), message))
            }
            merged => merged.map(drop),
        }
    }

    /// What a merge patch would make of an object, with unknown fields refused as kubectl has it. It changes nothing.
    pub async fn try_merge(&self, key: &Key, patch: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", self.object_path(key)?);
        self.write(Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// Merges a patch into the status of this version of an object, as the manager `crossplane`.
    ///
    /// It is for an object that no controller reconciles. A controller returns a report, and Clippy holds it to that.
    pub async fn merge_status(&self, object: &Object, mut patch: Value) -> Result<Arc<Object>, ApiError> {
        require_version(&mut patch, object);
        self.send_status_merge(manager::CROSSPLANE, object.key(), &patch).await
    }

    /// Merges a status into any version of the object with this UID, for a program that is its only writer.
    pub async fn merge_status_as(&self, manager: &str, key: &Key, uid: &str, status: &Value) -> Result<(), ApiError> {
        self.send_status_merge(manager, key, &json!({"metadata": {"uid": uid}, "status": status})).await?;
        Ok(())
    }

    /// Fails if the server or a webhook would refuse to delete an object. It changes nothing.
    pub async fn try_delete(&self, key: &Key) -> Result<(), ApiError> {
        // The server ignores the query of a deletion that has a body, so the dry run must be asked for in the body.
        let options = json!({"dryRun": ["All"], "propagationPolicy": Propagation::Background});
        self.send_write(Method::DELETE, self.object_path(key)?, JSON, &options).await?;
        Ok(())
    }

    /// Deletes this very object, never another of its name. One that is already gone is no error.
    pub async fn delete(&self, object: &Object, propagation: Propagation) -> Result<(), ApiError> {
        let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": object.uid()}});
        let terminating = match self.send_write(Method::DELETE, self.object_path(object.key())?, JSON, &options).await {
            Ok(body) => self.decode(&body).ok().filter(|left| left.uid() == object.uid() && left.is_deleting()),
            Err(error) if error.is_unknown_path() => return Err(self.unserved()),
            Err(error) if error.is_not_found() => None,
            // A webhook that refuses a deletion, as that of Usages does, answers with a conflict too.
            Err(error) if error.is_conflict() && error.to_string().contains("precondition") => None,
            Err(error) => return Err(error),
        };
        if let Some(terminating) = terminating {
            self.observe(terminating);
        } else if let Some(cache) = self.attached_cache() {
            cache.observe_deletion(object);
        }
        Ok(())
    }

    pub(crate) fn resource(&self) -> &Resource {
        &self.0.resource
    }

    /// Notes that discovery has just said the same about the kind again.
    pub(crate) fn mark_discovered(&self) {
        *self.0.discovered_at.lock() = Instant::now();
    }

    /// Whether the kind can be taken to be as it was discovered. The server ends a watch when its kind is redefined.
    pub(crate) fn is_discovery_fresh(&self) -> bool {
        self.attached_cache().is_some_and(|cache| cache.is_live())
            || self.0.discovered_at.lock().elapsed() < DISCOVERY_LIFETIME
    }

    fn attached_cache(&self) -> Option<Arc<dyn Cache>> {
        self.0.cache.lock().as_ref()?.upgrade()
    }

    /// Passes an object that the server has returned through the cache.
    fn observe(&self, object: Arc<Object>) -> Arc<Object> {
        match self.attached_cache() {
            Some(cache) => cache.observe(object),
            None => object,
        }
    }

    fn decode(&self, body: &[u8]) -> Result<Arc<Object>, ApiError> {
        self.decode_str(&text_of(body))
    }

    fn decode_str(&self, raw: &str) -> Result<Arc<Object>, ApiError> {
        let object = Object::read(raw, self.r#type())?;
        Ok(Arc::new(if self.is_metadata_only() { object.reduced_to_owners() } else { object }))
    }

    async fn send_merge(&self, key: &Key, patch: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}?{NO_WARNINGS}&fieldManager={}", self.object_path(key)?, manager::CROSSPLANE);
        Ok(self.observe(self.write(Method::PATCH, path, MERGE_PATCH, patch).await?))
    }

    async fn send_status_merge(&self, manager: &str, key: &Key, patch: &Value) -> Result<Arc<Object>, ApiError> {
        let path = format!("{}/status?fieldManager={}", self.object_path(key)?, escape(manager));
        Ok(self.observe(self.write(Method::PATCH, path, MERGE_PATCH, patch).await?))
    }

    /// Sends a write whose response is an object. That does not enter the cache, since it may be a dry run's.
    async fn write(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
    ) -> Result<Arc<Object>, ApiError> {
        self.decode(&self.send_write(method, path, content_type, body).await?)
    }

    async fn send_write(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
    ) -> Result<Bytes, ApiError> {
        let body = serde_json::to_vec(body)?.into();
        let is_gated = !self.0.bypasses_write_gate;
        self.send(&Request { method, path, accept: JSON, content_type, body, is_gated }).await
    }

    async fn send(&self, request: &Request) -> Result<Bytes, ApiError> {
        let _permit = self.0.in_flight.acquire().await;
        let response = self.0.transport.send(request).await;
        let is_secret = self.r#type().api_version == "v1" && self.r#type().kind == "Secret";
        if is_secret && request.method != Method::GET {
            return response.map_err(|error| without_secret_values(error, &request.body));
        }
        response.map_err(|error| without_embedded_secret(error, &request.body))
    }

    fn unserved(&self) -> ApiError {
        ApiError::Unserved { r#type: self.r#type().clone() }
    }

    fn collection_path(&self, namespace: Option<&str>) -> Result<String, ApiError> {
        let root = path::group_version(&self.r#type().api_version)?;
        Ok(match namespace.filter(|_| self.is_namespaced()) {
            Some(namespace) => format!("{root}/namespaces/{}/{}", segment(namespace)?, self.plural()),
            None => format!("{root}/{}", self.plural()),
        })
    }

    fn object_path(&self, key: &Key) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.collection_path(key.namespace())?, segment(key.name())?))
    }
}

fn downcast<C: Cache>(cache: Arc<dyn Cache>) -> Option<Arc<C>> {
    let cache: Arc<dyn Any + Send + Sync> = cache;
    cache.downcast().ok()
}
