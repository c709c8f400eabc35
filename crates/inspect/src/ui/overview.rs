//! The fleet as rows: all of them first, and then only those that change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::{Stream, stream};
use plumb_client::ApiError;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_terminal::abridged;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::object_id::{id, id_of};
use crate::session::{Change, Content, Feeds, Scope};
use crate::{Health, Session, State, fleet};

/// However busy the cluster, the page gets a few updates a second.
const DEBOUNCE: Duration = Duration::from_millis(250);
/// How often to look for new kinds. That also shows whether the cluster still answers.
const REDISCOVER: Duration = Duration::from_secs(5);
const LONGEST_SUMMARY: usize = 240;

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    #[serde(flatten)]
    reference: ObjectRef,
    health: Health,
    summary: String,
    since: Option<jiff::Timestamp>,
    /// Whether it is composed or claimed, and so shows in the graph of another row.
    is_nested: bool,
}

struct Overview {
    session: Session,
    namespace: Option<String>,
    feeds: Feeds,
    /// By the key of their scope. A kind that has not answered yet has no entry.
    kinds: HashMap<String, Kind>,
    expected: usize,
    unreachable: Option<String>,
    discovered: Option<Instant>,
    /// What the page has not been told, by id. `None` stands for a row that has gone.
    unsent: BTreeMap<String, Option<Row>>,
}

#[derive(Default)]
struct Kind {
    rows: HashMap<String, Row>,
    problem: Option<String>,
}

pub(super) fn updates(session: Session, namespace: Option<String>) -> impl Stream<Item = Value> {
    let overview = Overview {
        feeds: Feeds::new(session.clone(), Content::Whole),
        session,
        namespace,
        kinds: HashMap::new(),
        expected: 0,
        unreachable: None,
        discovered: None,
        unsent: BTreeMap::new(),
    };
    stream::unfold(overview, |mut overview| async { Some((overview.next().await, overview)) })
}

impl Overview {
    async fn next(&mut self) -> Value {
        match self.discovered.map(|at| at + REDISCOVER).filter(|due| *due > Instant::now()) {
            Some(due) => self.collect_changes(due).await,
            None => self.discover().await,
        }
        let mut problems: Vec<&String> = self.kinds.values().filter_map(|kind| kind.problem.as_ref()).collect();
        problems.sort();
        json!({
            "cluster": self.session.title(),
            "namespace": self.namespace,
            "isComplete": self.kinds.len() == self.expected,
            "unreachable": self.unreachable,
            "problems": problems,
            "rows": std::mem::take(&mut self.unsent),
        })
    }

    async fn discover(&mut self) {
        self.unreachable = self.session.rediscover().await.err().map(|error| error.to_string());
        self.discovered = Some(Instant::now());
        let scopes = fleet::scopes(&self.session.catalog(), self.namespace.as_deref());
        let keys: HashSet<String> = scopes.iter().map(Scope::key).collect();
        for (_, withdrawn) in self.kinds.extract_if(|key, _| !keys.contains(key)) {
            self.unsent.extend(withdrawn.rows.into_keys().map(|id| (id, None)));
        }
        self.expected = keys.len();
        self.feeds.cover(scopes);
    }

    /// Applies one burst of changes, or none by the deadline.
    async fn collect_changes(&mut self, mut deadline: Instant) {
        while let Ok((scope, change)) = timeout_at(deadline, self.feeds.next()).await {
            deadline = deadline.min(Instant::now() + DEBOUNCE);
            if self.feeds.covers(&scope) {
                self.apply(&scope, change);
            }
            if deadline <= Instant::now() {
                return;
            }
        }
    }

    fn apply(&mut self, scope: &Scope, change: Change) {
        let kind = self.kinds.entry(scope.key()).or_default();
        let (present, gone): (Vec<Value>, Vec<String>) = match change {
            Change::Began(objects) => {
                kind.problem = None;
                let ids: HashSet<String> = objects.iter().map(id_of).collect();
                (objects, kind.rows.keys().filter(|id| !ids.contains(*id)).cloned().collect())
            }
            Change::Put(object) => (vec![object], Vec::new()),
            Change::Gone(object) => (Vec::new(), vec![id_of(&object)]),
            Change::Failed(error @ ApiError::Unanswered(_)) => {
                self.unreachable = Some(error.to_string());
                return;
            }
            Change::Failed(error) => {
                kind.problem = Some(error.to_string());
                return;
            }
        };
        for id in gone {
            kind.rows.remove(&id);
            self.unsent.insert(id, None);
        }
        for row in present.iter().map(|object| Row::of(object, scope)) {
            if kind.rows.get(&row.id) != Some(&row) {
                self.unsent.insert(row.id.clone(), Some(row.clone()));
                kind.rows.insert(row.id.clone(), row);
            }
        }
    }
}

impl Row {
    fn of(object: &Value, scope: &Scope) -> Self {
        let reference = ObjectRef::to(object);
        let state = State::of(object, Some(&scope.resource));
        let is_composed = object.annotation(plumb_api::names::annotation::RESOURCE_NAME).is_some();
        let is_owned = object.controller().is_some();
        Self {
            id: id(&reference),
            reference,
            health: state.health,
            summary: abridged(&state.summary(), LONGEST_SUMMARY),
            since: state.since,
            is_nested: is_composed && is_owned || object["spec"]["claimRef"].is_object(),
        }
    }
}
