//! Gets a revision's package, and refuses one that must not be installed.

use std::collections::BTreeMap;

use plumb_api::names::{annotation, label};
use plumb_api::package::Revision;
use plumb_runtime::ReconcileError;
use plumb_xpkg::{Digest, Meta, Package, is_named_after};
use serde_json::{Map, Value, json};

use super::RevisionScope;
use crate::CROSSPLANE_VERSION;
use crate::error::{INVALID_PACKAGE, PackageError};
use crate::status::StatusFields;

/// On a revision: identifies the authorities against which its signature was last verified.
const VERIFIED: &str = "plumbline.dev/verified";

/// The digest that has been noted on a revision. One that Crossplane made has none until it is pulled again.
fn recorded_digest(revision: &Revision) -> Option<Digest> {
    // `kubectl replace` wipes the annotation, and a restore wipes the status.
    let recorded = revision.metadata.annotations.get(annotation::DIGEST).or(revision.status.digest.as_ref())?;
    recorded.parse().ok().filter(|digest| is_named_after(&revision.metadata.name, digest))
}

impl RevisionScope<'_> {
    /// The package, once its signature, its kind and its demands have been checked.
    pub(super) async fn content(&self, fields: &mut StatusFields) -> Result<Package, PackageError> {
        let digest = self.digest().await?;
        self.verify(Some(&digest)).await?;
        let package = self.source.pull(&digest).await?;
        let meta = package.meta();
        if meta.kind.to_string() != self.kind.name() {
            let why = format!("{} is a {} package, not a {}", self.revision.spec.image, meta.kind, self.kind);
            return Err(PackageError::Stalled(INVALID_PACKAGE, why));
        }
        if self.revision.spec.options.ignore_crossplane_constraints != Some(true) {
            let checked = meta.check_crossplane(CROSSPLANE_VERSION);
            checked.map_err(|error| PackageError::Stalled("IncompatiblePackage", error.to_string()))?;
        }
        self.copy_metadata(meta, &digest).await?;
        fields.set("digest", digest.as_str());
        fields.set("capabilities", &meta.capabilities);
        Ok(package)
    }

    /// Checks the signature if an ImageConfig asks for one, and again whenever it names other keys.
    pub(super) async fn verify(&self, known: Option<&Digest>) -> Result<(), PackageError> {
        let authorities = self.source.authorities().await?;
        let policy = Digest::of(format!("{authorities:?}").as_bytes());
        if authorities.is_empty()
            || self.revision.metadata.annotations.get(VERIFIED).is_some_and(|verified| verified == policy.hex())
        {
            return Ok(());
        }
        let digest = if let Some(digest) = known { digest.clone() } else { self.digest().await? };
        self.source.verify(&digest, &authorities).await?;
        let annotations = json!({VERIFIED: policy.hex(), annotation::DIGEST: digest.as_str()});
        self.ctx.patch_object(json!({"metadata": {"annotations": annotations}})).await?;
        Ok(())
    }

    /// The digest of the revision's image. For one that Crossplane made, only the digits in its name tell whether its
    /// tag has moved.
    async fn digest(&self) -> Result<Digest, PackageError> {
        if let Some(digest) = recorded_digest(self.revision) {
            return Ok(digest);
        }
        let digest = self.source.resolve().await?;
        if is_named_after(&self.revision.metadata.name, &digest) {
            return Ok(digest);
        }
        let (image, kind) = (&self.source.image_settings.image, self.kind);
        let why = format!(
            "{image} has moved to {digest} since this revision was made: name a digest in the {kind}'s spec.package"
        );
        Err(PackageError::Stalled("TagMoved", why))
    }

    /// The digest that its pods are to run. This reconcile may have only just recorded it.
    pub(super) fn checked_digest(&self) -> Result<Option<Digest>, ReconcileError> {
        Ok(recorded_digest(&*self.ctx.object().view::<Revision>()?))
    }

    /// Copies a package's labels and annotations to its revision, except those that the package manager acts on.
    async fn copy_metadata(&self, meta: &Meta, digest: &Digest) -> Result<(), PackageError> {
        let own = &self.revision.metadata;
        let is_reserved =
            |key: &str| [label::PACKAGE, annotation::PAUSED].contains(&key) || key.starts_with("plumbline.dev/");
        let changed = |given: &BTreeMap<String, String>, present: &BTreeMap<_, _>| {
            let changed = given.iter().filter(|(key, value)| !is_reserved(key) && present.get(*key) != Some(*value));
            changed.map(|(key, value)| (key.clone(), json!(value))).collect::<Map<String, Value>>()
        };
        let (labels, mut annotations) =
            (changed(&meta.labels, &own.labels), changed(&meta.annotations, &own.annotations));
        if own.annotations.get(annotation::DIGEST).is_none_or(|recorded| recorded != digest.as_str()) {
            annotations.insert(annotation::DIGEST.into(), digest.as_str().into());
        }
        if !labels.is_empty() || !annotations.is_empty() {
            self.ctx.patch_object(json!({"metadata": {"labels": labels, "annotations": annotations}})).await?;
        }
        Ok(())
    }
}
