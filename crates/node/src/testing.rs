//! A Deployment as the package manager makes it.

use serde_json::{Value, json};

use crate::workload::Workload;

pub(crate) fn workload(container: Value, volumes: Value) -> Workload {
    let owner =
        json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "FunctionRevision", "name": "f-1", "controller": true});
    let deployment = json!({
        "metadata": {"name": "f-1", "namespace": "system", "uid": "u", "generation": 3, "ownerReferences": [owner]},
        "spec": {"template": {
            "metadata": {"labels": {"pkg.crossplane.io/function": "f", "pkg.crossplane.io/revision": "f-1"}},
            "spec": {"containers": [container], "volumes": volumes},
        }},
    });
    Workload::of(&deployment).unwrap()
}
