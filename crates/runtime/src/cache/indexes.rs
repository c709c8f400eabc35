//! Finds the objects that a query matches, and the queries that an object matches, without trying them all.
//!
//! Queries that differ only in their values share an index, such as all that select by the labels `team` and `tier`.
//! It lasts until a sweep finds that none of them is listened to, so reads that listen only for a moment share it too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plumb_client::{Key, Object, digest};
use tokio::sync::Notify;

use super::Query;

/// A digest of the values that a query asks for, or that an object has in their places.
type Bucket = u64;

#[derive(Default)]
pub(super) struct Indexes(Vec<Index>);

struct Index {
    /// Any of its queries.
    sample: Query,
    /// The key is always there. Without it, an entry marks where a bucket starts.
    objects: BTreeSet<(Bucket, Option<Key>)>,
    listeners: BTreeMap<(Bucket, u64), Arc<Notify>>,
}

impl Indexes {
    /// The keys of all objects that match and possibly of others, in order, if an index knows them.
    pub(super) fn candidates(&self, query: &Query) -> Option<impl Iterator<Item = &Key> + use<'_>> {
        let (index, bucket) = (&self.0[self.position(query)?], bucket_of_query(query));
        let entries = index.objects.range((bucket, None)..).take_while(move |(other, _)| *other == bucket);
        Some(entries.filter_map(|(_, key)| key.as_ref()))
    }

    /// Those who listen to a query that the object may match.
    pub(super) fn wakers_of<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<Notify>> {
        let buckets = self.0.iter().filter_map(|index| Some((index, index.bucket_of(object)?)));
        let listeners = buckets.flat_map(|(index, bucket)| index.listeners.range((bucket, 0)..=(bucket, u64::MAX)));
        listeners.map(|(_, waker)| waker)
    }

    pub(super) fn all_wakers(&self) -> impl Iterator<Item = &Arc<Notify>> {
        self.0.iter().flat_map(|index| index.listeners.values())
    }

    /// `objects` are all that the store has.
    pub(super) fn listen<'a>(
        &mut self,
        query: &Query,
        id: u64,
        waker: Arc<Notify>,
        objects: impl Iterator<Item = &'a Arc<Object>>,
    ) {
        let position = self.position(query).unwrap_or_else(|| {
            let mut index = Index { sample: query.clone(), objects: BTreeSet::new(), listeners: BTreeMap::new() };
            index.objects = objects.filter_map(|object| index.entry_of(object)).collect();
            self.0.push(index);
            self.0.len() - 1
        });
        self.0[position].listeners.insert((bucket_of_query(query), id), waker);
    }

    pub(super) fn stop_listening(&mut self, query: &Query, id: u64) {
        let Some(position) = self.position(query) else { return };
        self.0[position].listeners.remove(&(bucket_of_query(query), id));
    }

    pub(super) fn drop_unused(&mut self) {
        self.0.retain(|index| !index.listeners.is_empty());
    }

    pub(super) fn add(&mut self, object: &Object) {
        for index in &mut self.0 {
            index.objects.extend(index.entry_of(object));
        }
    }

    pub(super) fn remove(&mut self, object: &Object) {
        for index in &mut self.0 {
            if let Some(entry) = index.entry_of(object) {
                index.objects.remove(&entry);
            }
        }
    }

    fn position(&self, query: &Query) -> Option<usize> {
        self.0.iter().position(|index| match (&index.sample, query) {
            (Query::Matching(sample), Query::Matching(selector)) => {
                sample.namespace.is_some() == selector.namespace.is_some()
                    && sample.labels.keys().eq(selector.labels.keys())
            }
            (Query::WithField(sample), Query::WithField(wanted)) => sample.0 == wanted.0,
            _ => false,
        })
    }
}

impl Index {
    fn entry_of(&self, object: &Object) -> Option<(Bucket, Option<Key>)> {
        Some((self.bucket_of(object)?, Some(object.key().clone())))
    }

    /// An object that lacks one of the values is in no bucket.
    fn bucket_of(&self, object: &Object) -> Option<Bucket> {
        match &self.sample {
            Query::One(_) => None,
            Query::Matching(sample) => {
                let namespace = object.key().namespace().filter(|_| sample.namespace.is_some());
                let add = |so_far, name: &String| Some(digest((so_far, object.labels().get(name)?)));
                sample.labels.keys().try_fold(digest(namespace), add)
            }
            Query::WithField(sample) => (sample.0.value_in)(object).map(digest),
        }
    }
}

fn bucket_of_query(query: &Query) -> Bucket {
    match query {
        Query::One(key) => digest(key),
        Query::Matching(selector) => {
            let add = |so_far, value: &String| digest((so_far, value.as_str()));
            selector.labels.values().fold(digest(selector.namespace.as_deref()), add)
        }
        Query::WithField(wanted) => digest(&wanted.1),
    }
}
