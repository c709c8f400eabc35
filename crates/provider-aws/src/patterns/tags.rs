//! Tags: where a spec has them, and how those of a resource must change.

use std::collections::BTreeMap;

use plumb_object::json::items;
use serde_json::{Value, json};

use crate::aws::Result;
use crate::model::shape::{Shape, object_schema};

pub(crate) type Tags = BTreeMap<String, String>;

/// The tag with the object's UID. It is given at creation, so that a resource whose create went unanswered is still
/// known as the object's own.
pub(crate) const OWNER: &str = "plumbline.dev/owner";

/// The three ways in which ACK's kinds spell their tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TagsAt {
    /// `tags: {key: value}`
    Map,
    /// `tags: [{key, value}]`
    List,
    /// `tagging: {tagSet: [{key, value}]}`
    TagSet,
}

impl TagsAt {
    pub(crate) fn field(self) -> &'static str {
        if self == Self::TagSet { "tagging" } else { "tags" }
    }

    pub(crate) fn schema(self) -> Value {
        let pair = object_schema([("key", String::schema()), ("value", String::schema())]);
        let list = json!({"type": "array", "items": pair});
        match self {
            Self::Map => Tags::schema(),
            Self::List => list,
            Self::TagSet => object_schema([("tagSet", list)]),
        }
    }

    pub(crate) fn read(self, spec: &Value) -> Tags {
        match self {
            Self::Map => Tags::parse(&spec["tags"]).unwrap_or_default(),
            Self::List => from_list(&spec["tags"]),
            Self::TagSet => from_list(&spec["tagging"]["tagSet"]),
        }
    }

    /// Whether AWS refuses to write them. S3 takes no `PutBucketTagging` while a bucket's ABAC is on.
    pub(crate) fn is_frozen(self, live: &Value) -> bool {
        self == Self::TagSet && live["abac"]["status"] == "Enabled"
    }

    /// The value of [`TagsAt::field`].
    pub(crate) fn write(self, tags: &Tags) -> Value {
        match self {
            _ if tags.is_empty() => Value::Null,
            Self::Map => tags.json(),
            Self::List => to_list(tags),
            Self::TagSet => json!({"tagSet": to_list(tags)}),
        }
    }
}

/// Whether a tag is AWS's or the owner's, and so is left as it is.
pub(crate) fn is_reserved(key: &str) -> bool {
    key.starts_with("aws:") || key == OWNER
}

/// Tags as a list of a service's own type.
pub(crate) fn to_sdk<T: Shape>(tags: &Tags) -> Result<Option<Vec<T>>> {
    Ok(Some(Vec::parse(&to_list(tags))?))
}

pub(crate) fn from_sdk(tags: &impl Shape) -> Tags {
    from_list(&tags.json())
}

fn to_list(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

fn from_list(list: &Value) -> Tags {
    let pair = |tag: &Value| Some((tag["key"].as_str()?.into(), tag["value"].as_str().unwrap_or_default().into()));
    items(list).iter().filter_map(pair).collect()
}

/// How a resource's tags must change.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct TagChange {
    pub(crate) set: Tags,
    pub(crate) remove: Vec<String>,
}

impl TagChange {
    pub(crate) fn between(want: &Tags, have: &Tags) -> Self {
        let set = want.iter().filter(|(key, value)| have.get(*key) != Some(value));
        let remove = have.keys().filter(|key| !want.contains_key(*key) && !is_reserved(key));
        Self { set: set.map(|(key, value)| (key.clone(), value.clone())).collect(), remove: remove.cloned().collect() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.remove.is_empty()
    }

    /// Makes whichever of the two calls are needed. Removing comes first, as a resource may be at its limit of tags.
    pub(crate) async fn apply<R, S>(
        &self,
        remove: impl Future<Output = Result<R>>,
        set: impl Future<Output = Result<S>>,
    ) -> Result<()> {
        if !self.remove.is_empty() {
            remove.await?;
        }
        if !self.set.is_empty() {
            set.await?;
        }
        Ok(())
    }

    pub(crate) fn removed(&self) -> Option<Vec<String>> {
        Some(self.remove.clone())
    }

    /// All tags afterwards, for a service that only replaces them as a whole.
    pub(crate) fn applied_to(&self, have: &Tags) -> Tags {
        let mut all = have.clone();
        all.retain(|key, _| !self.remove.contains(key));
        all.extend(self.set.clone());
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(pairs: &[(&str, &str)]) -> Tags {
        pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
    }

    #[test]
    fn reserved_tags_outlast_a_change() {
        let have = tags(&[("aws:cloudformation:stack-name", "s"), (OWNER, "u"), ("old", "x"), ("team", "a")]);
        let change = TagChange::between(&tags(&[("team", "b")]), &have);
        assert_eq!(change, TagChange { set: tags(&[("team", "b")]), remove: vec!["old".into()] });
        assert_eq!(
            change.applied_to(&have),
            tags(&[("aws:cloudformation:stack-name", "s"), (OWNER, "u"), ("team", "b")])
        );
    }

    #[test]
    fn each_spelling_reads_back() {
        for at in [TagsAt::Map, TagsAt::List, TagsAt::TagSet] {
            let some = tags(&[("team", "a"), ("empty", "")]);
            assert_eq!(at.read(&json!({at.field(): at.write(&some)})), some);
        }
    }
}
