//! The pod address behind each Service.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use plumb_object::ObjectExt;
use plumb_object::json::items;
use serde_json::Value;
use tokio::sync::watch;

use crate::files;
use crate::workload::Workload;

/// By the UID of a Deployment: its pod's address, for each `host:port` that leads there.
type Table = BTreeMap<String, BTreeMap<String, SocketAddr>>;

pub(crate) struct Routes {
    table: watch::Sender<Table>,
    address_book: PathBuf,
}

impl Routes {
    pub(crate) fn new(address_book: PathBuf) -> Self {
        Self { table: watch::Sender::default(), address_book }
    }

    /// Routes those of the Services that select a workload's pod to its address.
    pub(crate) fn register(&self, workload: &Workload, services: &[Value], address: SocketAddr) -> Result<()> {
        let targets = services.iter().flat_map(|service| targets(service, workload));
        self.set(workload, targets.map(|target| (target, address)).collect())
    }

    pub(crate) fn deregister(&self, workload: &Workload) {
        // An entry that stays in the book leads to a closed port, or to a program without the right certificate.
        drop(self.set(workload, BTreeMap::new()));
    }

    /// Waits until a `host:port` leads somewhere.
    pub(crate) async fn find(&self, target: &str) -> Option<SocketAddr> {
        let address = |table: &Table| table.values().find_map(|routes| routes.get(target).copied());
        address(&*self.table.subscribe().wait_for(|table| address(table).is_some()).await.ok()?)
    }

    fn set(&self, workload: &Workload, routes: BTreeMap<String, SocketAddr>) -> Result<()> {
        let mut written = Ok(());
        self.table.send_modify(|table| {
            table.insert(workload.uid().to_owned(), routes);
            table.retain(|_, routes| !routes.is_empty());
            let lines = table.values().flatten().map(|(target, address)| format!("{target} {address}\n"));
            written = files::write(&self.address_book, lines.collect::<String>().as_bytes());
        });
        written
    }
}

/// Each `host:port` of a Service that leads to the port on which a pod serves.
fn targets(service: &Value, workload: &Workload) -> Vec<String> {
    let spec = &service["spec"];
    let labels = &workload.template()["metadata"]["labels"];
    if !spec["selector"].as_object().is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value)) {
        return Vec::new();
    }
    let name = format!("{}.{}", service.name(), workload.namespace());
    let address = spec["clusterIP"].as_str().filter(|address| *address != "None");
    let (port_name, number) = workload.port();
    let ports =
        items(&spec["ports"]).iter().filter(|port| port["targetPort"] == port_name || port["targetPort"] == number);
    let hosts = || address.into_iter().chain([name.as_str()]);
    ports.flat_map(|port| hosts().map(move |host| format!("{host}:{}", port["port"]))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::workload;

    #[test]
    fn the_book_has_the_services_that_select_a_pod_for_as_long_as_it_serves() {
        let service = |name, revision, address| {
            let ports = json!([{"port": 443, "targetPort": "grpc"}, {"port": 80, "targetPort": 8080}]);
            let selector = json!({"pkg.crossplane.io/revision": revision});
            json!({"metadata": {"name": name}, "spec": {"selector": selector, "clusterIP": address, "ports": ports}})
        };
        let services = [service("a", "f-1", "None"), service("b", "f-1", "10.96.0.9"), service("c", "f-2", "None")];
        let (temp, workload) = (tempfile::tempdir().unwrap(), workload(json!({}), json!([])));
        let routes = Routes::new(temp.path().join("book"));
        let book = || std::fs::read_to_string(temp.path().join("book")).unwrap();

        routes.register(&workload, &services, "127.0.0.1:7".parse().unwrap()).unwrap();
        assert_eq!(book(), "10.96.0.9:443 127.0.0.1:7\na.system:443 127.0.0.1:7\nb.system:443 127.0.0.1:7\n");
        routes.deregister(&workload);
        assert_eq!(book(), "");
    }
}
