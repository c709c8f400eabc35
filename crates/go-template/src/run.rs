//! What one run of a template may spend, and what must be cleaned up after it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use plumb_regexp::Regexp;

use super::value::{Map, Value};
use super::{CallResult, Options};
use crate::go::time::Time;

/// A step is a node of the template, or about this many bytes that a function reads or makes. So the limit on steps
/// bounds memory, and the time of nearly all work. A deadline ends the rest.
pub const BYTES_PER_STEP: usize = 32;
const MAX_STEPS: usize = 10_000_000;
const STEPS_BETWEEN_CLOCK_READINGS: usize = 256;

/// How deeply a value may nest to be copied, compared, merged or encoded. This also stops at a map that holds itself.
const MAX_VALUE_DEPTH: usize = 200;

/// What a map costs beyond its entries, and what each of those does.
const MAP_STEPS: usize = 20;
pub(super) const ENTRY_STEPS: usize = 4;

/// The state of one rendering. A function that does much work must charge it with [`Run::spend`].
pub struct Run {
    steps: Cell<usize>,
    deadline: Option<Instant>,
    now: Option<Timestamp>,
    host_data: Option<Box<dyn Any>>,
    /// The maps that were written to. Only they can be part of a cycle.
    changed: RefCell<Vec<Weak<Map>>>,
    /// The regular expressions that the run has paid for.
    pub(super) patterns: RefCell<HashMap<String, Arc<Regexp>>>,
}

impl Run {
    pub(super) fn new(Options { deadline, now, host_data, .. }: Options) -> Self {
        Self {
            steps: Cell::new(0),
            deadline,
            now,
            host_data,
            changed: RefCell::default(),
            patterns: RefCell::default(),
        }
    }

    /// What the host has put in [`Options::host_data`], if it is of this type.
    pub fn host_data<T: Any>(&self) -> Option<&T> {
        self.host_data.as_ref()?.downcast_ref()
    }

    /// The present, as the template sees it.
    pub(super) fn now(&self) -> Time {
        Time::of(self.now.unwrap_or_else(Timestamp::now))
    }

    pub(super) fn check_deadline(&self) -> CallResult<()> {
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => Err("the template ran out of time".into()),
            _ => Ok(()),
        }
    }

    /// Counts steps, and fails once the run has taken too many or is past its deadline.
    pub fn spend(&self, steps: usize) -> CallResult<()> {
        let before = self.steps.replace(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            return Err(format!("the template took more than {} million steps", MAX_STEPS / 1_000_000).into());
        }
        if before / STEPS_BETWEEN_CLOCK_READINGS != self.steps.get() / STEPS_BETWEEN_CLOCK_READINGS {
            self.check_deadline()?;
        }
        Ok(())
    }

    /// Charges for entering a value at this depth, and returns the depth of its parts.
    pub(super) fn enter(&self, value: &Value, depth: usize) -> CallResult<usize> {
        if depth > MAX_VALUE_DEPTH {
            return Err(format!("the value nests more than {MAX_VALUE_DEPTH} deep").into());
        }
        self.spend(shallow_cost(value)).map(|()| depth + 1)
    }

    /// Charges for the parts of a result that nothing else holds, and which a function has therefore just made.
    pub(super) fn charge_for_new(&self, value: &Value) -> CallResult<()> {
        match value {
            Value::Text(text) if std::sync::Arc::strong_count(text) == 1 => {}
            Value::List(list) if Rc::strong_count(list) == 1 => {
                list.items.borrow().iter().try_for_each(|item| self.charge_for_new(item))?;
            }
            Value::Map(map) if Rc::strong_count(map) == 1 => {
                map.entries.borrow().values().try_for_each(|item| self.charge_for_new(item))?;
            }
            _ => return Ok(()),
        }
        self.spend(shallow_cost(value))
    }

    pub(super) fn set(&self, map: &Rc<Map>, key: String, value: Value) -> CallResult<()> {
        if map.is_nil {
            return Err("the map does not exist".into());
        }
        if !map.changed.replace(true) {
            self.changed.borrow_mut().push(Rc::downgrade(map));
        }
        self.spend(ENTRY_STEPS + key.len() / BYTES_PER_STEP)?;
        let _replaced = map.entries.borrow_mut().insert(key, value);
        Ok(())
    }
}

/// What a value costs, leaving out the values in it.
pub(super) fn shallow_cost(value: &Value) -> usize {
    let length = value.length().unwrap_or(0);
    match value {
        Value::List(_) => 2 + length,
        Value::Map(map) => {
            MAP_STEPS + map.entries.borrow().keys().map(|key| ENTRY_STEPS + key.len() / BYTES_PER_STEP).sum::<usize>()
        }
        _ => 1 + length / BYTES_PER_STEP,
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        for map in self.changed.take().iter().filter_map(Weak::upgrade) {
            map.entries.take();
        }
    }
}
