//! A bucket's ACL. A spec gives a canned name or lists of grantees, and S3 reports only the grants that came of them.

use std::collections::BTreeSet;

use aws_sdk_s3::types::Grant;

use super::BucketRef;
use crate::kinds::prelude::*;

/// Each field of the spec that lists grantees, with its permission.
const LISTS: [(&str, &str); 5] = [
    ("grantFullControl", "FULL_CONTROL"),
    ("grantRead", "READ"),
    ("grantReadACP", "READ_ACP"),
    ("grantWrite", "WRITE"),
    ("grantWriteACP", "WRITE_ACP"),
];
const EVERYONE: &str = "uri=http://acs.amazonaws.com/groups/global/AllUsers";
const ANY_ACCOUNT: &str = "uri=http://acs.amazonaws.com/groups/global/AuthenticatedUsers";
const LOG_DELIVERY: &str = "uri=http://acs.amazonaws.com/groups/s3/LogDelivery";
const EC2: &str = "id=6aa5a366c34c1cbe25dc49211496e913e0351eb0e8c37aa3477e40942ec6b97c";
/// What each canned ACL grants beside full control to the owner.
const CANNED: [(&str, &[(&str, &str)]); 8] = [
    ("private", &[]),
    ("bucket-owner-read", &[]),
    ("bucket-owner-full-control", &[]),
    ("public-read", &[("READ", EVERYONE)]),
    ("public-read-write", &[("READ", EVERYONE), ("WRITE", EVERYONE)]),
    ("authenticated-read", &[("READ", ANY_ACCOUNT)]),
    ("aws-exec-read", &[("READ", EC2)]),
    ("log-delivery-write", &[("WRITE", LOG_DELIVERY), ("READ_ACP", LOG_DELIVERY)]),
];
/// Where [`read`] leaves the owner for [`write`]. No spec has this field.
const OWNER: &str = "aclOwner";

/// Permissions, each with a grantee as `id=…` or `uri=…`.
type Grants = BTreeSet<(String, String)>;

pub(super) fn fields() -> impl Iterator<Item = Field> {
    let list = |(name, permission)| Field::text(name, format!("Who has {permission}, as in id=…,uri=…"));
    let canned = Field::text("acl", "A canned ACL, such as private.").resets_to("private");
    [canned].into_iter().chain(LISTS.map(list).map(Field::removable))
}

pub(super) fn check(spec: &Value) -> Result<()> {
    wanted(spec, "").map(drop)
}

pub(super) async fn read(BucketRef { aws, name }: BucketRef<'_>, request: &Request<'_>) -> Result<Value> {
    let found = aws.call(aws.s3().get_bucket_acl().bucket(name).send()).await?;
    let owner = format!("id={}", found.owner().and_then(|owner| owner.id()).unwrap_or_default());
    let grants: Grants = found.grants().iter().filter_map(pair).collect();
    let mut spec = if request.purpose == Purpose::Compare {
        reported(request.spec, &grants, &owner)?
    } else {
        described(&grants, &owner)
    };
    set(&mut spec, OWNER, owner.into());
    Ok(spec)
}

pub(super) async fn write(BucketRef { aws, name }: BucketRef<'_>, spec: &Value, change: &Change<'_>) -> Result<()> {
    if !names().any(|name| change.has(name)) {
        return Ok(());
    }
    let owner = change.live.spec[OWNER].as_str().unwrap_or_default();
    let mut grants = wanted(spec, owner)?;
    if spec["grantFullControl"].as_str().is_none_or(str::is_empty) {
        grants.extend(canned(&[], owner));
    }
    let has_lists = LISTS.iter().any(|(name, _)| spec[name].as_str().is_some_and(|list| !list.is_empty()));
    let acl = if has_lists { listed(&grants) } else { described(&grants, owner) };
    let [full, read, read_acp, write, write_acp] = LISTS.map(|(name, _)| acl[name].as_str().map(str::to_owned));
    let canned = acl["acl"].as_str().or((acl == json!({})).then_some("private"));
    let put = aws.s3().put_bucket_acl().bucket(name).set_acl(canned.map(Into::into)).set_grant_full_control(full);
    let put =
        put.set_grant_read(read).set_grant_read_acp(read_acp).set_grant_write(write).set_grant_write_acp(write_acp);
    aws.call(put.send()).await.map(drop)
}

fn names() -> impl Iterator<Item = &'static str> {
    ["acl"].into_iter().chain(LISTS.map(|(name, _)| name))
}

fn pair(grant: &Grant) -> Option<(String, String)> {
    let grantee = grant.grantee()?;
    let named = grantee.uri().map(|uri| format!("uri={uri}")).or_else(|| Some(format!("id={}", grantee.id()?)))?;
    Some((grant.permission()?.as_str().into(), named))
}

fn canned(extra: &[(&str, &str)], owner: &str) -> Grants {
    let all = extra.iter().copied().chain([("FULL_CONTROL", owner)]);
    all.map(|(permission, grantee)| (permission.into(), grantee.into())).collect()
}

fn wanted(spec: &Value, owner: &str) -> Result<Grants> {
    let mut grants = Grants::new();
    for (name, permission) in LISTS {
        for grantee in spec[name].as_str().unwrap_or_default().split_terminator(',') {
            let grantee = grantee.replace(['"', ' '], "");
            if !(grantee.starts_with("id=") || grantee.starts_with("uri=")) {
                return Err(Error::terminal(format!("spec.{name} must list grantees as id=… or uri=…")));
            }
            grants.insert((permission.into(), grantee));
        }
    }
    // On adoption, ACK writes every canned name that fits, joined by bars.
    let name = spec["acl"].as_str().and_then(|names| names.split('|').next()).filter(|name| !name.is_empty());
    if let Some(name) = name.or(grants.is_empty().then_some("private")) {
        let unknown =
            || Error::terminal(format!("spec.acl must be one of {}", CANNED.map(|(name, _)| name).join(", ")));
        grants.extend(canned(CANNED.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1, owner));
    }
    Ok(grants)
}

/// The grants in the spec's own words, as far as they are those that it asks for. Any others are put under the lists of
/// grantees, where they stay unless the spec has stated that list. But a canned ACL rules out public access, and every
/// other canned ACL.
fn reported(spec: &Value, grants: &Grants, owner: &str) -> Result<Value> {
    let is_stated = |name: &str| spec[name].as_str().is_some_and(|text| !text.is_empty());
    let mut surplus: Grants = grants.difference(&wanted(spec, owner)?).cloned().collect();
    if !is_stated("grantFullControl") {
        surplus.retain(|(permission, grantee)| !(permission == "FULL_CONTROL" && grantee == owner));
    }
    let mut report = json!({});
    let mut ruled_out = Grants::new();
    if is_stated("acl") {
        let is_canned = CANNED.iter().any(|(_, extra)| canned(extra, owner) == *grants);
        ruled_out.clone_from(&surplus);
        ruled_out.retain(|(_, grantee)| is_canned || grantee == EVERYONE || grantee == ANY_ACCOUNT);
        let holds = ruled_out.is_empty() && wanted(&json!({"acl": spec["acl"]}), owner)?.is_subset(grants);
        set(&mut report, "acl", if holds { spec["acl"].clone() } else { "other".into() });
    }
    for (name, permission) in LISTS {
        let is_granted = !is_stated(name) || wanted(&json!({name: spec[name]}), owner)?.is_subset(grants);
        let has_more = surplus.difference(&ruled_out).any(|(other, _)| other == permission);
        let value = if is_granted && !has_more {
            spec[name].clone()
        } else {
            grantees(&grants.difference(&ruled_out).cloned().collect(), permission)
        };
        set(&mut report, name, value);
    }
    Ok(report)
}

fn listed(grants: &Grants) -> Value {
    object(LISTS.map(|(name, permission)| (name, grantees(grants, permission))))
}

/// Who has a permission, as a spec lists them.
fn grantees(grants: &Grants, permission: &str) -> Value {
    let grantees: Vec<_> = grants.iter().filter(|(has, _)| has == permission).map(|(_, who)| who.as_str()).collect();
    json!((!grantees.is_empty()).then(|| grantees.join(",")))
}

/// The shortest spec that asks for these grants.
fn described(grants: &Grants, owner: &str) -> Value {
    match CANNED.iter().find(|(_, extra)| canned(extra, owner) == *grants) {
        Some(("private", _)) => json!({}),
        Some((name, _)) => json!({"acl": name}),
        None => listed(grants),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_accounts_grant_is_no_part_of_a_canned_acl_but_public_access_is() {
        let report = |spec: Value, extra: &[(&str, &str)]| reported(&spec, &canned(extra, "id=me"), "id=me").unwrap();
        let (private, partner, public) = (json!({"acl": "private"}), ("READ", "id=partner"), ("READ", EVERYONE));
        assert_eq!(report(json!({}), &[]), json!({}));
        assert_eq!(report(json!({}), &[public]), json!({"grantRead": EVERYONE}));
        assert_eq!(report(private.clone(), &[partner]), json!({"acl": "private", "grantRead": "id=partner"}));
        assert_eq!(report(private.clone(), &[public]), json!({"acl": "other"}));
        assert_eq!(report(private, &[partner, public]), json!({"acl": "other", "grantRead": "id=partner"}));
        let listed = json!({"grantRead": "id=\"partner\""});
        assert_eq!(report(listed.clone(), &[partner]), listed);
        assert_eq!(report(listed, &[]), json!({}));
    }

    #[test]
    fn equal_grants_have_one_description() {
        let shortest = |spec| described(&wanted(&spec, "id=me").unwrap(), "id=me");
        let as_ack_adopts = json!({"acl": "private|bucket-owner-read", "grantFullControl": "id=me", "grantRead": ""});
        assert_eq!(shortest(as_ack_adopts), json!({}));
        assert_eq!(
            shortest(json!({"grantFullControl": "id=\"me\"", "grantRead": EVERYONE})),
            json!({"acl": "public-read"})
        );
        assert_eq!(shortest(json!({"grantRead": "id=b, id=a"})), json!({"grantRead": "id=a,id=b"}));
        assert!(check(&json!({"acl": "open"})).unwrap_err().message.starts_with("spec.acl must be one of private"));
    }
}
