//! One tree and its causes, again after each change.

use futures::{Stream, stream};
use plumb_object::ObjectRef;
use serde_json::{Value, json};

use crate::object_id::id;
use crate::print::marks;
use crate::{Cause, Diagnosis, Found, Loader, Node, Session, Tree, TreeOptions, TreeWatcher};

pub(super) fn updates(session: Session, root: ObjectRef) -> impl Stream<Item = Value> {
    let watcher = TreeWatcher::new(Loader::new(session.clone(), TreeOptions::default()), vec![root]);
    stream::unfold((watcher, session, Value::Null), |(mut watcher, session, sent)| async move {
        // What is polled is mostly unchanged, and the page draws whatever it gets.
        loop {
            let trees = watcher.next().await;
            let document = graph_document(trees.first()?, &Diagnosis::of(&trees, &session), &session);
            if document != sent {
                return Some((document.clone(), (watcher, session, document)));
            }
        }
    })
}

/// If the root cannot be read, the document has no nodes, and the page keeps those that it has.
fn graph_document(tree: &Tree, diagnosis: &Diagnosis, session: &Session) -> Value {
    if let Found::Failed(why) = &tree.root().found {
        return json!({"cluster": session.title(), "unreachable": why});
    }
    json!({
        "cluster": session.title(),
        "nodes": tree.nodes().iter().map(node).collect::<Value>(),
        "causes": diagnosis.causes.iter().map(cause).collect::<Value>(),
        "contests": diagnosis.conflicts,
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
        "standing": node.state,
        "marks": marks(node),
        "contradiction": node.contradiction,
        "source": source,
        "version": node.object().map(|object| &object["metadata"]["resourceVersion"]),
    })
}

fn cause(cause: &Cause) -> Value {
    let mut document = json!(cause);
    document["nodes"] = cause.node_indices.iter().map(|(_, node)| *node).collect();
    document
}
