//! What a package says of itself, and what each kind of package may hold.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use plumb_api::manifest::Manifest;
use plumb_object::{Metadata, TypeRef};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, quoted};
use crate::{Constraint, Version};

const GROUP: &str = "meta.pkg.crossplane.io";

/// A group, a kind and its versions.
type Allowed = (&'static str, &'static str, &'static [&'static str]);

const CRD: Allowed = ("apiextensions.k8s.io", "CustomResourceDefinition", &["v1", "v1beta1"]);
const IN_PROVIDERS: &[Allowed] = &[
    CRD,
    ("apiextensions.crossplane.io", "ManagedResourceDefinition", &["v1alpha1"]),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", &["v1"]),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", &["v1"]),
];
const IN_CONFIGURATIONS: &[Allowed] = &[
    ("apiextensions.crossplane.io", "CompositeResourceDefinition", &["v1", "v2"]),
    ("apiextensions.crossplane.io", "Composition", &["v1"]),
    ("apiextensions.crossplane.io", "ManagedResourceActivationPolicy", &["v1alpha1"]),
    ("ops.crossplane.io", "Operation", &["v1alpha1"]),
    ("ops.crossplane.io", "CronOperation", &["v1alpha1"]),
    ("ops.crossplane.io", "WatchOperation", &["v1alpha1"]),
];

/// The three kinds of packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum PackageKind {
    /// A controller and its CRDs.
    Provider,
    /// A step of pipelines, and the CRDs of its input.
    Function,
    /// XRDs and Compositions.
    Configuration,
}

/// A package's `crossplane.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Meta {
    /// What kind of package it is.
    pub kind: PackageKind,
    /// The name that its author gave it.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// The range of Crossplane's versions that it works with.
    pub crossplane: Option<String>,
    /// The packages that it needs.
    pub depends_on: Vec<Dependency>,
    /// What it can do, as written.
    pub capabilities: Vec<String>,
}

/// A package that another needs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Dependency {
    /// Its kind.
    pub kind: PackageKind,
    /// The API version to install it with, unless it is written in the older, short form.
    pub api_version: Option<String>,
    /// Its registry and repository.
    pub package: String,
    /// A range of versions, or a digest.
    pub version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMeta {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    crossplane: Option<CrossplaneConstraint>,
    depends_on: Vec<RawDependency>,
    capabilities: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct CrossplaneConstraint {
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawDependency {
    api_version: Option<String>,
    kind: Option<PackageKind>,
    package: Option<String>,
    provider: Option<String>,
    configuration: Option<String>,
    function: Option<String>,
    version: String,
}

impl Meta {
    /// Whether a manifest is a package's description of itself.
    pub fn is_in(manifest: &Manifest) -> bool {
        manifest.type_ref().group() == GROUP
    }

    /// Reads a package's description of itself.
    pub fn read(manifest: &Manifest) -> std::result::Result<Self, plumb_api::manifest::Error> {
        let r#type = manifest.type_ref();
        let kind = match (r#type.kind.as_str(), r#type.version()) {
            ("Provider", "v1" | "v1alpha1") => PackageKind::Provider,
            ("Configuration", "v1" | "v1alpha1") => PackageKind::Configuration,
            ("Function", "v1" | "v1beta1") => PackageKind::Function,
            _ => {
                return Err(
                    manifest.error("kind", format!("must be Provider, Function or Configuration of {GROUP}/v1"))
                );
            }
        };
        let RawMeta { metadata: Metadata { name, labels, annotations, .. }, spec } = manifest.decode()?;
        let crossplane = spec.crossplane.map(|core| core.version);
        if let Some(Err(error)) = crossplane.as_deref().map(Constraint::from_str) {
            return Err(manifest.error("spec.crossplane.version", error));
        }
        let read = |(index, written): (usize, RawDependency)| {
            let problem =
                "needs `apiVersion`, `kind` and `package`, or one of `provider`, `function` and `configuration`";
            written.complete().ok_or_else(|| manifest.error(&format!("spec.dependsOn[{index}]"), problem))
        };
        let depends_on = spec.depends_on.into_iter().enumerate().map(read).collect::<std::result::Result<_, _>>()?;
        let implied = || if kind == PackageKind::Function { vec!["composition".into()] } else { Vec::new() };
        let capabilities = spec.capabilities.unwrap_or_else(implied);
        Ok(Self { kind, name, labels, annotations, crossplane, depends_on, capabilities })
    }

    /// Whether it has a capability, whatever the case and the punctuation.
    pub fn has_capability(&self, name: &str) -> bool {
        plumb_api::package::has_capability(&self.capabilities, name)
    }

    /// Refuses a version of Crossplane that it does not work with.
    pub fn check_crossplane(&self, version: &str) -> Result<()> {
        match &self.crossplane {
            Some(range) if !range.parse::<Constraint>()?.allows(&version.parse::<Version>()?) => Err(Error::invalid(
                format!("the package needs Crossplane {}, and Plumbline stands in for {version}", quoted(range)),
            )),
            _ => Ok(()),
        }
    }
}

impl RawDependency {
    fn complete(self) -> Option<Dependency> {
        let Self { api_version, kind, package, provider, configuration, function, version } = self;
        if let (Some(_), Some(kind), Some(package)) = (&api_version, kind, package) {
            return Some(Dependency { kind, api_version, package, version });
        }
        let short = [
            (PackageKind::Configuration, configuration),
            (PackageKind::Provider, provider),
            (PackageKind::Function, function),
        ];
        let (kind, package) = short.into_iter().find_map(|(kind, package)| Some((kind, package?)))?;
        Some(Dependency { kind, api_version: None, package, version })
    }
}

impl PackageKind {
    /// Its name in Kubernetes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Provider => "Provider",
            Self::Function => "Function",
            Self::Configuration => "Configuration",
        }
    }

    /// Why a package of this kind may not hold an object, if it may not.
    pub(crate) fn check_kind(self, r#type: &TypeRef) -> Option<String> {
        let allowed = match self {
            Self::Provider => IN_PROVIDERS,
            Self::Function => &[CRD],
            Self::Configuration => IN_CONFIGURATIONS,
        };
        let fits = |(group, kind, versions): &Allowed| {
            r#type.group() == *group && r#type.kind == *kind && versions.contains(&r#type.version())
        };
        (!allowed.iter().any(fits)).then(|| {
            let kinds = Vec::from_iter(allowed.iter().map(|(_, kind, _)| *kind)).join(", ");
            format!("a {self} package may not hold {}; it may hold {kinds}", quoted(&r#type.to_string()))
        })
    }
}

impl FromStr for PackageKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = [Self::Provider, Self::Function, Self::Configuration]
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::invalid(format!("{} is not provider, function or configuration", quoted(text))))
    }
}

impl fmt::Display for PackageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
