//! The direct watch on a platform's own kinds, which change their versions, stop being served, and come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use crate::Object;
use crate::faults::admin::Admin;
use crate::faults::kinds::revision;
use crate::faults::lane::Lanes;
use crate::faults::trace::Version;
use crate::faults::tree::role;
use crate::manifests::plural;
use crate::object::items;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Puts every version of a kind's objects into the trace of its schedule, for ever.
pub(super) async fn follow(group: String, kind: &'static str, admin: Admin, lanes: Arc<Lanes>) {
    let mut follower = Follower { group, plural: plural(kind), admin, lanes, known: HashMap::new() };
    loop {
        follower.list_and_watch().await;
        sleep(RECONNECT_PAUSE).await;
    }
}

struct Follower {
    group: String,
    plural: String,
    admin: Admin,
    lanes: Arc<Lanes>,
    /// By UID.
    known: HashMap<String, Arc<Value>>,
}

impl Follower {
    async fn list_and_watch(&mut self) {
        for version in ["v2", "v1"] {
            let path = format!("/apis/{}/{version}/{}", self.group, self.plural);
            let Ok(list) = self.admin.read(&path).await else { continue };
            self.saw_list(items(&list["items"]), revision(&list));
            if let Some(mut watch) = self.admin.0.watch_since(&path, revision(&list)).await {
                while let Some((event, object)) = watch.next().await {
                    self.saw(revision(&object), Arc::new(object), event == "DELETED");
                }
            }
            return;
        }
        // The objects of a kind that is not served still exist, unless its CRD has gone.
        if self.known.is_empty() {
            return;
        }
        let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{}", self.plural, self.group);
        if self.admin.read(&crd).await.is_err()
            && let Ok(any_list) = self.admin.read("/api/v1/namespaces?limit=1").await
        {
            self.saw_list(&[], revision(&any_list));
        }
    }

    /// When an object went is not known, so it counts as having gone just before its successor came, or else now.
    fn saw_list(&mut self, listed: &[Value], now: u64) {
        let changed: Vec<&Value> = listed
            .iter()
            .filter(|object| self.known.get(object.uid()).is_none_or(|known| revision(known) < revision(object)))
            .collect();
        let is_gone = |known: &&Arc<Value>| listed.iter().all(|object| object.uid() != known.uid());
        let gone: Vec<Arc<Value>> = self.known.values().filter(is_gone).cloned().collect();
        for object in gone {
            let successor = changed.iter().find(|new| !role(new).is_empty() && role(new) == role(&object));
            self.saw(successor.map_or(now, |new| revision(new)).max(revision(&object)), object, true);
        }
        for object in changed {
            self.saw(revision(object), Arc::new(object.clone()), false);
        }
    }

    fn saw(&mut self, revision: u64, object: Arc<Value>, is_last: bool) {
        if is_last {
            self.known.remove(object.uid());
        } else {
            self.known.insert(object.uid().to_owned(), object.clone());
        }
        if let Some(lane) = self.lanes.of(object.name(), &object) {
            lane.update(|state| state.saw(Version::new(revision, object, is_last)));
        }
    }
}
