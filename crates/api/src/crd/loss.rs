//! The values that a new CRD would drop from stored objects, and how a person accepts that.

use std::collections::BTreeSet;

use plumb_object::{Metadata, ObjectExt};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Narrowing;
use crate::names::annotation::ACCEPT_LOSS;
use crate::wording::{count, printable, some_of};

/// The reason of `Stalled` on a definition or package that waits for a loss to be accepted.
pub const WOULD_DROP_VALUES: &str = "WouldDropValues";

const TOKEN_DIGITS: usize = 12;
/// Lists are cut so that a message ends in its command, however many fields and kinds there are.
const LISTED_FIELDS: usize = 20;
const LISTED_KINDS: usize = 5;

/// What the objects of one CRD would lose.
#[derive(Clone, Debug)]
pub struct Loss {
    crd: String,
    /// The UID and generation of the CRD. Applying the change ends them, so an acceptance counts only once.
    stored_crd: String,
    fields: BTreeSet<String>,
    /// The name and UID of each object that has some of the fields.
    objects: BTreeSet<(String, String)>,
    /// Why the objects could not be read, if so. `fields` is then all that they might have.
    unreadable: Option<String>,
}

impl Loss {
    /// An empty loss. `crd` is the one that the cluster has.
    pub fn new(crd: &Value) -> Self {
        // Tokens that people have accepted depend on the JSON spelling of these two fields.
        let metadata = &crd["metadata"];
        Self {
            crd: crd.name().to_owned(),
            stored_crd: format!("{} {}", metadata["uid"], metadata["generation"]),
            fields: BTreeSet::new(),
            objects: BTreeSet::new(),
            unreadable: None,
        }
    }

    /// The worst case, for a CRD whose objects cannot be read.
    pub fn at_worst(crd: &Value, narrowing: &Narrowing<'_>, why: String) -> Self {
        Self { fields: narrowing.fields(), unreadable: Some(why), ..Self::new(crd) }
    }

    /// Adds what one object would lose.
    pub fn add(&mut self, narrowing: &Narrowing<'_>, object: &Value) {
        let dropped = narrowing.dropped_from(object);
        if dropped.is_empty() {
            return;
        }
        let name = match object.namespace() {
            Some(namespace) => format!("{namespace}/{}", object.name()),
            None => object.name().to_owned(),
        };
        self.objects.insert((name, object.uid().to_owned()));
        self.fields.extend(dropped);
    }

    /// Whether no value would be lost.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Stands for these fields of these objects, and for no other loss.
    pub fn token(&self) -> String {
        let described = serde_json::json!([self.stored_crd, self.fields, self.objects]).to_string();
        hex::encode(Sha256::digest(described))[..TOKEN_DIGITS].to_owned()
    }

    /// Looks for its acceptance on the object that defines the CRD, whose kind kubectl knows as `short_name`.
    pub fn approval_on(self, short_name: &str, definition: &Metadata) -> LossApproval {
        let token = self.token();
        let accepted = definition.annotations.get(ACCEPT_LOSS);
        let is_accepted = accepted.is_some_and(|tokens| tokens.split(',').any(|given| given.trim() == token));
        LossApproval { definition: format!("{short_name}/{}", definition.name), loss: self, is_accepted }
    }

    fn describe(&self) -> String {
        let mut fields =
            Vec::from_iter(self.fields.iter().take(LISTED_FIELDS).map(|field| printable(field))).join(", ");
        if self.fields.len() > LISTED_FIELDS {
            fields += &format!(" and {} more", self.fields.len() - LISTED_FIELDS);
        }
        match &self.unreadable {
            Some(why) => format!("{fields} from any of the {}, which cannot be checked ({why})", self.crd),
            None => {
                let names = some_of(self.objects.iter().map(|(name, _)| name));
                format!("{fields} from {} of {} ({names})", count(self.objects.len(), "object"), self.crd)
            }
        }
    }
}

/// A loss, with the object on which a person accepts it.
#[derive(Clone, Debug)]
pub struct LossApproval {
    definition: String,
    loss: Loss,
    is_accepted: bool,
}

impl LossApproval {
    /// Whether the objects could not be read, so that the loss is only what they might have.
    pub fn is_worst_case(&self) -> bool {
        self.loss.unreadable.is_some()
    }
}

/// Why a change must wait, with the command that lets it go ahead. Nothing if every loss has been accepted.
pub fn unaccepted(approvals: &[LossApproval]) -> Option<String> {
    if approvals.iter().all(|approval| approval.is_accepted) {
        return None;
    }
    let mut losses = Vec::from_iter(approvals.iter().take(LISTED_KINDS).map(|approval| approval.loss.describe()));
    if approvals.len() > LISTED_KINDS {
        losses.push(format!("values from {}", count(approvals.len() - LISTED_KINDS, "more kind")));
    }
    // The command overwrites the annotation, so it repeats the tokens that are accepted already.
    let definitions: BTreeSet<&str> = approvals.iter().map(|approval| approval.definition.as_str()).collect();
    let tokens = Vec::from_iter(approvals.iter().map(|approval| approval.loss.token()));
    Some(format!(
        "the change is not applied, because it would drop {}. Undo it, take those values out of the objects, \
         or accept the loss: kubectl annotate --overwrite {} {ACCEPT_LOSS}={}",
        losses.join(", and "),
        Vec::from_iter(definitions).join(" "),
        tokens.join(","),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(generation: i64, fields: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        json!({
            "metadata": {"name": "disks.example.org", "uid": "c", "generation": generation},
            "spec": {"versions": [{"name": "v1", "storage": true, "schema": schema}]},
        })
    }

    fn loss(generation: i64, disks: &[(&str, Value)]) -> Loss {
        let (old, new) = (crd(generation, json!({"size": {}, "tier": {}})), crd(0, json!({})));
        let (narrowing, mut loss) = (Narrowing::between(&old, &new).unwrap(), Loss::new(&old));
        for (name, spec) in disks {
            loss.add(&narrowing, &json!({"metadata": {"namespace": "team", "name": name, "uid": name}, "spec": spec}));
        }
        loss
    }

    fn ask(loss: Loss, accepted: &str) -> Option<String> {
        let annotations = [(ACCEPT_LOSS.to_owned(), accepted.to_owned())].into();
        let xrd = Metadata { name: "disks.example.org".into(), annotations, ..Metadata::default() };
        unaccepted(&[loss.approval_on("xrd", &xrd)])
    }

    #[test]
    fn the_message_names_fields_and_objects_but_no_value() {
        let loss = loss(1, &[("a", json!({"size": "nine hundred"})), ("b", json!({}))]);
        let (token, message) = (loss.token(), ask(loss, "").unwrap());
        assert!(message.contains("drop spec.size from 1 object of disks.example.org (team/a)."), "{message}");
        assert!(message.ends_with(&format!("--overwrite xrd/disks.example.org {ACCEPT_LOSS}={token}")), "{message}");
        assert!(!message.contains("nine hundred"));
    }

    #[test]
    fn an_acceptance_covers_no_other_field_object_or_later_change() {
        let a = || ("a", json!({"size": 1}));
        let accepted = format!("other, {}", loss(1, &[a()]).token());
        assert_eq!(ask(loss(1, &[("a", json!({"size": 2})), ("b", json!({}))]), &accepted), None);
        assert!(ask(loss(1, &[("a", json!({"size": 1, "tier": 1}))]), &accepted).is_some());
        assert!(ask(loss(1, &[a(), ("b", json!({"size": 1}))]), &accepted).is_some());
        assert!(ask(loss(2, &[a()]), &accepted).is_some());
    }
}
