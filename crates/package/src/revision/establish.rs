//! Streams a package's objects into the cluster: once to check them all, and once more to write them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use plumb_api::crd;
use plumb_api::crd::{LossApproval, WOULD_DROP_VALUES, unaccepted};
use plumb_api::managed::Mrd;
use plumb_api::names::manager;
use plumb_api::package::{InstalledObject, PackageKind};
use plumb_api::xrd::Xrd;
use plumb_client::{Api, ApiError, Key, LOSS_POLL, Object};
use plumb_object::{Kind, ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::ReconcileContext;
use plumb_xpkg::Package;
use serde_json::{Value, json};

use super::losses;
use super::objects::{Ownership, WEBHOOK_KINDS, merged_with_live};
use crate::Shared;

use crate::error::{INVALID_PACKAGE, PackageError};
use crate::permanent_owner::{PROTECTED_KINDS, needs_permanent_owner};

/// The objects of one package, and the revision that is to own them.
pub(super) struct Establisher<'a> {
    pub(super) ctx: &'a ReconcileContext,
    pub(super) shared: &'a Shared,
    pub(super) package: &'a Package,
    pub(super) ownership: Ownership<'a>,
    /// Whether the revision may start while objects cannot be read, since its own pod is to serve their webhook.
    pub(super) may_start_unchecked: bool,
    /// The fields that a built-in will have emptied before the objects are written.
    pub(super) cleaned_fields: &'a [&'a str],
}

/// One object of a package, with what the cluster has of that name.
struct Item {
    api: Api,
    key: Key,
    desired: Value,
    live: Option<Arc<Object>>,
}

/// Those of a package's objects that the cluster already has just as they should be, by kind and name.
type Unchanged = BTreeSet<(String, Key)>;

/// What a check has found out about the writes that are to follow.
#[derive(Default)]
pub(super) struct Writes {
    unchanged: Unchanged,
    /// The CRDs that must stay as they are until their objects can be read again.
    pub(super) postponed: BTreeSet<Key>,
}

/// The outcome of checking one object.
struct Checked {
    /// Its kind and name, if the cluster has it just so.
    unchanged: Option<(String, Key)>,
    losses: Vec<LossApproval>,
    /// Its name, if it is a CRD that cannot be checked yet.
    postponed: Option<Key>,
}

impl Establisher<'_> {
    /// Asks the API server whether it would take every object, and whether values would be lost. Nothing is written.
    pub(super) async fn check(&self) -> Result<Writes, PackageError> {
        for kind in WEBHOOK_KINDS {
            if self.package.contents().iter().filter(|entry| entry.kind == kind).count() > 1 {
                return Err(PackageError::Stalled(INVALID_PACKAGE, format!("it has more than one {kind}")));
            }
        }
        let (mut writes, mut losses) = (Writes::default(), Vec::new());
        for checked in self.for_each_object("its objects to be checked", |item| self.check_one(item)).await? {
            writes.unchanged.extend(checked.unchanged);
            writes.postponed.extend(checked.postponed);
            losses.extend(checked.losses);
        }
        if let Some(why) = unaccepted(&losses) {
            self.ctx.run_again_within(LOSS_POLL);
            return Err(PackageError::Stalled(WOULD_DROP_VALUES, why));
        }
        Ok(writes)
    }

    /// Creates or replaces every object that has been checked, and takes control of it.
    pub(super) async fn establish(&self, writes: &Writes) -> Result<Vec<InstalledObject>, PackageError> {
        self.for_each_object("its objects to be written", |item| self.write_one(item, writes)).await.map(sorted)
    }

    /// Becomes an owner of those objects that exist, and leaves their content and their controller alone.
    pub(super) async fn add_as_owner(&self) -> Result<Vec<InstalledObject>, PackageError> {
        self.check().await?;
        self.for_each_object("its objects to be claimed", |item| self.add_as_owner_of(item)).await.map(sorted)
    }

    /// Does some work on every object. Results come in the package's order, so that the same fault is reported each
    /// time.
    async fn for_each_object<T, F>(&self, what: &str, work: impl Fn(Item) -> F) -> Result<Vec<T>, PackageError>
    where
        F: Future<Output = Result<T, PackageError>>,
    {
        let at_once = self.shared.settings.max_concurrent_package_establishers.into();
        let work = &work;
        let results = self.package.stream().map(|object| async move {
            let _permit = self.shared.establishers.acquire().await;
            let Some(item) = self.observe(object?).await? else { return Ok::<_, PackageError>(None) };
            work(item).await.map(Some)
        });
        let results: Vec<_> = self.ctx.await_writes(what, results.buffered(at_once).try_collect()).await?;
        Ok(results.into_iter().flatten().collect())
    }

    async fn observe(&self, object: Value) -> Result<Option<Item>, PackageError> {
        let desired = self.ownership.desired(object).map_err(|why| PackageError::Stalled(INVALID_PACKAGE, why))?;
        let Some(desired) = desired else { return Ok(None) };
        let r#type = desired.type_ref();
        let key = Key::named(desired.name());
        let found = async {
            let api = self.ctx.cluster().api(&r#type).await?;
            Ok((api.get(&key).await?, api))
        };
        let (live, api) = found.await.map_err(|error| match error {
            ApiError::UnknownKind { .. } | ApiError::Malformed(_) => {
                PackageError::invalid_object(&r#type.kind, &key, &error)
            }
            error => error.into(),
        })?;
        // A function's CRDs only describe its input, so a fork that ships the same ones runs without them.
        let is_foreign =
            |live: &Arc<Object>| self.ownership.other_controller(&live.metadata().owner_references).is_some();
        if self.ownership.kind == PackageKind::Function && live.as_ref().is_some_and(is_foreign) {
            return Ok(None);
        }
        Ok(Some(Item { api, key, desired, live }))
    }

    async fn check_one(&self, item: Item) -> Result<Checked, PackageError> {
        let mut losses: Vec<LossApproval> = match (item.api.r#type().kind.as_str(), &item.live) {
            (Mrd::KIND, _) => self.check_crd_of(&item).await?.into_iter().collect(),
            (Xrd::KIND, Some(live)) => losses::of_xrd(self.ctx, &item.desired, live).await?,
            (crd::KIND, Some(live)) => self.loss_of(&item.desired, live, crd::KIND, live).await?.into_iter().collect(),
            _ => Vec::new(),
        };
        // The conversion webhook stopped with the last revision, and returns only if this one gets to run. Until then a
        // CRD is not written, and an MRD keeps its CRD as it is by itself.
        let awaits_own_webhook = self.may_start_unchecked
            && item.desired["spec"]["conversion"]["strategy"] == "Webhook"
            && item.api.r#type().kind != Xrd::KIND
            && losses.iter().any(LossApproval::is_worst_case)
            && unaccepted(&losses).is_some();
        let mut postponed = None;
        if awaits_own_webhook {
            losses.clear();
            postponed = (item.api.r#type().kind == crd::KIND).then(|| item.key.clone());
        }
        Ok(Checked { unchanged: self.dry_run_one(item).await?, losses, postponed })
    }

    async fn loss_of(
        &self,
        desired: &Value,
        stored: &Object,
        kind: &str,
        definition: &Object,
    ) -> Result<Option<LossApproval>, PackageError> {
        let stored = losses::without(stored.content()?, self.cleaned_fields);
        Ok(losses::of_crd(self.ctx, desired, &stored, kind, definition).await?)
    }

    /// Returns its kind and name if writing it would change nothing.
    async fn dry_run_one(&self, item: Item) -> Result<Option<(String, Key)>, PackageError> {
        let (api, key, live) = (item.api.clone(), item.key.clone(), item.live.clone());
        let (kind, object) = (&api.r#type().kind, self.to_write(item)?);
        let tried = match &live {
            Some(_) => api.try_replace(&key, &object).await,
            None => api.try_create(&object).await,
        };
        drop(object);
        match tried {
            Ok(tried) => Ok(live.filter(|live| is_same(live, &tried)).map(|_| (kind.clone(), key))),
            // Another writer was faster, which says nothing against the package.
            Err(error) if error.is_conflict() => Ok(None),
            Err(error) => Err(PackageError::refused_object(kind, &key, &error)),
        }
    }

    /// Dry-runs the CRD that an MRD would become, if that CRD exists. Nothing else checks the schema before it is
    /// served.
    async fn check_crd_of(&self, item: &Item) -> Result<Option<LossApproval>, PackageError> {
        let Item { key, desired, .. } = item;
        let api = self.ctx.cluster().api(&TypeRef::new(crd::API_VERSION, crd::KIND)).await?;
        let Some(live) = api.get(key).await? else { return Ok(None) };
        self.refuse_foreign(crd::KIND, &live)?;
        let definition: Mrd =
            plumb_api::decode(desired).map_err(|error| PackageError::invalid_object(crd::KIND, key, &error))?;
        let mut crd = definition.into_crd();
        crd["metadata"] = json!({"name": key.name()});
        api.try_apply(manager::MANAGED, &crd)
            .await
            .map_err(|error| PackageError::refused_object(crd::KIND, key, &error))?;
        // Without a definition there is nothing to accept a loss on. The new one will ask for itself.
        let Some(definition) = &item.live else { return Ok(None) };
        self.loss_of(&crd, &live, Mrd::KIND, definition).await
    }

    async fn write_one(&self, mut item: Item, writes: &Writes) -> Result<InstalledObject, PackageError> {
        const MAX_CONFLICTS: usize = 5;
        let (api, key) = (item.api.clone(), item.key.clone());
        let kind = &api.r#type().kind;
        let is_postponed = kind == crd::KIND && writes.postponed.contains(&key);
        if is_postponed || (item.live.is_some() && writes.unchanged.contains(&(kind.clone(), key.clone()))) {
            return Ok(installed(&api, &key, item.live.as_deref()));
        }
        let mut conflicts = 0;
        loop {
            let exists = item.live.is_some();
            let again = Item { api: api.clone(), key: key.clone(), desired: item.desired.clone(), live: None };
            let object = self.to_write(std::mem::replace(&mut item, again))?;
            let result = if exists { api.replace(&key, &object).await } else { api.create(&object).await };
            match result {
                Ok(written) => return Ok(installed(&api, &key, Some(&written))),
                // The revision before this one is letting go of the same objects.
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => item.live = api.get(&key).await?,
                Err(error) => return Err(PackageError::refused_object(kind, &key, &error)),
            }
            conflicts += 1;
        }
    }

    async fn add_as_owner_of(&self, Item { api, key, live, .. }: Item) -> Result<InstalledObject, PackageError> {
        if let Some(live) = &live {
            set_owners(&api, live, &self.ownership.owners(&live.metadata().owner_references, false)).await?;
        }
        Ok(installed(&api, &key, live.as_deref()))
    }

    fn to_write(&self, Item { api, mut desired, live, .. }: Item) -> Result<Value, PackageError> {
        let mut present = Vec::new();
        if let Some(live) = live {
            self.refuse_foreign(&api.r#type().kind, &live)?;
            present.clone_from(&live.metadata().owner_references);
            desired = merged_with_live(desired, &*live.json()?);
        }
        let mut owners = self.ownership.owners(&present, true);
        if PROTECTED_KINDS.contains(&api.r#type().kind.as_str()) && needs_permanent_owner(&owners) {
            owners.push(self.ownership.permanent_owner.clone());
        }
        desired.set_metadata("ownerReferences", json!(owners));
        Ok(desired)
    }

    /// Fails if another package controls the object. The failure is retried, since nothing tells when that one lets go.
    fn refuse_foreign(&self, kind: &str, live: &Object) -> Result<(), PackageError> {
        let metadata = live.metadata();
        let Some(other_controller) = self.ownership.other_controller(&metadata.owner_references) else { return Ok(()) };
        Err(PackageError::Failed(format!(
            "{kind} {} is controlled by {} {}",
            live.key(),
            other_controller.kind,
            other_controller.name
        )))
    }
}

pub(super) async fn set_owners(api: &Api, live: &Object, owners: &[OwnerReference]) -> Result<(), PackageError> {
    if owners != live.metadata().owner_references {
        let written = api.merge(live, json!({"metadata": {"ownerReferences": owners}})).await;
        written.map_err(|error| PackageError::from_write(format!("{} {}", api.r#type().kind, live.key()), &error))?;
    }
    Ok(())
}

/// Whether a dry run changed nothing. The metadata holds the generation, which any change of content would have moved.
fn is_same(live: &Object, tried: &Object) -> bool {
    live.metadata() == tried.metadata()
}

fn installed(api: &Api, key: &Key, object: Option<&Object>) -> InstalledObject {
    let TypeRef { api_version, kind } = api.r#type().clone();
    InstalledObject { api_version, kind, name: key.name().into(), uid: object.map(|object| object.uid().into()) }
}

/// Sorts as Crossplane does, so that neither rewrites the other's list.
fn sorted(mut objects: Vec<InstalledObject>) -> Vec<InstalledObject> {
    objects.sort_by_cached_key(|object| {
        std::cmp::Reverse(format!("{},{}/{}", object.api_version, object.kind, object.name))
    });
    objects
}
