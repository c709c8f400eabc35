//! An object's labels, in the least room. Every object of a kind that is selected from keeps them.

use std::collections::BTreeMap;

use serde::Deserialize;

type Written = Option<BTreeMap<Box<str>, Box<str>>>;

/// The labels of an object.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Written")]
pub struct Labels(Box<[(Box<str>, Box<str>)]>);

impl From<Written> for Labels {
    fn from(written: Written) -> Self {
        Self(written.unwrap_or_default().into_iter().collect())
    }
}

impl Labels {
    /// The value of one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own_name, _)| **own_name == *name).map(|(_, value)| &**value)
    }
}
