use serde_json::json;

use super::*;
use crate::kinds;

const ATTEMPTED: (&str, &str) = (OWNER, "ns/it/first-uid");
const CONFIRMED: (&str, &str) = (RESOURCE, "web");
const LONG_AGO: (&str, &str) = ("crossplane.io/external-create-pending", "2020-01-01T00:00:00Z");

fn ownership(
    kind: &str,
    annotations: &[(&str, &str)],
    has_finalizer: bool,
    status: &Value,
) -> (Ownership, &'static Kind) {
    let kind = kinds::named(kind);
    let metadata = Metadata {
        namespace: Some("ns".into()),
        name: "it".into(),
        uid: "uid".into(),
        annotations: annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        finalizers: has_finalizer.then(|| kind.finalizer()).into_iter().collect(),
        ..Metadata::default()
    };
    (Ownership::read(kind, &metadata, status), kind)
}

fn owner(annotations: &[(&str, &str)], has_finalizer: bool, tag: Option<&str>, serial: &str) -> Owner {
    let status = json!({"roleID": "A", "ackResourceMetadata": {"arn": "arn:aws:iam::1:role/web"}});
    let tags = Some(tag.map(|tag| (tags::OWNER.into(), tag.into())).into_iter().collect());
    let live = Live { id: "web".into(), status: json!({"roleID": serial}), tags, ..Live::default() };
    let (ownership, kind) = ownership("Role", annotations, has_finalizer, &status);
    ownership.owner_of(kind, &live)
}

/// The owner of a bucket, which has no serial, as an object without a status sees it.
fn bucket_owner(annotations: &[(&str, &str)], tags: &[(&str, &str)]) -> Owner {
    let tags = Some(tags.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect());
    let (ownership, kind) = ownership("Bucket", annotations, true, &Value::Null);
    ownership.owner_of(kind, &Live { id: "web".into(), tags, ..Live::default() })
}

#[test]
fn after_an_attempt_only_the_tag_tells() {
    assert_eq!(owner(&[ATTEMPTED], true, Some("first-uid"), "B"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED], true, None, "A"), Owner::Other);
    let now = jiff::Timestamp::now().to_string();
    assert_eq!(owner(&[ATTEMPTED, ("crossplane.io/external-create-pending", &now)], true, None, "A"), Owner::Unknown);
}

#[test]
fn a_table_that_shows_no_tags_while_it_is_being_made_may_be_ours() {
    let (ownership, kind) = ownership("Table", &[ATTEMPTED], true, &Value::Null);
    let untagged = |state| Live { id: "web".into(), state, tags: Some(Default::default()), ..Live::default() };
    assert_eq!(ownership.owner_of(kind, &untagged(State::Pending("CREATING".into()))), Owner::Unknown);
    assert_eq!(ownership.owner_of(kind, &untagged(State::default())), Owner::Other);
}

#[test]
fn a_confirmed_resource_stays_ours_without_its_tag_but_not_once_it_is_replaced() {
    assert_eq!(owner(&[ATTEMPTED, CONFIRMED], true, None, "A"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED, CONFIRMED], true, None, "B"), Owner::Other);
    assert_eq!(owner(&[ATTEMPTED, CONFIRMED], true, Some("rival"), "A"), Owner::Other);
    assert_eq!(owner(&[ATTEMPTED, CONFIRMED, (ADOPTED, "true")], true, Some("former owner"), "A"), Owner::Us);
    assert_eq!(owner(&[ATTEMPTED, CONFIRMED, (ADOPTED, "true")], true, None, "B"), Owner::Other);
}

#[test]
fn acks_finalizer_shows_ownership_and_a_status_or_copied_annotations_do_not() {
    assert_eq!(owner(&[], true, None, "A"), Owner::Us);
    assert_eq!(owner(&[], false, None, "A"), Owner::Other);
    assert_eq!(owner(&[(OWNER, "ns/original/first-uid"), CONFIRMED], true, Some("first-uid"), "A"), Owner::Other);
}

#[test]
fn a_bucket_whose_tags_were_replaced_stays_ours_unless_they_name_another_owner() {
    let made = [ATTEMPTED, CONFIRMED, LONG_AGO];
    assert_eq!(bucket_owner(&made, &[(tags::OWNER, "first-uid")]), Owner::Us);
    assert_eq!(bucket_owner(&made, &[("team", "a")]), Owner::Us);
    assert_eq!(bucket_owner(&made, &[(tags::OWNER, "rival")]), Owner::Other);
    assert_eq!(bucket_owner(&made, &[(NAMESPACE_TAG, "other")]), Owner::Other);
}

#[test]
fn a_topic_that_we_made_must_have_its_tag() {
    let untagged = Live { id: "web".into(), tags: Some(Default::default()), ..Live::default() };
    let owner_of = |annotations: &[(&str, &str)]| {
        let (ownership, kind) = ownership("Topic", annotations, true, &Value::Null);
        ownership.owner_of(kind, &untagged)
    };
    assert_eq!(owner_of(&[ATTEMPTED, CONFIRMED, LONG_AGO]), Owner::Other);
    assert_eq!(owner_of(&[ATTEMPTED, CONFIRMED, LONG_AGO, (ADOPTED, "true")]), Owner::Us);
    assert_eq!(owner_of(&[ATTEMPTED, CONFIRMED]), Owner::Us, "what ACK made never had it");
}

#[test]
fn an_object_of_acks_that_was_replaced_is_known_by_its_status_and_acks_tag() {
    let owner_of = |more: Value, home: &str| {
        let mut status = json!({"ackResourceMetadata": {"arn": "arn:aws:s3:::web"}});
        status.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let (ownership, kind) = ownership("Bucket", &[], false, &status);
        let tags = Some([(NAMESPACE_TAG.into(), home.into())].into());
        ownership.owner_of(kind, &Live { id: "web".into(), tags, ..Live::default() })
    };
    assert_eq!(owner_of(json!({}), "ns"), Owner::Us);
    assert_eq!(owner_of(json!({}), "other"), Owner::Other);
    assert_eq!(owner_of(json!({"conditions": [{"type": TERMINAL, "status": "True"}]}), "ns"), Owner::Other);
    assert_eq!(owner_of(json!({RECOVERY: {"finalizer": false}}), "ns"), Owner::Other, "it was only ever read");
}

#[test]
fn without_a_status_acks_finalizer_needs_acks_tag() {
    assert_eq!(bucket_owner(&[], &[(NAMESPACE_TAG, "ns")]), Owner::Us);
    assert_eq!(bucket_owner(&[], &[(NAMESPACE_TAG, "other")]), Owner::Other);
    assert_eq!(bucket_owner(&[], &[]), Owner::Other);
}

#[test]
fn an_attempt_binds_the_name_and_the_place_unless_it_was_refused() {
    let noted = [ATTEMPTED, LONG_AGO, (LOCATION, "1/eu-west-1"), (ATTEMPT, r#"{"name": "old", "path": null}"#)];
    let spec = json!({"name": "new", "path": "/a/"});
    let (open, _) = ownership("Policy", &noted, true, &Value::Null);
    assert_eq!((open.location(), open.attempted_spec(&spec)), (Some(("1", "eu-west-1")), Some(json!({"name": "old"}))));

    let noted = [&noted[..], &[("crossplane.io/external-create-failed", LONG_AGO.1)]].concat();
    let (refused, _) = ownership("Policy", &noted, true, &Value::Null);
    assert_eq!((refused.location(), refused.attempted_spec(&spec)), (None, None));
}
