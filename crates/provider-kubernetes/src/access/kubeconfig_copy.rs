//! A copy of a config's kubeconfig, with which its Objects can still be deleted after its Secret has gone.
//!
//! Deleting a namespace, or a release, removes the Secret in no fixed order with the Objects. A finalizer on the Secret
//! would keep it too, but would block everyone who rotates it by deleting it. The copy is in Plumbline's namespace, has no
//! owner that a foreground deletion could follow, and is deleted just before the config goes.

use std::sync::Arc;

use plumb_api::names::label::KUBECONFIG_COPY;
use plumb_api::names::manager;
use plumb_client::{Api, Key, Object, Propagation};
use plumb_managed::hidden::digest;
use plumb_managed::{Failure, secret_entry};
use plumb_object::{ObjectExt, TypeRef};
use plumb_runtime::ReconcileContext;
use serde_json::json;

use super::SECRETS;
use crate::Context;
use crate::api::Specified;
use crate::api::config::{Credentials, SecretKey, Source, Spec};

/// Brings the copy up to date for a config whose credentials have loaded.
pub(crate) async fn sync(context: &Context, ctx: &ReconcileContext, config: &Object) -> Result<(), Failure> {
    let api = secrets(ctx).await?;
    let key = key_of(context, config)?;
    let view: Arc<Specified<Spec>> = config.view()?;
    let Credentials { source: Source::Secret, secret_ref: Some(entry), .. } = &view.spec.credentials else {
        if let Some(copy) = ctx.get(&api, &key, SECRETS).await? {
            api.delete(&copy, Propagation::Background).await?;
        }
        return Ok(());
    };
    let Some(original) = ctx.get(&api, &Key::new(Some(&entry.namespace), &entry.name), SECRETS).await? else {
        return Ok(());
    };
    let copy = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": key.name(),
            "namespace": key.namespace(),
            "labels": {KUBECONFIG_COPY: "true"},
            "annotations": {KUBECONFIG_COPY: name_of(config)?},
        },
        "data": {entry_for(entry): original.content()?["data"][&entry.key]},
    });
    if let Some(live) = ctx.get(&api, &key, SECRETS).await?
        && !ctx.would_change(&api, manager::CROSSPLANE, &copy, &live).await?
    {
        return Ok(());
    }
    ctx.apply(&api, manager::CROSSPLANE, &copy).await?;
    // Read back, so that the write does not start another reconcile.
    ctx.get(&api, &key, SECRETS).await?;
    Ok(())
}

/// The kubeconfig that this entry of the config's Secret had when it was last copied.
pub(super) async fn read(
    context: &Context,
    ctx: &ReconcileContext,
    config: &Object,
    entry: &SecretKey,
) -> Result<Option<Vec<u8>>, Failure> {
    let Some(copy) = ctx.get(&secrets(ctx).await?, &key_of(context, config)?, SECRETS).await? else {
        return Ok(None);
    };
    Ok(secret_entry(&*copy.content()?, &entry_for(entry)))
}

/// Deletes the copy of a config that nothing needs any more.
pub(crate) async fn discard(context: &Context, ctx: &ReconcileContext, config: &Object) -> Result<(), Failure> {
    let api = secrets(ctx).await?;
    if let Some(copy) = api.get(&key_of(context, config)?).await? {
        api.delete(&copy, Propagation::Background).await?;
    }
    Ok(())
}

async fn secrets(ctx: &ReconcileContext) -> Result<Api, Failure> {
    Ok(ctx.cluster().api(&TypeRef::new("v1", "Secret")).await?)
}

fn key_of(context: &Context, config: &Object) -> Result<Key, Failure> {
    Ok(Key::new(Some(&context.namespace), &format!("kubeconfig-copy-{}", digest(&name_of(config)?))))
}

/// A config's kind and key. No two configs share both: of those without a namespace, each family has a kind of its own.
fn name_of(config: &Object) -> Result<String, Failure> {
    Ok(format!("{} {}", config.content()?.kind(), config.key()))
}

/// The key in the copy. It depends on the source, so that a config which is pointed at another Secret is not given the
/// old cluster.
fn entry_for(source: &SecretKey) -> String {
    digest(&format!("{}/{}/{}", source.namespace, source.name, source.key))
}
