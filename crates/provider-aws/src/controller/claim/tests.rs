use serde_json::json;

use super::*;
use crate::kinds;

const ATTEMPTED: (&str, &str) = (OWNER, "ns/it/first-uid");
const PROVEN: (&str, &str) = (RESOURCE, "web");
const LONG_AGO: (&str, &str) = ("crossplane.io/external-create-pending", "2020-01-01T00:00:00Z");

fn claim(kind: &str, annotations: &[(&str, &str)], has_finalizer: bool, status: &Value) -> (Claim, &'static Kind) {
    let kind = kinds::ALL.iter().find(|it| it.name == kind).unwrap();
    let metadata = Metadata {
        namespace: Some("ns".into()),
        name: "it".into(),
        uid: "uid".into(),
        annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        finalizers: has_finalizer.then(|| kind.finalizer()).into_iter().collect(),
        ..Metadata::default()
    };
    (Claim::read(kind, &metadata, status), kind)
}

fn owner(annotations: &[(&str, &str)], has_finalizer: bool, tag: Option<&str>, serial: &str) -> Owner {
    let status = json!({"roleID": "A", "ackResourceMetadata": {"arn": "arn:aws:iam::1:role/web"}});
    let tags = Some(tag.map(|tag| (tags::OWNER.into(), tag.into())).into_iter().collect());
    let live = Live { id: "web".into(), status: json!({"roleID": serial}), tags, ..Live::default() };
    let (claim, kind) = claim("Role", annotations, has_finalizer, &status);
    claim.judge(kind, &live)
}

/// For a kind that has no serial, and an object without a status.
fn bucket_owner(annotations: &[(&str, &str)], tags: &[(&str, &str)]) -> Owner {
    let tags = Some(tags.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect());
    let (claim, kind) = claim("Bucket", annotations, true, &Value::Null);
    claim.judge(kind, &Live { id: "web".into(), tags, ..Live::default() })
}

#[test]
fn after_an_attempt_only_the_tag_tells() {
    assert_eq!(owner(&[ATTEMPTED], true, Some("first-uid"), "B"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED], true, None, "A"), Owner::Another);
    let now = jiff::Timestamp::now().to_string();
    assert_eq!(owner(&[ATTEMPTED, ("crossplane.io/external-create-pending", &now)], true, None, "A"), Owner::Unclear);
}

#[test]
fn a_table_that_shows_no_tags_while_it_is_being_made_may_be_ours() {
    let (claim, kind) = claim("Table", &[ATTEMPTED], true, &Value::Null);
    let untagged = |state| Live { id: "web".into(), state, tags: Some(Default::default()), ..Live::default() };
    assert_eq!(claim.judge(kind, &untagged(State::Pending("CREATING".into()))), Owner::Unclear);
    assert_eq!(claim.judge(kind, &untagged(State::default())), Owner::Another);
}

#[test]
fn a_proven_resource_stays_ours_without_its_tag_but_not_once_it_is_replaced() {
    assert_eq!(owner(&[ATTEMPTED, PROVEN], true, None, "A"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED, PROVEN], true, None, "B"), Owner::Another);
    assert_eq!(owner(&[ATTEMPTED, PROVEN], true, Some("rival"), "A"), Owner::Another);
    assert_eq!(owner(&[ATTEMPTED, PROVEN, (ADOPTED, "true")], true, Some("former owner"), "A"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED, PROVEN, (ADOPTED, "true")], true, None, "B"), Owner::Another);
}

#[test]
fn acks_finalizer_is_a_title_and_a_status_or_a_copied_claim_is_none() {
    assert_eq!(owner(&[], true, None, "A"), Owner::Us);
    assert_eq!(owner(&[], false, None, "A"), Owner::Another);
    assert_eq!(owner(&[(OWNER, "ns/original/first-uid"), PROVEN], true, Some("first-uid"), "A"), Owner::Another);
}

#[test]
fn a_bucket_whose_tags_were_replaced_stays_ours_unless_they_name_another_owner() {
    let made = [ATTEMPTED, PROVEN, LONG_AGO];
    assert_eq!(bucket_owner(&made, &[(tags::OWNER, "first-uid")]), Owner::Us);
    assert_eq!(bucket_owner(&made, &[("team", "a")]), Owner::Us);
    assert_eq!(bucket_owner(&made, &[(tags::OWNER, "rival")]), Owner::Another);
    assert_eq!(bucket_owner(&made, &[(NAMESPACE_TAG, "other")]), Owner::Another);
}

#[test]
fn a_topic_that_we_made_must_have_its_tag() {
    let untagged = Live { id: "web".into(), tags: Some(Default::default()), ..Live::default() };
    let judge = |annotations: &[(&str, &str)]| {
        let (claim, kind) = claim("Topic", annotations, true, &Value::Null);
        claim.judge(kind, &untagged)
    };
    assert_eq!(judge(&[ATTEMPTED, PROVEN, LONG_AGO]), Owner::Another);
    assert_eq!(judge(&[ATTEMPTED, PROVEN, LONG_AGO, (ADOPTED, "true")]), Owner::Us);
    assert_eq!(judge(&[ATTEMPTED, PROVEN]), Owner::Us, "what ACK made never had it");
}

#[test]
fn an_object_of_acks_that_was_replaced_is_known_by_its_status_and_acks_tag() {
    let judge = |more: Value, home: &str| {
        let mut status = json!({"ackResourceMetadata": {"arn": "arn:aws:s3:::web"}});
        status.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let (claim, kind) = claim("Bucket", &[], false, &status);
        let tags = Some([(NAMESPACE_TAG.into(), home.into())].into());
        claim.judge(kind, &Live { id: "web".into(), tags, ..Live::default() })
    };
    assert_eq!(judge(json!({}), "ns"), Owner::Us);
    assert_eq!(judge(json!({}), "other"), Owner::Another);
    assert_eq!(judge(json!({"conditions": [{"type": TERMINAL, "status": "True"}]}), "ns"), Owner::Another);
    assert_eq!(judge(json!({RECOVERY: {"finalizer": false}}), "ns"), Owner::Another, "it was only ever read");
}

#[test]
fn without_a_status_acks_finalizer_needs_acks_tag() {
    assert_eq!(bucket_owner(&[], &[(NAMESPACE_TAG, "ns")]), Owner::Us);
    assert_eq!(bucket_owner(&[], &[(NAMESPACE_TAG, "other")]), Owner::Another);
    assert_eq!(bucket_owner(&[], &[]), Owner::Another);
}

#[test]
fn an_attempt_binds_the_name_and_the_place_unless_it_was_refused() {
    let noted = [ATTEMPTED, LONG_AGO, (PLACE, "1/eu-west-1"), (ATTEMPT, r#"{"name": "old", "path": null}"#)];
    let spec = json!({"name": "new", "path": "/a/"});
    let (open, _) = claim("Policy", &noted, true, &Value::Null);
    assert_eq!((open.place(), open.attempted_spec(&spec)), (Some(("1", "eu-west-1")), Some(json!({"name": "old"}))));

    let noted = [&noted[..], &[("crossplane.io/external-create-failed", LONG_AGO.1)]].concat();
    let (refused, _) = claim("Policy", &noted, true, &Value::Null);
    assert_eq!((refused.place(), refused.attempted_spec(&spec)), (None, None));
}
