//! Which account and region an object's resource is in, and as whom to go there.

use std::sync::Arc;

use futures::TryFutureExt;
use plumb_api::names::ack::REGION;
use plumb_client::Key;
use plumb_managed::Failure;
use plumb_object::{Metadata, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use plumb_status::Condition;

use super::options::invalid_annotation;
use super::ownership::Ownership;
use super::{Shared, role_selector};
use crate::aws::{Aws, Destination};
use crate::model::Kind;
use crate::settings::{Settings, check_endpoint, check_region};

const DEFAULT_REGION: &str = "services.k8s.aws/default-region";
const ENDPOINT: &str = "services.k8s.aws/endpoint-url";
const ACCOUNT: &str = "services.k8s.aws/owner-account-id";
const TEAM: &str = "services.k8s.aws/team-id";
const ACCOUNT_MAP: &str = "ack-role-account-map";
const TEAM_MAP: &str = "ack-role-team-map";

/// Where a read may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Cache,
    /// The API server, for a decision that cannot be taken back, since a watch may lag.
    Server,
}

/// The metadata of the object's namespace. A change to it starts a reconcile.
pub(super) async fn namespace(ctx: &ReconcileContext, source: Source) -> Result<Arc<Metadata>, Failure> {
    let key = Key::named(ctx.object().key().namespace().unwrap_or_default());
    let watch = WatchSpec { role: "Namespace", predicate: Predicate::SpecOrMetadata };
    let read = async {
        let api = ctx.cluster().api(&TypeRef::new("v1", "Namespace")).await?;
        let current = if source == Source::Server { api.get(&key).await? } else { None };
        ctx.get_or_fetch(&api, &key, watch).await.map(|cached| current.or(cached))
    };
    let found =
        read.await.map_err(|error| Failure::from(error).while_trying_to(format_args!("read Namespace {key}")))?;
    Ok(found.map(|namespace| namespace.metadata()).unwrap_or_default())
}

/// Opens the session for an object. A resource cannot move, so once the status or the ownership annotations say where
/// it is, no other account or region is accepted.
pub(super) async fn open(
    ctx: &ReconcileContext,
    kind: &Kind,
    ownership: &Ownership,
    shared: &Shared,
    extra_conditions: &mut Vec<Condition>,
) -> Result<Aws, Failure> {
    let settings = &shared.settings;
    let object = ctx.object().content()?;
    let recorded = |field: &str| object["status"]["ackResourceMetadata"][field].as_str();
    let (annotated_account, annotated_region) = ownership.location().unzip();
    let account = recorded("ownerAccountID").or(annotated_account);
    // The namespace chooses the account and the region of a new resource for good.
    let namespace = namespace(ctx, if account.is_some() { Source::Cache } else { Source::Server }).await?;
    let region = region(&ctx.object().metadata(), &namespace, recorded("region").or(annotated_region), settings)?;
    let endpoint = annotation(&namespace, ENDPOINT).map(str::to_owned);
    if let Some(Err(why)) = endpoint.as_ref().map(|url| check_endpoint(url, settings.allows_plain_http)) {
        return Err(invalid_annotation(ENDPOINT, &format!("of the namespace is refused: {why}")));
    }
    let own = Destination { region, endpoint, role: None };
    let role = match &settings.role_maps {
        _ if settings.gates.role_selectors => role_selector::select(ctx, kind, &namespace, extra_conditions).await?,
        Some(system_namespace) => {
            RoleMaps { ctx, system_namespace, kind, shared }.role(&namespace, account, &own).await?
        }
        None => None,
    };
    let aws = shared.sessions.open(Destination { role, ..own }).await?;
    match account.filter(|recorded| *recorded != aws.account) {
        Some(recorded) => {
            let message =
                format!("the resource is in account {recorded}, but the credentials are of account {}", aws.account);
            Err(Failure::terminal("AccountMismatch", message))
        }
        None => Ok(aws),
    }
}

/// The resource's region. Defaults apply only to new objects, and a deletion uses the recorded region whatever the
/// annotation says.
fn region(
    object: &Metadata,
    namespace: &Metadata,
    recorded: Option<&str>,
    settings: &Settings,
) -> Result<String, Failure> {
    let (region, source) = match (recorded, annotation(object, REGION), annotation(namespace, DEFAULT_REGION)) {
        (Some(recorded), Some(stated), _) if stated != recorded && object.deletion_timestamp.is_none() => {
            let message = format!("the resource is in region {recorded}, but the annotation {REGION} says {stated:?}");
            return Err(Failure::terminal("RegionMismatch", message));
        }
        (Some(region), ..) | (None, Some(region), _) => (region, REGION),
        (None, None, default) => (default.unwrap_or(&settings.region), DEFAULT_REGION),
    };
    check_region(region).map_err(|why| invalid_annotation(source, &format!("is refused: {why}")))?;
    Ok(region.into())
}

fn annotation<'a>(metadata: &'a Metadata, key: &str) -> Option<&'a str> {
    metadata.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

/// The ConfigMaps that give roles to accounts and teams.
#[derive(Clone, Copy)]
struct RoleMaps<'a> {
    ctx: &'a ReconcileContext,
    system_namespace: &'a str,
    kind: &'a Kind,
    shared: &'a Shared,
}

impl RoleMaps<'_> {
    /// The role to assume, unless the process's `own` credentials will do.
    async fn role(
        self,
        namespace: &Metadata,
        recorded: Option<&str>,
        own: &Destination,
    ) -> Result<Option<String>, Failure> {
        if let Some(team) = annotation(namespace, TEAM).filter(|_| self.shared.settings.gates.team_roles) {
            return self.find(TEAM_MAP, team).await?.ok_or_else(|| self.missing_role(TEAM_MAP, team)).map(Some);
        }
        let own_account = || self.shared.sessions.open(own.clone()).map_ok(|aws| aws.account);
        match (annotation(namespace, ACCOUNT), recorded) {
            (Some(account), _) => match self.find(ACCOUNT_MAP, account).await? {
                None if own_account().await? != account => Err(self.missing_role(ACCOUNT_MAP, account)),
                role => Ok(role),
            },
            (None, Some(account)) if own_account().await? != account => self.find(ACCOUNT_MAP, account).await,
            (None, _) => Ok(None),
        }
    }

    async fn find(self, map: &str, id: &str) -> Result<Option<String>, Failure> {
        let api = self.ctx.cluster().api(&TypeRef::new("v1", "ConfigMap")).await?;
        let watch = WatchSpec { role: "RoleMap", predicate: Predicate::Everything };
        let Some(map) = self.ctx.get_or_fetch(&api, &Key::new(Some(self.system_namespace), map), watch).await? else {
            return Ok(None);
        };
        let entries = &map.json()?["data"];
        let for_service = entries[format!("{}.{id}", self.kind.service)]
            .as_str()
            .filter(|_| self.shared.settings.gates.service_roles);
        Ok(for_service.or(entries[id].as_str()).map(|role| role.trim().into()))
    }

    fn missing_role(self, map: &str, id: &str) -> Failure {
        Failure::retryable(format!("ConfigMap {}/{map} has no role for {id:?}", self.system_namespace))
    }
}
