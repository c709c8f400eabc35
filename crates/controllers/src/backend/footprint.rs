//! Estimates what a run of a pipeline holds, so that it can wait for room in the memory budget before it takes any.

use std::collections::HashMap;

use parking_lot::Mutex;
use plumb_client::Object;
use plumb_function::Document;
use plumb_function::protocol::Response;
use plumb_object::footprint::of_tree;

/// A request to a remote function is held as our bytes and as the connection's, and the response is about as long.
const COPIES_ON_THE_WIRE: usize = 3;
/// So many steps' outputs are remembered. Beyond that all are learnt anew, which also forgets those of old revisions.
const MAX_REMEMBERED: usize = 10_000;

/// The memory of one reconcile.
#[derive(Default)]
pub(super) struct Footprint {
    run: Run,
    /// The most that any run has held. A run hands its children on to the next, so the estimate never falls.
    peak: usize,
}

#[derive(Default)]
struct Run {
    /// The trees of the observed children.
    children: usize,
    /// The trees that the last step returned, without the required objects among them.
    output: usize,
    /// The JSON of the children and of the required objects.
    text: usize,
}

impl Footprint {
    pub(super) fn bytes(&self) -> usize {
        self.peak
    }

    pub(super) fn begin_run(&mut self) {
        self.run = Run::default();
    }

    pub(super) fn add_child(&mut self, child: &Object) {
        self.run.children += child.tree_bytes();
        self.run.text += child.text_bytes();
        self.peak = self.peak.max(self.bytes_while_making(0));
    }

    /// Their trees are shared, and counted by themselves.
    pub(super) fn add_required(&mut self, object: &Object) {
        self.run.text += object.text_bytes();
    }

    /// A new child is soon held twice: as it should be, and as the server has stored it.
    pub(super) fn bytes_while_making(&self, new_output: usize) -> usize {
        let Run { children, output, .. } = self.run;
        self.peak.max(children.max(output).max(new_output) + output + new_output)
    }

    /// What a remote function takes. If it is not known what it returns, it is taken to hand on what it is given.
    pub(super) fn bytes_while_calling(&self, new_output: Option<usize>) -> usize {
        let new_output = new_output.unwrap_or(self.run.children.max(self.run.output));
        self.bytes_while_making(new_output) + COPIES_ON_THE_WIRE * self.run.text
    }

    /// Takes in a step's response while its request is still held. Returns how much of it is new.
    pub(super) fn add_response(&mut self, response: &Response) -> usize {
        let mut new = response.context.as_ref().map_or(0, Document::unshared_bytes);
        let mut handed_on = 0;
        for resource in response.desired.resources.values().chain([&response.desired.composite]) {
            match resource.resource.unshared_bytes() {
                0 => handed_on += of_tree(&resource.resource),
                bytes => new += bytes,
            }
        }
        self.run.output = new + handed_on;
        self.peak = self.bytes_while_making(0);
        new
    }
}

/// How much each step of each revision last made. Its next call, for whichever composite, is expected to do the same.
#[derive(Default)]
pub(crate) struct StepOutputs(Mutex<HashMap<u64, usize>>);

impl StepOutputs {
    pub(super) fn get(&self, step: u64) -> Option<usize> {
        self.0.lock().get(&step).copied()
    }

    pub(super) fn set(&self, step: u64, bytes: usize) {
        let mut outputs = self.0.lock();
        if outputs.len() >= MAX_REMEMBERED {
            outputs.clear();
        }
        outputs.insert(step, bytes);
    }
}

#[cfg(test)]
mod tests {
    use plumb_function::protocol::Request;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_child_counts_twice_however_many_steps_hand_it_on_and_also_in_the_next_run() {
        let child = json!({"spec": {"rules": vec![json!({"port": 1}); 100]}});
        let (mut footprint, mut made, bytes) = (Footprint::default(), Response::default(), of_tree(&child));
        made.desired.resources.insert("a".into(), child.into());
        assert_eq!(footprint.add_response(&made), bytes);
        let request = Request { desired: made.desired, ..Request::default() };
        assert_eq!(footprint.add_response(&Response::to(&request)), 0);
        assert_eq!((footprint.bytes(), footprint.bytes_while_calling(None)), (2 * bytes, 3 * bytes));
        footprint.begin_run();
        assert_eq!(footprint.bytes_while_making(bytes), 2 * bytes);
    }
}
