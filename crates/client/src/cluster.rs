//! One API server, and the kinds that it serves.

use std::collections::HashMap;
use std::sync::Arc;

use http::{Extensions, StatusCode};
use parking_lot::Mutex;
use plumb_object::{Kind, TypeRef};
use serde_json::Value;

use crate::transport::Transport;
use crate::{Api, ApiError, Catalog, RequestMetrics, Resource, Selector, WriteGate, discovery, path};

/// A client for one API server. Clones share connections, discovery and watches.
#[derive(Clone)]
pub struct Cluster {
    transport: Arc<Transport>,
    apis: Arc<Mutex<HashMap<TypeRef, Api>>>,
    crd_changes: Api,
    extensions: Arc<Mutex<Extensions>>,
}

/// Sends every request, watches too, through a client that exists already.
impl From<kube::Client> for Cluster {
    fn from(client: kube::Client) -> Self {
        Self::over(Transport::over(client))
    }
}

impl Cluster {
    /// A client that reports its requests to `metrics`. It makes none yet.
    pub fn new(config: kube::Config, metrics: Arc<dyn RequestMetrics>) -> Result<Self, ApiError> {
        Transport::new(config, Some(metrics)).map(Self::over)
    }

    pub(crate) fn without_metrics(config: kube::Config) -> Result<Self, ApiError> {
        Transport::new(config, None).map(Self::over)
    }

    /// A client with another identity, which may write only while this one may.
    pub fn as_another(&self, config: kube::Config) -> Result<Self, ApiError> {
        self.transport.behind_same_gate(config).map(Self::over)
    }

    /// A client for a cluster that can be out of reach while a status can still be written to this one. It may write
    /// only while this one may. Its outage starts a reconcile for all who have read from it, and so does its return.
    pub fn remote(&self, config: kube::Config) -> Result<Self, ApiError> {
        let mut transport = self.transport.behind_same_gate(config)?;
        transport.is_remote = true;
        Ok(Self::over(transport))
    }

    /// The same client over connections of its own, which no request of this one can occupy. It shares no watch.
    pub fn with_own_connections(&self) -> Result<Self, ApiError> {
        self.transport.with_own_connections().map(Self::over)
    }

    fn over(transport: Transport) -> Self {
        let transport = Arc::new(transport);
        let crds = Resource {
            r#type: TypeRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            plural: "customresourcedefinitions".into(),
            has_status: true,
            ..Resource::default()
        };
        let crd_changes = Api::metadata_only(transport.clone(), Arc::new(crds));
        Self { crd_changes, transport, apis: Arc::default(), extensions: Arc::default() }
    }

    /// False for a replica that has stood for election and does not lead. It must then change nothing, anywhere.
    pub fn may_write(&self) -> bool {
        self.write_gate().is_open()
    }

    /// The gate that this client's writes pass, for leader election to open and close.
    pub fn write_gate(&self) -> &WriteGate {
        &self.transport.gate
    }

    /// State that a layer above keeps about this cluster: one value of each type, which all clones share.
    pub fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.extensions.lock().get_or_insert_default::<Arc<T>>().clone()
    }

    /// A client of its own over HTTP/1.1, whose connections can be turned into tunnels.
    pub fn upgradable_client(&self) -> Result<kube::Client, kube::Error> {
        self.transport.upgradable_client()
    }

    /// Asks which kinds there are.
    pub async fn discover(&self) -> Result<Catalog, ApiError> {
        Catalog::discover(&self.transport).await
    }

    /// A new client for a kind that has been discovered already. It shares no cache with those of [`Cluster::api`].
    pub fn api_for(&self, resource: Arc<Resource>) -> Api {
        Api::new(self.transport.clone(), resource)
    }

    /// The clients that [`Cluster::api`] has given out, and would again.
    pub fn known_apis(&self) -> Vec<Api> {
        self.apis.lock().values().cloned().collect()
    }

    /// The client for one of Plumbline's own kinds.
    pub async fn api_of<K: Kind>(&self) -> Result<Api, ApiError> {
        self.api(&TypeRef::of::<K>()).await
    }

    /// The client for a kind. Discovery is repeated unless it is recent or the kind's watch is open.
    pub async fn api(&self, r#type: &TypeRef) -> Result<Api, ApiError> {
        if let Some(known) = self.apis.lock().get(r#type).filter(|known| known.is_discovery_fresh()) {
            return Ok(known.clone());
        }
        let discovered = discovery::resource(&self.transport, r#type).await;
        let mut apis = self.apis.lock();
        let known = apis.get(r#type).cloned();
        match (discovered, known) {
            (Ok(resource), Some(known)) if *known.resource() == resource => {
                known.mark_discovered();
                Ok(known)
            }
            (Ok(resource), _) => {
                let api = self.api_for(Arc::new(resource));
                apis.insert(r#type.clone(), api.clone());
                Ok(api)
            }
            // The read that follows fails too, but keeps the watch that tells when the outage is over.
            (Err(ApiError::Unanswered(_)), Some(known)) if self.transport.is_remote => Ok(known),
            (Err(error @ ApiError::UnknownKind { .. }), _) => {
                apis.remove(r#type);
                Err(error)
            }
            (Err(error), _) => Err(error),
        }
    }

    /// The client for a kind in this version or else any other, or nothing if nothing defines the kind. One that
    /// is defined and not served is an error: its objects are still stored.
    pub async fn api_in_any_version(&self, r#type: &TypeRef) -> Result<Option<Api>, ApiError> {
        if let Some(api) = self.api_if_served(r#type).await? {
            return Ok(Some(api));
        }
        // The core group has one version and no CRDs, and a group whose name is invalid has neither.
        if path::segment(r#type.group()).is_err() {
            return Ok(None);
        }
        for api_version in discovery::versions_of(&self.transport, r#type.group()).await? {
            if let Some(api) = self.api_if_served(&TypeRef::new(api_version, &r#type.kind)).await? {
                return Ok(Some(api));
            }
        }
        if self.has_crd(r#type).await? { Err(ApiError::Unserved { r#type: r#type.clone() }) } else { Ok(None) }
    }

    async fn api_if_served(&self, r#type: &TypeRef) -> Result<Option<Api>, ApiError> {
        match self.api(r#type).await {
            Err(ApiError::UnknownKind { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether a CRD defines a kind. Without the right to see CRDs, discovery has to be believed.
    async fn has_crd(&self, r#type: &TypeRef) -> Result<bool, ApiError> {
        let crds = match self.crd_changes.list(&Selector::default()).await {
            Err(error) if error.has_code(StatusCode::FORBIDDEN) => return Ok(false),
            crds => crds?,
        };
        for name in crds.iter().map(|crd| crd.key().name()) {
            if name.split_once('.').is_some_and(|(_, group)| group == r#type.group()) {
                let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", path::segment(name)?);
                let crd: Value = self.transport.get_json(path).await?.unwrap_or_default();
                if crd["spec"]["names"]["kind"] == *r#type.kind {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// CRDs without their content, which can be huge. A reconciler that reads them is woken when they change.
    pub fn crd_changes(&self) -> &Api {
        &self.crd_changes
    }

    /// The OpenAPI schema of a kind, with references inlined, if the server has one.
    pub async fn schema(&self, r#type: &TypeRef) -> Result<Option<Value>, ApiError> {
        let Ok(root) = path::group_version(&r#type.api_version) else { return Ok(None) };
        let document: Option<Value> = self.transport.get_json(format!("/openapi/v3{root}")).await?;
        Ok(document.and_then(|document| plumb_api::openapi::schema_of(&document, r#type)))
    }
}
