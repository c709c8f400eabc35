//! One tree and its causes, again after each change.

use futures::{Stream, stream};
use plumb_object::ObjectRef;
use serde_json::{Value, json};

use crate::object_id::id;
use crate::print::marks;
use crate::{Cause, Diagnosis, Extent, Follower, Found, Loader, Node, Session, Tree};

pub(super) fn updates(session: Session, root: ObjectRef) -> impl Stream<Item = Value> {
    let follower = Follower::new(Loader::new(session.clone(), Extent::default()), vec![root]);
    stream::unfold((follower, session), |(mut follower, session)| async {
        let trees = follower.next().await;
        Some((picture(trees.first()?, &Diagnosis::of(&trees, &session), &session), (follower, session)))
    })
}

/// Without the root there is no picture, and the page keeps the last.
fn picture(tree: &Tree, diagnosis: &Diagnosis, session: &Session) -> Value {
    if let Found::Failed(why) = &tree.root().found {
        return json!({"cluster": session.title(), "unreachable": why});
    }
    json!({
        "cluster": session.title(),
        "nodes": tree.nodes().iter().map(node).collect::<Value>(),
        "causes": diagnosis.causes.iter().map(cause).collect::<Value>(),
        "contests": diagnosis.contests,
    })
}

fn node(node: &Node) -> Value {
    let source = match node.found {
        Found::Live(_) | Found::Repeated(_) | Found::Cycle(_) => Some("cluster"),
        Found::Reported(_) => Some("parent"),
        _ => None,
    };
    json!({
        "id": id(&node.reference),
        "address": node.reference,
        "key": node.key(),
        "parent": node.parent,
        "children": node.children,
        "standing": node.standing,
        "marks": marks(node),
        "contradiction": node.contradiction,
        "source": source,
        "version": node.object().map(|object| &object["metadata"]["resourceVersion"]),
    })
}

fn cause(cause: &Cause) -> Value {
    let mut document = json!(cause);
    document["nodes"] = cause.places.iter().map(|(_, node)| *node).collect();
    document
}
