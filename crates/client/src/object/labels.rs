//! An object's labels, in the least room. Every object of a kind that is selected from keeps them.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(from = "Envelope")]
pub(super) struct Labels(Box<[(Box<str>, Box<str>)]>);

#[derive(Deserialize)]
struct Envelope {
    metadata: Labelled,
}

#[derive(Deserialize)]
struct Labelled {
    labels: Option<BTreeMap<Box<str>, Box<str>>>,
}

impl From<Envelope> for Labels {
    fn from(envelope: Envelope) -> Self {
        Self(envelope.metadata.labels.unwrap_or_default().into_iter().collect())
    }
}

impl Labels {
    pub(super) fn has(&self, name: &str, value: &str) -> bool {
        self.0.iter().any(|(own_name, own_value)| **own_name == *name && **own_value == *value)
    }
}
