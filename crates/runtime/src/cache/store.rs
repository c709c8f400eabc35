//! The objects of one kind, and who wants to hear when they change.
//!
//! The store learns from its watch and from the answers to our own requests, in any order, and never goes back in time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plumb_client::{Compressor, Key, ManagedFields, Object, ResourceVersion, Selector};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

use super::indexes::Indexes;
use super::{Query, composed};

const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the store can be believed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// A list is under way.
    Syncing,
    /// The watch is open.
    Live,
    /// The server is out of reach, so nothing else would know better.
    Disconnected,
    /// Another cluster's server stays out of reach, which its readers can report and so must find out.
    Unreachable,
    /// The server refuses to list or watch the kind, and says why.
    Refused(Arc<str>),
}

pub(crate) struct Store {
    state: Mutex<State>,
    /// The one in `state`. The Lease's thread reads it, and must not wait for a list to be taken in.
    newest: Arc<Mutex<ResourceVersion>>,
    health: watch::Sender<Health>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Arc<Object>>,
    /// The objects that were composed and have no owner. They are few, so looking among them costs little.
    unowned_children: BTreeSet<Key>,
    compressor: Compressor,
    /// How far the watch has got.
    watermark: ResourceVersion,
    /// The version of the latest change, from whichever source. Unlike the watermark, it ignores bookmarks.
    newest: Arc<Mutex<ResourceVersion>>,
    /// What `newest` was when the last list was asked for.
    newest_before_list: ResourceVersion,
    /// The UIDs of objects that we deleted, until the watch says so too.
    deleted: HashSet<String>,
    /// What the `managedFields` of an object were before something cleared them.
    former_managed_fields: HashMap<Key, ManagedFields>,
    by_name: BTreeMap<(Key, u64), Arc<Notify>>,
    indexes: Indexes,
    last_listener: u64,
    /// The controllers of this kind, which hear of each object that is added.
    additions: Vec<mpsc::UnboundedSender<Key>>,
}

/// Notifies a waker when the answer to its query may have changed, until it is dropped.
pub(crate) struct Listener {
    store: Arc<Store>,
    query: Query,
    id: u64,
}

impl Store {
    pub(crate) fn new() -> Self {
        let state = State::default();
        Self { newest: state.newest.clone(), state: Mutex::new(state), health: watch::Sender::new(Health::Syncing) }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.state.lock().objects.get(key).cloned()
    }

    /// What the `managedFields` of an object were, if they have been cleared while it was watched.
    pub(crate) fn former_managed_fields(&self, key: &Key) -> Option<ManagedFields> {
        self.state.lock().former_managed_fields.get(key).cloned()
    }

    pub(crate) fn find(&self, query: &Query) -> Vec<Arc<Object>> {
        if let Query::One(key) = query {
            return self.get(key).into_iter().collect();
        }
        let state = self.state.lock();
        let matches = |object: &&Arc<Object>| query.matches(object);
        match state.indexes.candidates(query) {
            Some(keys) => keys.filter_map(|key| state.objects.get(key)).filter(matches).cloned().collect(),
            None => state.objects.values().filter(matches).cloned().collect(),
        }
    }

    /// Drops what has been parsed of each object, if nothing has used it since the last call, and the idle indexes.
    pub(super) fn sweep(&self) {
        self.state.lock().indexes.drop_unused();
        let objects: Vec<_> = self.state.lock().objects.values().cloned().collect();
        objects.iter().for_each(|object| object.release_idle_views());
    }

    pub(crate) fn unowned_children(&self, selector: &Selector) -> Vec<Arc<Object>> {
        let state = self.state.lock();
        let objects = state.unowned_children.iter().filter_map(|key| state.objects.get(key));
        objects.filter(|object| selector.matches(object)).cloned().collect()
    }

    pub(crate) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.health() == Health::Live
    }

    /// Returns once no list is under way. If that takes too long, all readers stop waiting and ask the server.
    pub(crate) async fn synced(&self) {
        if self.health() != Health::Syncing {
            return;
        }
        let mut health = self.health.subscribe();
        if timeout(SYNC_TIMEOUT, health.wait_for(|health| *health != Health::Syncing)).await.is_err() {
            self.health.send_if_modified(|health| {
                let still_syncing = *health == Health::Syncing;
                if still_syncing {
                    *health = Health::Disconnected;
                }
                still_syncing
            });
        }
    }

    pub(crate) fn listen(self: &Arc<Self>, query: Query, waker: Arc<Notify>) -> Listener {
        let state = &mut *self.state.lock();
        state.last_listener += 1;
        let id = state.last_listener;
        if let Query::One(key) = &query {
            state.by_name.insert((key.clone(), id), waker);
        } else {
            state.indexes.listen(&query, id, waker, state.objects.values());
        }
        Listener { store: self.clone(), query, id }
    }

    /// The key of every object that is here, and then of each that appears.
    pub(crate) fn additions(&self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        for key in state.objects.keys() {
            // It cannot fail, since the receiver is still here.
            sender.send(key.clone()).ok();
        }
        state.additions.push(sender);
        receiver
    }

    /// Takes in the answer to a request. Returns it, or the same version if that is already here and maybe parsed.
    pub(crate) fn observe(&self, object: Arc<Object>) -> Arc<Object> {
        let mut state = self.state.lock();
        // What the watch has passed is either here already or has since been deleted.
        if object.version().is_after(&state.watermark) || state.objects.contains_key(object.key()) {
            state.put(object.clone());
        }
        state.objects.get(object.key()).filter(|known| known.version() == object.version()).cloned().unwrap_or(object)
    }

    pub(crate) fn observe_deletion(&self, object: &Object) {
        let mut state = self.state.lock();
        if state.objects.get(object.key()).is_some_and(|known| known.uid() == object.uid()) {
            state.deleted.insert(object.uid().to_owned());
            state.remove(object.key());
        }
    }

    /// The form in which the object would be kept, for one that has to wait for the rest of its list.
    pub(super) fn compressed(&self, object: Arc<Object>) -> Arc<Object> {
        object.compressed(&mut self.state.lock().compressor)
    }

    /// Whether a controller reconciles the object, or some read asks for it.
    pub(super) fn is_wanted(&self, object: &Object) -> bool {
        let state = self.state.lock();
        !state.additions.is_empty() || state.wakers_of(object).next().is_some()
    }

    /// The version of the latest change that is known, if any is.
    pub(crate) fn newest(&self) -> Option<ResourceVersion> {
        Some(self.newest.lock().clone()).filter(|newest| !newest.0.is_empty())
    }

    /// Whether the watch has told of everything up to this version.
    pub(crate) fn has_reached(&self, version: &ResourceVersion) -> bool {
        !version.is_after(&self.watermark())
    }

    pub(super) fn watermark(&self) -> ResourceVersion {
        self.state.lock().watermark.clone()
    }

    pub(super) fn on_change(&self, object: Arc<Object>) {
        let mut state = self.state.lock();
        state.watermark = object.version().clone();
        state.put(object);
    }

    pub(super) fn on_deletion(&self, object: &Object) {
        let mut state = self.state.lock();
        state.watermark = object.version().clone();
        state.note_change(object);
        state.deleted.remove(object.uid());
        if state.objects.get(object.key()).is_some_and(|known| known.uid() == object.uid()) {
            state.remove(object.key());
        }
    }

    pub(super) fn on_bookmark(&self, version: ResourceVersion) {
        self.state.lock().watermark = version;
    }

    /// Notes that a list is about to be asked for, which cannot be older than anything that is known by now.
    pub(super) fn before_list(&self) {
        let mut state = self.state.lock();
        state.newest_before_list = self.newest.lock().clone();
        // So if it has an object that we deleted, a restore of etcd has brought that back.
        state.deleted.clear();
    }

    /// Makes the store equal a list, except for newer responses. Whatever differs wakes its readers.
    pub(super) fn on_list(&self, listed: Vec<Arc<Object>>, version: ResourceVersion) {
        let mut state = self.state.lock();
        // After etcd is restored from a backup, versions start again from further back.
        let is_ahead = |known: &ResourceVersion| !known.0.is_empty() && known.is_after(&version);
        let rewound = is_ahead(&state.watermark) || is_ahead(&state.newest_before_list);
        if rewound {
            *self.newest.lock() = ResourceVersion::default();
        }
        let versions: HashMap<&Key, &ResourceVersion> =
            listed.iter().map(|object| (object.key(), object.version())).collect();
        // The list is right about every version up to its own, also if etcd has gone back and then caught up again.
        let outdated = |known: &&Arc<Object>| match versions.get(known.key()) {
            Some(listed) => known.version().is_after(listed) && (rewound || !known.version().is_after(&version)),
            None => rewound || !known.version().is_after(&version),
        };
        let outdated: Vec<Key> = state.objects.values().filter(outdated).map(|known| known.key().clone()).collect();
        for key in &outdated {
            state.remove(key);
        }
        state.deleted.retain(|uid| !rewound && listed.iter().any(|object| object.uid() == uid));
        for object in listed {
            state.put(object);
        }
        state.watermark = version;
    }

    /// Readers treat a live store differently from an unreachable or refused one, so all look again when it becomes
    /// either.
    pub(super) fn set_health(&self, health: Health) {
        let affects_readers = matches!(health, Health::Live | Health::Unreachable | Health::Refused(_));
        if self.health.send_replace(health.clone()) != health && affects_readers {
            let state = self.state.lock();
            for waker in state.by_name.values().chain(state.indexes.all_wakers()) {
                waker.notify_one();
            }
        }
    }
}

impl State {
    fn put(&mut self, object: Arc<Object>) {
        let known = self.objects.get(object.key()).cloned();
        let fills_in = |known: &Object| known.is_placeholder() && known.version() == object.version();
        let outdated =
            known.as_ref().is_some_and(|known| !object.version().is_after(known.version()) && !fills_in(known));
        if outdated || self.deleted.contains(object.uid()) {
            return;
        }
        if let Some(known) = &known {
            self.note_cleared_managed_fields(known, &object);
            self.indexes.remove(known);
        }
        let is_unowned_child = composed::is_unowned_child(&object);
        let object = object.compressed(&mut self.compressor);
        self.note_change(&object);
        self.objects.insert(object.key().clone(), object.clone());
        self.indexes.add(&object);
        if is_unowned_child {
            self.unowned_children.insert(object.key().clone());
        } else {
            self.unowned_children.remove(object.key());
        }
        self.wake(&object);
        match known {
            // A selector that the old version matched may not match the new.
            Some(known) => self.wake(&known),
            None => self.additions.retain(|additions| additions.send(object.key().clone()).is_ok()),
        }
    }

    fn note_cleared_managed_fields(&mut self, known: &Object, new: &Object) {
        if known.uid() != new.uid() {
            self.former_managed_fields.remove(new.key());
        } else if known.has_managed_fields() && !new.has_managed_fields() && !new.is_placeholder() {
            self.former_managed_fields.insert(new.key().clone(), known.managed_fields());
        }
    }

    fn note_change(&mut self, object: &Object) {
        let mut newest = self.newest.lock();
        if object.version().is_after(&newest) {
            *newest = object.version().clone();
        }
    }

    fn remove(&mut self, key: &Key) {
        self.unowned_children.remove(key);
        self.former_managed_fields.remove(key);
        if let Some(removed) = self.objects.remove(key) {
            self.indexes.remove(&removed);
            self.wake(&removed);
        }
    }

    fn wake(&self, object: &Object) {
        for waker in self.wakers_of(object) {
            waker.notify_one();
        }
    }

    fn wakers_of<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Arc<Notify>> {
        let named = self.by_name.range((object.key().clone(), 0)..=(object.key().clone(), u64::MAX));
        named.map(|(_, waker)| waker).chain(self.indexes.wakers_of(object))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.store.state.lock();
        if let Query::One(key) = &self.query {
            state.by_name.remove(&(key.clone(), self.id));
        } else {
            state.indexes.stop_listening(&self.query, self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn thing(name: &str, uid: &str, version: u32) -> Arc<Object> {
        object(&json!({"metadata": {"name": name, "uid": uid, "resourceVersion": version.to_string()}}))
    }

    fn contents(store: &Store) -> Vec<String> {
        let all = store.find(&Query::all());
        all.iter().map(|object| format!("{}@{}", object.key(), object.version().0)).collect()
    }

    fn store_with(listed: Vec<Arc<Object>>, version: &str) -> Arc<Store> {
        let store = Arc::new(Store::new());
        store.on_list(listed, ResourceVersion(version.into()));
        store
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_write() {
        let store = store_with(vec![thing("a", "old", 1)], "1");
        store.observe(thing("a", "new", 10));
        store.on_change(thing("a", "old", 8));
        store.on_deletion(&thing("a", "old", 9));
        assert_eq!(contents(&store), ["a@10"]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let store = store_with(vec![], "1");
        store.on_change(thing("a", "u", 2));
        store.on_deletion(&thing("a", "u", 3));
        store.observe(thing("a", "u", 2));
        assert!(contents(&store).is_empty());
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_deletion() {
        let store = store_with(vec![thing("a", "u", 1)], "1");
        store.observe_deletion(&thing("a", "u", 1));
        store.on_change(thing("a", "u", 2));
        assert!(contents(&store).is_empty());
        store.on_deletion(&thing("a", "u", 3));
        store.on_change(thing("a", "v", 4));
        assert_eq!(contents(&store), ["a@4"]);
    }

    #[test]
    fn a_relist_wakes_for_what_vanished_and_keeps_what_is_newer() {
        let store = store_with(vec![thing("gone", "g", 1), thing("same", "s", 2)], "2");
        let (gone, same) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let _listeners = [("gone", &gone), ("same", &same)]
            .map(|(name, waker)| store.listen(Query::One(Key::named(name)), waker.clone()));
        store.observe(thing("new", "n", 9));
        store.on_list(vec![thing("same", "s", 2)], ResourceVersion("5".into()));
        assert_eq!(contents(&store), ["new@9", "same@2"]);
        assert!(gone.notified().now_or_never().is_some());
        assert!(same.notified().now_or_never().is_none());
    }

    #[test]
    fn an_index_gives_and_wakes_just_what_matches_while_objects_and_listeners_change() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |words: &[&'static str]| *random.choice(words).unwrap();
        let field = crate::Field { name: "uid", value_in: |object| Some(object.uid().to_owned()) };
        let (store, mut listeners) = (store_with(vec![], "0"), Vec::new());
        for version in 1..500 {
            let mut labels = || -> BTreeMap<String, String> {
                let labels = ["a", "b"].map(|name| (name.into(), pick(&["", "1", "2"]).to_owned()));
                labels.into_iter().filter(|(_, value)| !value.is_empty()).collect()
            };
            let (wanted, labels, name) = (labels(), labels(), pick(&["p", "q", "r"]));
            let query = match pick(&["field", "anywhere", "x", "y"]) {
                "field" => Query::WithField((field, pick(&["p", "q"]).to_owned()).into()),
                "anywhere" => Query::Matching(Selector { namespace: None, labels: wanted }.into()),
                namespace => Query::Matching(Selector { namespace: Some(namespace.into()), labels: wanted }.into()),
            };
            let waker = Arc::new(Notify::new());
            listeners.insert(0, (store.listen(query, waker.clone()), waker));
            listeners.truncate(8);

            let mut metadata = json!({"name": name, "uid": name, "namespace": pick(&["x", "y"]), "labels": labels});
            metadata["resourceVersion"] = version.to_string().into();
            let changed = object(&json!({"metadata": metadata}));
            let before = store.get(changed.key());
            if version % 4 == 0 {
                store.on_deletion(&changed)
            } else {
                store.on_change(changed.clone())
            }
            let all = Vec::from_iter(store.state.lock().objects.values().cloned());
            for (Listener { query, .. }, waker) in &listeners {
                let matching = all.iter().filter(|it| query.matches(it)).map(|it| it.key());
                assert!(store.state.lock().indexes.candidates(query).unwrap().eq(matching));
                let is_affected = before.iter().chain(&store.get(changed.key())).any(|it| query.matches(it));
                assert_eq!(waker.notified().now_or_never().is_some(), is_affected);
            }
        }
        drop(listeners);
        store.sweep();
        assert!(store.state.lock().indexes.candidates(&Query::all()).is_none());
    }

    #[test]
    fn fetching_an_object_fills_in_its_placeholder() {
        let store = store_with(vec![Arc::new(thing("a", "u", 1).placeholder())], "5");
        assert!(!store.observe(thing("a", "u", 1)).is_placeholder());
        assert!(!store.get(&Key::named("a")).unwrap().is_placeholder());
    }

    #[test]
    fn a_restored_backup_is_believed() {
        let store = store_with(vec![thing("a", "u", 50), thing("b", "v", 60)], "60");
        store.on_list(vec![thing("a", "u", 7)], ResourceVersion("9".into()));
        assert_eq!(contents(&store), ["a@7"]);
    }

    #[test]
    fn a_restored_backup_is_believed_after_other_writes_have_caught_up_with_the_lost_ones() {
        let store = store_with(vec![thing("a", "u", 50)], "60");
        store.on_list(vec![thing("a", "u", 7)], ResourceVersion("70".into()));
        assert_eq!(contents(&store), ["a@7"]);
    }

    #[test]
    fn a_restored_backup_takes_back_a_write_that_the_watch_never_told_of() {
        let store = store_with(vec![thing("a", "u", 7)], "8");
        store.observe(thing("a", "u", 50));
        store.before_list();
        store.on_list(vec![thing("a", "u", 7)], ResourceVersion("9".into()));
        assert_eq!(contents(&store), ["a@7"]);
    }

    #[test]
    fn a_restored_backup_brings_back_what_we_deleted_even_if_its_versions_were_bumped() {
        let store = store_with(vec![thing("a", "u", 7)], "8");
        store.observe_deletion(&thing("a", "u", 7));
        store.before_list();
        store.on_list(vec![thing("a", "u", 7)], ResourceVersion("1000".into()));
        assert_eq!(contents(&store), ["a@7"]);
    }

    #[test]
    fn losing_a_label_wakes_those_who_selected_by_it() {
        let labelled = object(&json!({"metadata": {"name": "a", "resourceVersion": "1", "labels": {"x": "y"}}}));
        let (store, waker) = (store_with(vec![labelled], "1"), Arc::new(Notify::new()));
        let _listener = store.listen(Query::Matching(Selector::label("x", "y").into()), waker.clone());
        store.on_change(thing("other", "o", 2));
        assert!(waker.notified().now_or_never().is_none());
        store.on_change(thing("a", "", 3));
        assert!(waker.notified().now_or_never().is_some());
    }
}
