//! One API server, and the kinds that it serves.

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use plumb_object::{Kind, TypeRef};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Resource, segment};
use super::transport::{Call, Transport};
use crate::install::Supported;
use crate::object::Version;
use crate::{Api, ApiError, Metrics, Selector};

/// How alike two kinds must be, from 0 to 1, for one to be suggested for the other.
const SIMILAR: f64 = 0.8;

/// A client for one API server. Clones share connections, discovery and watches.
#[derive(Clone)]
pub struct Cluster {
    pub(super) transport: Arc<Transport>,
    apis: Arc<Mutex<HashMap<TypeRef, Api>>>,
    crd_changes: Api,
    /// For the kinds whose CRDs this process has installed, the fields that it acts on.
    pub(crate) supported_fields: Arc<Mutex<HashMap<TypeRef, Arc<Supported>>>>,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(default)]
    categories: Vec<String>,
}

impl Cluster {
    /// Makes no request yet.
    pub fn new(config: kube::Config, metrics: Arc<Metrics>) -> Result<Self, ApiError> {
        Transport::new(config, metrics).map(Self::over)
    }

    /// A client with another identity, which may write only while this one may.
    pub fn as_another(&self, config: kube::Config) -> Result<Self, ApiError> {
        self.fenced_alike(config).map(Self::over)
    }

    /// Likewise, for a cluster that can be out of reach while a status can still be written. Its outage starts a pass
    /// for all who have read from it, and so does its return.
    pub fn remote(&self, config: kube::Config) -> Result<Self, ApiError> {
        let mut transport = self.fenced_alike(config)?;
        transport.is_remote = true;
        Ok(Self::over(transport))
    }

    fn fenced_alike(&self, config: kube::Config) -> Result<Transport, ApiError> {
        let mut transport = Transport::new(config, self.transport.metrics.clone())?;
        transport.writes_until = self.transport.writes_until.clone();
        transport.writes_in_flight = self.transport.writes_in_flight.clone();
        Ok(transport)
    }

    fn over(transport: Transport) -> Self {
        let transport = Arc::new(transport);
        let crds = Resource {
            r#type: TypeRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            plural: "customresourcedefinitions".into(),
            namespaced: false,
            has_status: true,
            categories: Vec::new(),
            headers_only: true,
        };
        let crd_changes = Api::new(transport.clone(), crds);
        Self { crd_changes, transport, apis: Arc::default(), supported_fields: Arc::default() }
    }

    /// False for a replica that has stood for election and does not lead. It must then change nothing, anywhere.
    pub fn may_write(&self) -> bool {
        self.transport.may_write()
    }

    pub(crate) fn allow_writes_until(&self, end: std::time::Instant) {
        *self.transport.writes_until.lock() = Some(end);
    }

    /// Returns once every write that was sent has had its answer.
    pub(crate) async fn writes_answered(&self) {
        self.transport.writes_in_flight.close();
        self.transport.writes_in_flight.wait().await;
    }

    /// The kinds that are being watched, each with its latest change. Those that never had an object are left out.
    pub(crate) fn watched(&self) -> Vec<(TypeRef, Version)> {
        let newest = |api: &Api| Some((api.r#type().clone(), api.running_mirror()?.store.newest()?));
        self.apis.lock().values().filter_map(newest).collect()
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.transport.metrics
    }

    /// A client of its own over HTTP/1.1, whose connections can be turned into tunnels.
    pub fn upgradable_client(&self) -> Result<kube::Client, kube::Error> {
        self.transport.config.clone().try_into()
    }

    /// The client for one of Plumbline's own kinds.
    pub async fn api_of<K: Kind>(&self) -> Result<Api, ApiError> {
        self.api(&TypeRef::new(K::API_VERSION, K::KIND)).await
    }

    /// The client for a kind. The server is asked about it only if no watch vouches for what it said before.
    pub async fn api(&self, r#type: &TypeRef) -> Result<Api, ApiError> {
        if let Some(known) = self.apis.lock().get(r#type).filter(|known| known.is_confirmed()) {
            return Ok(known.clone());
        }
        let discovered = self.discover(r#type).await;
        let mut apis = self.apis.lock();
        // The read that follows fails too, but keeps the watch that tells when the outage is over.
        if let (true, Err(ApiError::Unanswered(_)), Some(known)) =
            (self.transport.is_remote, &discovered, apis.get(r#type))
        {
            return Ok(known.clone());
        }
        let resource = discovered.inspect_err(|error| {
            if matches!(error, ApiError::UnknownKind { .. }) {
                apis.remove(r#type);
            }
        })?;
        let same = apis.get(r#type).filter(|known| *known.resource() == resource).cloned();
        let api = same.unwrap_or_else(|| Api::new(self.transport.clone(), resource));
        api.confirm();
        apis.insert(r#type.clone(), api.clone());
        Ok(api)
    }

    /// The client for a kind in this version or else any other, or nothing if nothing defines the kind. One that
    /// is defined and not served is an error: its objects are still stored.
    pub async fn api_in_any_version(&self, r#type: &TypeRef) -> Result<Option<Api>, ApiError> {
        if let Some(api) = served(self.api(r#type).await)? {
            return Ok(Some(api));
        }
        let Ok(group) = segment(r#type.group()) else { return Ok(None) };
        let group: Value = self.document(format!("/apis/{group}")).await?.unwrap_or_default();
        let versions = group["versions"].as_array().into_iter().flatten();
        for api_version in versions.filter_map(|version| version["groupVersion"].as_str()) {
            if let Some(api) = served(self.api(&TypeRef::new(api_version, &r#type.kind)).await)? {
                return Ok(Some(api));
            }
        }
        if self.has_crd(r#type).await? { Err(ApiError::Unserved { r#type: r#type.clone() }) } else { Ok(None) }
    }

    /// Whether a CRD defines a kind. Without the right to see CRDs, discovery has to be believed.
    async fn has_crd(&self, r#type: &TypeRef) -> Result<bool, ApiError> {
        let crds = match self.crd_changes.list(&Selector::default()).await {
            Err(error) if error.has_code(StatusCode::FORBIDDEN) => return Ok(false),
            crds => crds?,
        };
        for name in crds.iter().map(|crd| crd.key().name()) {
            if name.split_once('.').is_some_and(|(_, group)| group == r#type.group()) {
                let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", segment(name)?);
                let crd: Value = self.document(path).await?.unwrap_or_default();
                if crd["spec"]["names"]["kind"] == *r#type.kind {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// CRDs without their content, which can be huge. Reading them through a pass wakes it when they change.
    pub fn crd_changes(&self) -> &Api {
        &self.crd_changes
    }

    /// The OpenAPI schema of a kind, with references inlined, if the server has one.
    pub async fn schema(&self, r#type: &TypeRef) -> Result<Option<Value>, ApiError> {
        let Ok(root) = Resource::root(r#type) else { return Ok(None) };
        let document: Option<Value> = self.document(format!("/openapi/v3{root}")).await?;
        Ok(document.and_then(|document| plumb_api::openapi::schema_of(&document, r#type)))
    }

    async fn discover(&self, r#type: &TypeRef) -> Result<Resource, ApiError> {
        let listed = match Resource::root(r#type) {
            Ok(root) => self.document::<ResourceList>(root).await?.map(|list| list.resources).unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        let kinds = || listed.iter().filter(|resource| !resource.name.contains('/'));
        let Some(found) = kinds().find(|resource| resource.kind == r#type.kind) else {
            let likeness = |kind: &str| strsim::jaro_winkler(&kind.to_lowercase(), &r#type.kind.to_lowercase());
            let similar = kinds().map(|resource| &resource.kind).filter(|kind| likeness(kind) >= SIMILAR);
            let nearest = similar.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).cloned();
            return Err(ApiError::UnknownKind { r#type: r#type.clone(), nearest });
        };
        Ok(Resource {
            r#type: r#type.clone(),
            plural: found.name.clone(),
            namespaced: found.namespaced,
            has_status: listed.iter().any(|other| other.name.strip_suffix("/status") == Some(&found.name)),
            categories: found.categories.clone(),
            headers_only: false,
        })
    }

    async fn document<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, ApiError> {
        match self.transport.send(&Call::get(path)).await {
            Ok(body) => Ok(Some(serde_json::from_slice(&body)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn served(found: Result<Api, ApiError>) -> Result<Option<Api>, ApiError> {
    match found {
        Err(ApiError::UnknownKind { .. }) => Ok(None),
        found => found.map(Some),
    }
}
