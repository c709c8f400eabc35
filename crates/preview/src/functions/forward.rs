//! Forwards a port on loopback to a pod of a Service, as `kubectl port-forward` does.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use plumb_client::Selector;
use plumb_function::Document;
use plumb_object::json::items;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_status::Condition;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::view::ClusterView;

/// One port of a Service.
pub(super) struct Service {
    pub(super) namespace: String,
    object: Document,
    port: u16,
}

/// A forwarded port, which closes when this is dropped.
pub(super) struct Forward {
    pub(super) address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Service {
    /// The Service that a target like `dns:///NAME.NAMESPACE:PORT` stands for, if there is one.
    pub(super) async fn behind(target: &str, view: &ClusterView<'_>) -> Result<Option<Self>> {
        let Some((name, namespace, port)) = parse(target) else { return Ok(None) };
        let (name, namespace) = (name.to_owned(), namespace.to_owned());
        let reference = ObjectRef { r#type: TypeRef::new("v1", "Service"), namespace: Some(namespace.clone()), name };
        Ok(view.get(&reference).await?.map(|object| Self { namespace, object, port }))
    }

    pub(super) async fn forward(&self, view: &ClusterView<'_>) -> Result<Forward> {
        let (pod, port) = self.ready_pod(view).await?;
        let pods = kube::Api::namespaced(view.live.cluster.upgradable_client()?, &self.namespace);
        // Tried once here, so that a refusal is told as such, and not as a connection that broke.
        let refused = || format!("cannot forward port {port} of pod {}/{pod}", self.namespace);
        kube::Api::<Pod>::portforward(&pods, &pod, &[port]).await.with_context(refused)?.abort();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(relay(socket, pods.clone(), pod.clone(), port));
            }
        });
        Ok(Forward { address, _task: AbortOnDropHandle::new(task) })
    }

    async fn ready_pod(&self, view: &ClusterView<'_>) -> Result<(String, u16)> {
        let labels = serde_json::from_value(self.object["spec"]["selector"].clone());
        let labels = labels.ok().with_context(|| format!("{} selects no pods", ObjectRef::to(&self.object)))?;
        let selector = Selector { namespace: Some(self.namespace.clone()), labels };
        let pods = view.list(&TypeRef::new("v1", "Pod"), &selector).await?;
        let mut ready = pods
            .iter()
            .filter(|pod| !pod.is_deleting() && Condition::of(pod, "Ready").is_some_and(|ready| ready.is_true()));
        let found = ready.find_map(|pod| Some((ObjectRef::to(pod).name, self.port_on(pod)?)));
        found.with_context(|| format!("{} has no ready pod", ObjectRef::to(&self.object)))
    }

    /// A headless Service, as Crossplane makes them, need not list the port.
    fn port_on(&self, pod: &Value) -> Option<u16> {
        let listed = items(&self.object["spec"]["ports"]).iter().find(|entry| entry["port"] == self.port);
        let number = match listed.map(|entry| &entry["targetPort"]) {
            None => return Some(self.port),
            Some(name @ Value::String(_)) => {
                let mut ports =
                    items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
                &ports.find(|port| port["name"] == *name)?["containerPort"]
            }
            Some(number) => number,
        };
        number.as_u64()?.try_into().ok()
    }
}

/// The caller sees any failure as its connection closing.
async fn relay(mut socket: TcpStream, pods: kube::Api<Pod>, pod: String, port: u16) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut forwarder = pods.portforward(&pod, &[port]).await.ok()?;
    tokio::io::copy_bidirectional(&mut socket, &mut forwarder.take_stream(port)?).await.ok().map(drop)
}

fn parse(target: &str) -> Option<(&str, &str, u16)> {
    let (host, port) = target.strip_prefix("dns:///").unwrap_or(target).rsplit_once(':')?;
    match host.split('.').collect::<Vec<_>>()[..] {
        [name, namespace] | [name, namespace, "svc", ..] => Some((name, namespace, port.parse().ok()?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_of_the_clusters_own_can_be_a_service() {
        for target in ["dns:///fn.system:9443", "fn.system.svc:9443", "fn.system.svc.cluster.local:9443"] {
            assert_eq!(parse(target), Some(("fn", "system", 9443)));
        }
        for target in ["127.0.0.1:9443", "localhost:9443", "fn.example.org:9443", "fn.system"] {
            assert_eq!(parse(target), None);
        }
    }
}
