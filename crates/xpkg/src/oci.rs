//! The JSON documents that describe an image.
//!
//! These are not `oci-spec`'s types, which write annotations in random order, so that equal packages would get
//! different digests, and which require fields that some builders leave out.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Digest, Limits};

/// The key under which a layer's part in a package is stated.
pub(crate) const ROLE: &str = "io.crossplane.xpkg";
/// The role of the layer that holds `package.yaml`.
pub(crate) const BASE: &str = "base";

pub(crate) const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub(crate) const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";

/// An image's manifest or, if it has `manifests`, an index of images.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifest {
    pub(crate) schema_version: u32,
    pub(crate) media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) config: Option<Descriptor>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(crate) layers: Vec<Descriptor>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(crate) manifests: Vec<Descriptor>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
}

/// Points at a blob or a manifest.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    pub(crate) media_type: String,
    pub(crate) size: u64,
    pub(crate) digest: Digest,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) platform: Option<Platform>,
}

/// What an image runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Platform {
    /// Such as `linux`.
    pub os: String,
    /// Such as `amd64`.
    pub architecture: String,
}

/// What a container of an image runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Process {
    /// The program and its first arguments.
    #[serde(deserialize_with = "or_default")]
    pub entrypoint: Vec<String>,
    /// The arguments that a container's own replace.
    #[serde(deserialize_with = "or_default")]
    pub cmd: Vec<String>,
    /// Variables, as `NAME=value`.
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<String>,
    /// Where it starts. Empty stands for the root.
    #[serde(deserialize_with = "or_default")]
    pub working_dir: String,
    /// Whom it runs as.
    #[serde(deserialize_with = "or_default")]
    pub user: String,
}

/// What we read of an image's config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    #[serde(flatten)]
    pub(crate) platform: Platform,
    #[serde(rename = "config", deserialize_with = "or_default")]
    pub(crate) process: Process,
}

/// Reads `null` as the default, since Go writes an empty list or map that way.
pub(crate) fn or_default<'a, D: Deserializer<'a>, T: Default + Deserialize<'a>>(
    input: D,
) -> std::result::Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::invalid(format!("{what} is malformed: {}", quoted(&error.to_string()))))
}

impl Descriptor {
    pub(crate) fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self { media_type: media_type.into(), size, digest, annotations: BTreeMap::new(), platform: None }
    }
}

impl Manifest {
    pub(crate) fn new(media_type: &str) -> Self {
        Self { schema_version: 2, media_type: media_type.into(), ..Self::default() }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        // It holds nothing that JSON cannot.
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The images of an index. Builders list their attestations among them, for the platform `unknown`.
    pub(crate) fn images(&self) -> impl Iterator<Item = &Descriptor> {
        self.manifests.iter().filter(|image| image.platform.as_ref().is_none_or(|platform| platform.os != "unknown"))
    }

    pub(crate) fn parse(bytes: &[u8], limits: &Limits) -> Result<Self> {
        let manifest: Self = parse("the manifest", bytes)?;
        if manifest.schema_version != 2 {
            return Err(Error::invalid("the manifest is not of schema version 2"));
        }
        if manifest.layers.len() > limits.layers {
            return Err(Error::too_many("the image", limits.layers, "layers"));
        }
        Ok(manifest)
    }

    /// The layer that is annotated as holding the package.
    pub(crate) fn base_layer(&self) -> Result<Option<&Descriptor>> {
        let mut bases = self.layers.iter().filter(|layer| layer.annotations.get(ROLE).is_some_and(|role| role == BASE));
        match (bases.next(), bases.next()) {
            (base, None) => Ok(base),
            _ => Err(Error::invalid(format!("more than one layer is annotated `{ROLE}: {BASE}`"))),
        }
    }

    /// The image of this index for a platform. Without one any will do, since all hold the same package.
    pub(crate) fn choose(&self, wanted: Option<&Platform>) -> Result<&Descriptor> {
        let usual = Platform { os: "linux".into(), architecture: "amd64".into() };
        let exact = self.images().find(|image| image.platform.as_ref() == Some(wanted.unwrap_or(&usual)));
        let unspecific = |image: &&Descriptor| {
            wanted.is_none() || image.platform.as_ref().is_none_or(|platform| platform.os.is_empty())
        };
        exact.or_else(|| self.images().find(unspecific)).ok_or_else(|| {
            let offered = Vec::from_iter(self.images().filter_map(|image| Some(image.platform.as_ref()?.to_string())));
            let (wanted, offered) = (wanted.unwrap_or(&usual), quoted(&offered.join(", ")));
            Error::new(ErrorKind::NotFound, format!("there is no image for {wanted}, only for {offered}"))
        })
    }
}

impl Platform {
    /// This machine.
    pub fn host() -> Self {
        let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
        Self { os: os.into(), ..Self::linux() }
    }

    /// What containers on this machine run on.
    pub fn linux() -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "x86" => "386",
            "powerpc64" => "ppc64le",
            other => other,
        };
        Self { os: "linux".into(), architecture: architecture.into() }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)
    }
}
