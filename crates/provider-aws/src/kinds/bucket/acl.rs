//! A bucket's ACL. A spec gives a canned name or lists of grantees, and S3 reports only the grants that came of them.

use std::collections::BTreeSet;

use aws_sdk_s3::types::Grant;

use super::parts::Target;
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
    [Field::text("acl", "A canned ACL, such as private.")].into_iter().chain(LISTS.map(list)).map(Field::removable)
}

pub(super) fn check(spec: &Value) -> Result<()> {
    wanted(spec, "").map(drop)
}

/// If the grants are those that the spec asks for, they are reported in its words.
pub(super) async fn read(Target { aws, name }: Target<'_>, request: &Request<'_>) -> Result<Value> {
    let found = aws.call(aws.s3().get_bucket_acl().bucket(name).send()).await?;
    let owner = format!("id={}", found.owner().and_then(|owner| owner.id()).unwrap_or_default());
    let grants: Grants = found.grants().iter().filter_map(pair).collect();
    let mut spec = if request.purpose == Purpose::Compare && wanted(request.spec, &owner)? == grants {
        object(names().map(|name| (name, request.spec[name].clone())))
    } else {
        described(&grants, &owner)
    };
    set(&mut spec, OWNER, owner.into());
    Ok(spec)
}

pub(super) async fn write(Target { aws, name }: Target<'_>, spec: &Value, change: &Change<'_>) -> Result<()> {
    if !names().any(|name| change.has(name)) {
        return Ok(());
    }
    let owner = change.live.spec[OWNER].as_str().unwrap_or_default();
    let acl = described(&wanted(spec, owner)?, owner);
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

/// The shortest spec that asks for these grants.
fn described(grants: &Grants, owner: &str) -> Value {
    match CANNED.iter().find(|(_, extra)| canned(extra, owner) == *grants) {
        Some(("private", _)) => json!({}),
        Some((name, _)) => json!({"acl": name}),
        None => object(LISTS.map(|(name, permission)| {
            let grantees: Vec<_> =
                grants.iter().filter(|(has, _)| has == permission).map(|(_, who)| who.as_str()).collect();
            (name, json!((!grantees.is_empty()).then(|| grantees.join(","))))
        })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
