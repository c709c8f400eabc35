//! Which revisions a package should have, and which of them is active.

use std::sync::Arc;

use plumb_api::names::{annotation, label};
use plumb_api::package::{DesiredState, Package, PackageKind, Revision, RevisionSpec};
use plumb_object::{ObjectExt, OwnerReference, merge_patch};
use plumb_xpkg::Digest;
use serde_json::{Value, json};

use crate::status::has_passed_checks;

const DIGITS_IN_NAME: usize = 12;
const MAX_SECRET_NAME: usize = 253;

/// The revision that a package's spec asks for.
pub(super) struct Target {
    pub(super) name: String,
    /// Its digest, if that has just been resolved.
    pub(super) digest: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Create(Value),
    Patch(String, Value),
    Delete(String),
}

impl Step {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Create(revision) => revision.name(),
            Self::Patch(name, _) | Self::Delete(name) => name,
        }
    }
}

pub(crate) fn is_active(revision: &Revision) -> bool {
    revision.spec.desired_state == DesiredState::Active && revision.metadata.deletion_timestamp.is_none()
}

/// Whether the package controls a revision, or may adopt it: a restored backup has the names and not the owners.
pub(super) fn belongs(revision: &Revision, package: &Package) -> bool {
    if let Some(controller) = revision.metadata.controller() {
        return controller.uid == package.metadata.uid;
    }
    is_revision_name(&revision.metadata.name, &package.metadata.name)
}

/// Whether a name is one that a package manager gives to the revisions of this package.
pub(crate) fn is_revision_name(name: &str, package: &str) -> bool {
    let digits = name.rsplit('-').next().unwrap_or_default();
    let is_digest = digits.len() == DIGITS_IN_NAME && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_digest && name == plumb_xpkg::friendly_id(package, digits)
}

/// The revision that this very image was resolved to before, which spares the registry and keeps a tag from moving.
pub(super) fn known_revision<'a>(package: &Package, rewritten: &str, own: &'a [Arc<Revision>]) -> Option<&'a str> {
    let status = &package.status;
    // A restored package has no status, and its revisions say what it had resolved.
    if status.current_identifier.is_none() {
        let of_image = own.iter().filter(|revision| revision.spec.image == package.spec.package);
        let newest = of_image.max_by_key(|revision| revision.spec.revision)?;
        return is_active(newest).then_some(&newest.metadata.name);
    }
    let is_same = status.current_identifier.as_ref() == Some(&package.spec.package)
        && status.resolved_package.as_deref().is_none_or(|before| before == rewritten);
    let mut names = own.iter().map(|revision| revision.metadata.name.as_str());
    names.find(|name| is_same && status.current_revision.as_deref() == Some(name))
}

/// The name of the revision for a digest. One that exists keeps its name, however that was derived, since a new name
/// would replace its pods and their ServiceAccount. Crossplane 2.4 can leave several for one digest.
pub(super) fn name_for(package: &Package, digest: &Digest, own: &[Arc<Revision>]) -> String {
    let has_digest = |revision: &&Arc<Revision>| {
        let metadata = &revision.metadata;
        metadata.deletion_timestamp.is_none()
            && metadata.annotations.get(annotation::DIGEST).is_none_or(|recorded| recorded == digest.as_str())
            && plumb_xpkg::is_named_after(&metadata.name, digest)
    };
    match own.iter().filter(has_digest).max_by_key(|revision| (is_active(revision), revision.spec.revision)) {
        Some(revision) => revision.metadata.name.clone(),
        None => plumb_xpkg::friendly_id(&package.metadata.name, digest.hex()),
    }
}

/// The writes that bring a package's revisions in line with its spec.
///
/// A revision takes the place of another only once it has passed every check, so a bad upgrade stops nothing. The same
/// goes for the place of a built-in.
pub(super) fn plan(
    kind: PackageKind,
    package: &Package,
    target: &Target,
    own: &[Arc<Revision>],
    built_in_serves: bool,
) -> Vec<Step> {
    let current = own.iter().find(|revision| revision.metadata.name == target.name);
    let others: Vec<_> = own.iter().filter(|revision| revision.metadata.name != target.name).collect();
    let highest = others.iter().map(|revision| revision.spec.revision).max().unwrap_or_default();
    let number = current.map(|current| current.spec.revision).filter(|number| *number > highest);

    let mut spec = spec_for(kind, package, number.unwrap_or(highest.saturating_add(1)));
    let is_checked = current.is_some_and(|current| current.spec == spec && has_passed_checks(current));
    let is_first = !built_in_serves && !others.iter().any(|revision| is_active(revision));
    let was_active = current.is_some_and(|current| current.spec.desired_state == DesiredState::Active);
    let mut steps = Vec::new();
    if was_active || package.spec.activates_automatically() && (is_first || is_checked) {
        spec.desired_state = DesiredState::Active;
        steps = deactivate(own, &target.name);
    }
    steps.extend(write(kind, package, target, current.map(Arc::as_ref), &spec));
    steps.extend(beyond_history_limit(package, &others));
    steps
}

pub(super) fn deactivate(own: &[Arc<Revision>], except: &str) -> Vec<Step> {
    let active = own.iter().filter(|revision| is_active(revision) && revision.metadata.name != except);
    active
        .map(|revision| Step::Patch(revision.metadata.name.clone(), json!({"spec": {"desiredState": "Inactive"}})))
        .collect()
}

fn spec_for(kind: PackageKind, package: &Package, revision: i64) -> RevisionSpec {
    let secret = |suffix: &str| {
        let name = &package.metadata.name;
        format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_SECRET_NAME - suffix.len())])
    };
    RevisionSpec {
        desired_state: DesiredState::Inactive,
        image: package.spec.package.clone(),
        revision,
        runtime_config_ref: package.spec.runtime_config_ref.clone(),
        tls_server_secret_name: (kind != PackageKind::Configuration).then(|| secret("-tls-server")),
        tls_client_secret_name: (kind == PackageKind::Provider).then(|| secret("-tls-client")),
        options: package.spec.options.clone(),
    }
}

fn write(
    kind: PackageKind,
    package: &Package,
    target: &Target,
    live: Option<&Revision>,
    spec: &RevisionSpec,
) -> Option<Step> {
    let owner = OwnerReference::controlled_by(kind.package(), &package.metadata);
    let Some(live) = live else {
        let labels = json!({label::PACKAGE: package.metadata.name});
        let mut metadata = json!({"name": target.name, "labels": labels, "ownerReferences": [owner]});
        metadata["annotations"] = json!({annotation::DIGEST: target.digest});
        let r#type = kind.revision();
        let revision =
            json!({"apiVersion": r#type.api_version, "kind": r#type.kind, "metadata": metadata, "spec": spec});
        return Some(Step::Create(revision));
    };
    let patch = merge_patch::between(&json!({"spec": live.spec}), &json!({"spec": spec}))?;
    Some(Step::Patch(target.name.clone(), patch))
}

/// The inactive revisions beyond the limit. Those that never installed anything go before any that did.
fn beyond_history_limit(package: &Package, others: &[&Arc<Revision>]) -> Vec<Step> {
    let limit = package.spec.revision_history_limit.and_then(|limit| usize::try_from(limit).ok());
    let Some(limit) = limit.filter(|limit| *limit > 0) else { return Vec::new() };
    let mut past: Vec<_> = others
        .iter()
        .filter(|revision| !is_active(revision) && revision.metadata.deletion_timestamp.is_none())
        .collect();
    past.sort_by_key(|revision| (!revision.status.object_refs.is_empty(), revision.spec.revision));
    past.iter().rev().skip(limit).map(|revision| Step::Delete(revision.metadata.name.clone())).collect()
}

#[cfg(test)]
mod tests {
    use plumb_api::package::InstalledObject;
    use plumb_object::json::text;

    use super::*;
    use crate::status::{REVISION_HEALTHY, healthy};

    const KIND: PackageKind = PackageKind::Provider;

    fn package(policy: &str) -> Package {
        let spec = json!({"package": "r.example/p:v1", "revisionActivationPolicy": policy, "revisionHistoryLimit": 1});
        plumb_api::decode(&json!({"metadata": {"name": "p", "uid": "u"}, "spec": spec})).unwrap()
    }

    fn revision(number: i64, state: DesiredState, is_checked: bool) -> Arc<Revision> {
        let package = package("Automatic");
        let mut revision = Revision { spec: spec_for(KIND, &package, number), ..Revision::default() };
        revision.spec.desired_state = state;
        revision.metadata.name = format!("p-{number}");
        revision.metadata.owner_references.push(OwnerReference::controlled_by(KIND.package(), &package.metadata));
        revision.status.conditions.extend(is_checked.then(|| healthy(REVISION_HEALTHY)));
        revision.status.object_refs.extend(is_checked.then(InstalledObject::default));
        Arc::new(revision)
    }

    fn steps(policy: &str, target: &str, own: &[Arc<Revision>]) -> Vec<String> {
        let say = |step: Step| match &step {
            Step::Create(new) => format!("create {} {}", new["spec"]["revision"], text(&new["spec"]["desiredState"])),
            Step::Patch(name, patch) => format!("{name} {}", patch["spec"]),
            Step::Delete(name) => format!("delete {name}"),
        };
        plan(KIND, &package(policy), &Target { name: target.into(), digest: None }, own, false)
            .into_iter()
            .map(say)
            .collect()
    }

    #[test]
    fn an_upgrade_waits_for_its_checks_and_a_first_revision_does_not() {
        use DesiredState::{Active, Inactive};
        let running = || revision(1, Active, true);
        assert_eq!(steps("Automatic", "p-1", &[]), ["create 1 Active"]);
        assert_eq!(steps("Manual", "p-1", &[]), ["create 1 Inactive"]);
        assert_eq!(steps("Automatic", "p-1", &[running()]), [""; 0]);
        assert_eq!(steps("Automatic", "p-2", &[running()]), ["create 2 Inactive"]);
        assert_eq!(steps("Automatic", "p-2", &[running(), revision(2, Inactive, false)]), [""; 0]);
        assert_eq!(steps("Manual", "p-2", &[running(), revision(2, Inactive, true)]), [""; 0]);
        assert_eq!(
            steps("Automatic", "p-2", &[running(), revision(2, Inactive, true)]),
            [r#"p-1 {"desiredState":"Inactive"}"#, r#"p-2 {"desiredState":"Active"}"#]
        );
    }

    #[test]
    fn a_first_revision_waits_for_its_checks_while_a_built_in_serves() {
        let target = Target { name: "p-1".into(), digest: None };
        let activates = |own: &[Arc<Revision>]| {
            plan(KIND, &package("Automatic"), &target, own, true).iter().any(|step| match step {
                Step::Create(written) | Step::Patch(_, written) => written["spec"]["desiredState"] == "Active",
                Step::Delete(_) => false,
            })
        };
        assert!(!activates(&[]) && !activates(&[revision(1, DesiredState::Inactive, false)]));
        assert!(activates(&[revision(1, DesiredState::Inactive, true)]));
    }

    #[test]
    fn a_rollback_is_checked_again_and_history_keeps_what_has_worked() {
        use DesiredState::{Active, Inactive};
        let own = [revision(1, Inactive, true), revision(2, Active, true), revision(3, Inactive, false)];
        assert_eq!(steps("Automatic", "p-1", &own), [r#"p-1 {"revision":4}"#]);
        assert_eq!(steps("Automatic", "p-4", &own), ["create 4 Inactive", "delete p-3"]);
    }

    #[test]
    fn a_restored_package_keeps_the_revision_that_its_tag_led_to() {
        let own = [revision(1, DesiredState::Inactive, false), revision(2, DesiredState::Active, false)];
        assert_eq!(known_revision(&package("Automatic"), "r.example/p:v1", &own), Some("p-2"));
        assert_eq!(known_revision(&package("Automatic"), "r.example/p:v1", &own[..1]), None);
    }

    #[test]
    fn only_an_orphan_with_a_package_managers_name_is_adopted() {
        for (name, expected) in [("p-0123456789ab", true), ("p-1", false), ("q-0123456789ab", false)] {
            let mut orphan = Revision::default();
            orphan.metadata.name = name.into();
            assert_eq!(belongs(&orphan, &package("Automatic")), expected, "{name}");
        }
    }

    #[test]
    fn a_digest_leads_to_the_revision_that_it_has_under_any_name() {
        use DesiredState::{Active, Inactive};
        let (package, digest, other) = (package("Automatic"), Digest::of(b"one"), Digest::of(b"two"));
        let by_generation = |number, state| {
            let mut revision = Revision::clone(&revision(number, state, true));
            revision.metadata.name = plumb_xpkg::name_by_generation("p", &digest, number);
            Arc::new(revision)
        };
        let own = [by_generation(1, Inactive), by_generation(2, Active), by_generation(3, Inactive)];
        assert_eq!(name_for(&package, &digest, &own), own[1].metadata.name);
        assert_eq!(name_for(&package, &digest, &own[..1]), own[0].metadata.name);
        assert_eq!(name_for(&package, &other, &own), format!("p-{}", &other.hex()[..12]));
    }
}
