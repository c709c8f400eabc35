//! Configs with a cloud `identity`, which only the real provider can use.
//!
//! One such config that is in use makes the real provider take over every Object, and that knows nothing of tenancy. So a tenant's
//! config counts only where the operator has allowed it.

use plumb_api::names::annotation::RUNTIME;
use plumb_api::package::Provider;
use plumb_client::{Object, Selector};
use plumb_managed::{ConfigName, Failure};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde::Deserialize;

use crate::api::config::{Identity, Spec};
use crate::api::{COLLECTION, Family, OBJECT, Specified};
use crate::settings::Permission;
use crate::{Settings, is_package, observed_target};

const CONFIGS: WatchSpec = WatchSpec { role: "ProviderConfig", predicate: Predicate::SpecOrMetadata };
const USERS: WatchSpec = WatchSpec { role: "ManagedResource", predicate: Predicate::SpecOrMetadata };
const PROVIDERS: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::SpecOrMetadata };

/// Names the first config that calls for the real provider. One that nothing uses does not.
pub(crate) async fn first_needed(
    settings: &Settings,
    ctx: &ReconcileContext,
) -> Result<Option<String>, ReconcileError> {
    for family in Family::ALL {
        for kind in family.config_kinds() {
            let api = ctx.cluster().api(&family.kind(kind)).await?;
            if api.is_namespaced() && !settings.allows_tenants(Permission::CloudIdentity) {
                continue;
            }
            for config in ctx.select(&api, Selector::default(), CONFIGS).await? {
                // One that cannot be read says so in its own status.
                let Ok(view) = config.view::<Specified<Spec>>() else { continue };
                if let Some(identity) = &view.spec.identity
                    && is_used(ctx, family, kind, &config).await?
                {
                    return Ok(Some(format!("{kind} {} has the identity {}", config.key(), identity.r#type)));
                }
            }
        }
    }
    Ok(None)
}

/// Whether an Object or a collection names a config. Once either is being deleted, that counts only for an Object that
/// has a target, which it could not otherwise delete.
async fn is_used(ctx: &ReconcileContext, family: Family, kind: &str, config: &Object) -> Result<bool, ReconcileError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct User {
        provider_config_ref: ConfigName,
    }
    let names_it = |user: &Object| {
        user.view::<Specified<User>>().is_ok_and(|user| {
            let named = &user.spec.provider_config_ref;
            named.kind() == kind && named.name == config.key().name()
        })
    };
    let has_target = |user: &Object| user.content().is_ok_and(|user| !observed_target(&user).is_null());
    let needs_it =
        |user: &Object| names_it(user) && (!(user.is_deleting() || config.is_deleting()) || has_target(user));
    for user_kind in [OBJECT, COLLECTION] {
        let api = ctx.cluster().api(&family.kind(user_kind)).await?;
        let in_reach = Selector { namespace: config.key().namespace().map(Into::into), ..Selector::default() };
        if ctx.select(&api, in_reach, USERS).await?.iter().any(|user| needs_it(user)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What the built-in says of a config with an identity, which is in the namespace of `tenant` if it has one.
pub(crate) async fn refusal(
    settings: &Settings,
    ctx: &ReconcileContext,
    tenant: Option<&str>,
    identity: &Identity,
) -> Failure {
    let unsupported = format!("spec.identity.type {} is not supported by the built-in", identity.r#type);
    let action = format!("call for the real provider, as {unsupported},");
    if let Err(violation) = settings.permit(tenant, Permission::CloudIdentity, &action) {
        return violation;
    }
    match demanding_provider(ctx).await {
        Err(error) => error.into(),
        Ok(Some(name)) => {
            let message = format!("{unsupported}: take {RUNTIME} off Provider {name}, and the real one takes over");
            Failure::terminal("UnsupportedIdentity", message)
        }
        Ok(None) => Failure::retryable(format!(
            "{unsupported}, so the real provider is to take over once the config is in use: see its Provider"
        )),
    }
}

/// A Provider that keeps the real one from taking over.
async fn demanding_provider(ctx: &ReconcileContext) -> Result<Option<String>, ReconcileError> {
    let api = ctx.cluster().api_of::<Provider>().await?;
    for object in ctx.select(&api, Selector::default(), PROVIDERS).await? {
        let Provider { metadata, spec, .. } = &*object.view::<Provider>()?;
        if is_package(&spec.package) && metadata.annotations.get(RUNTIME).is_some_and(|runtime| runtime == "builtin") {
            return Ok(Some(metadata.name.clone()));
        }
    }
    Ok(None)
}
