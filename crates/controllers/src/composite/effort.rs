//! Keeps a composite that takes long to plan and judge from holding up the runtime's thread, and so everything else.

use plumb_compose::has_query;
use plumb_function::protocol::State;

/// Planning this many children takes about a millisecond.
const MANY_CHILDREN: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Effort {
    #[default]
    Light,
    Heavy,
}

impl Effort {
    /// A query's cost is limited, but each child may have one.
    pub(super) fn of(desired: &State) -> Self {
        let mut children = desired.resources.values();
        let is_heavy = children.len() > MANY_CHILDREN || children.any(|child| has_query(&child.resource));
        if is_heavy { Self::Heavy } else { Self::Light }
    }

    /// For heavy work, another thread takes over the runtime's tasks.
    pub(super) fn spend<T>(self, work: impl FnOnce() -> T) -> T {
        match self {
            Self::Light => work(),
            Self::Heavy => tokio::task::block_in_place(work),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use plumb_api::names::annotation::READY_WHEN;
    use plumb_function::protocol::Resource;
    use serde_json::json;

    use super::*;

    fn effort(children: usize, ready_when: Option<&str>) -> Effort {
        let manifest = json!({"metadata": {"annotations": {READY_WHEN: ready_when}}});
        let child =
            |key: usize| (key.to_string(), Resource { resource: manifest.clone().into(), ..Resource::default() });
        Effort::of(&State { resources: (0..children).map(child).collect(), ..State::default() })
    }

    #[test]
    fn a_query_or_many_children_make_a_composite_heavy() {
        assert_eq!([effort(MANY_CHILDREN, None), effort(1, Some("true"))], [Effort::Light; 2]);
        assert_eq!([effort(MANY_CHILDREN + 1, None), effort(1, Some("object.ready"))], [Effort::Heavy; 2]);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_during_heavy_work() {
        let heavy = tokio::spawn(async {
            let (tell, hear) = mpsc::channel();
            tokio::spawn(async move { tell.send(()) });
            Effort::Heavy.spend(|| hear.recv_timeout(Duration::from_secs(30)))
        });
        assert_eq!(heavy.await.unwrap(), Ok(()));
    }
}
