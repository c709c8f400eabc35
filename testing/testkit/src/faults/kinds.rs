//! The kinds that workloads are made of. Knowing their paths spares the harness discovery, which faults disturb.

use serde_json::Value;

use crate::Object;
use crate::object::text;

/// Every scenario lives here, as making and deleting a namespace costs more than a whole schedule.
pub(super) const NAMESPACE: &str = "faults";
pub(super) const GROUP: &str = "faults.example.org";
pub(super) const PLATFORM: &str = "faults.example.org/v1";
pub(super) const OBJECTS: &str = "kubernetes.m.crossplane.io/v1alpha1";

pub(super) const PACKAGES: &str = "pkg.crossplane.io/v1";

/// Who writes a kind's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StatusWriter {
    /// `plumb run`, as that of a composite or a claim.
    Composer,
    /// `plumb run`, otherwise.
    Plumb,
    Aws,
    /// The harness, or nobody.
    Other,
}

#[derive(Debug)]
pub(super) struct Kind {
    pub(super) api_version: &'static str,
    pub(super) name: &'static str,
    pub(super) plural: &'static str,
    pub(super) status_writer: StatusWriter,
    is_namespaced: bool,
}

const fn kind(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    status_writer: StatusWriter,
) -> Kind {
    Kind { api_version, name, plural, status_writer, is_namespaced: true }
}

pub(super) const KINDS: &[Kind] = &[
    kind(PLATFORM, "App", "apps", StatusWriter::Composer),
    kind(PLATFORM, "Store", "stores", StatusWriter::Composer),
    Kind { is_namespaced: false, ..kind(PLATFORM, "XStore", "xstores", StatusWriter::Composer) },
    kind(OBJECTS, "Object", "objects", StatusWriter::Plumb),
    kind(OBJECTS, "ProviderConfigUsage", "providerconfigusages", StatusWriter::Other),
    Kind { is_namespaced: false, ..kind(PACKAGES, "Configuration", "configurations", StatusWriter::Plumb) },
    Kind {
        is_namespaced: false,
        ..kind(PACKAGES, "ConfigurationRevision", "configurationrevisions", StatusWriter::Plumb)
    },
    Kind {
        is_namespaced: false,
        ..kind("apiextensions.crossplane.io/v1", "Composition", "compositions", StatusWriter::Plumb)
    },
    kind("parts.example.org/v1", "Widget", "widgets", StatusWriter::Other),
    kind("v1", "ConfigMap", "configmaps", StatusWriter::Other),
    kind("v1", "Secret", "secrets", StatusWriter::Other),
    kind("batch/v1", "Job", "jobs", StatusWriter::Other),
    kind("sqs.services.k8s.aws/v1alpha1", "Queue", "queues", StatusWriter::Aws),
    kind("sns.services.k8s.aws/v1alpha1", "Topic", "topics", StatusWriter::Aws),
    kind("iam.services.k8s.aws/v1alpha1", "Role", "roles", StatusWriter::Aws),
    kind("dynamodb.services.k8s.aws/v1alpha1", "Table", "tables", StatusWriter::Aws),
];

impl Kind {
    pub(super) fn find(object: &Value) -> Option<&'static Self> {
        KINDS.iter().find(|kind| object["kind"] == kind.name && object["apiVersion"] == kind.api_version)
    }

    pub(super) fn of(object: &Value) -> &'static Self {
        Self::find(object).unwrap_or_else(|| panic!("no workload has the kind {}", text(&object["kind"])))
    }

    /// The path of its objects in all namespaces.
    pub(super) fn everywhere(&self) -> String {
        format!("{}/{}", self.root(), self.plural)
    }

    /// The path at which scenarios create its objects.
    pub(super) fn collection(&self) -> String {
        if self.is_namespaced {
            format!("{}/namespaces/{NAMESPACE}/{}", self.root(), self.plural)
        } else {
            self.everywhere()
        }
    }

    fn root(&self) -> String {
        format!("/{}/{}", if self.api_version.contains('/') { "apis" } else { "api" }, self.api_version)
    }
}

pub(super) fn path(object: &Value) -> String {
    format!("{}/{}", Kind::of(object).collection(), object.name())
}

/// An object's resource version, or a list's. With one etcd behind them all, they order writes across kinds.
pub(super) fn revision(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default()
}
