//! What the built-in provider-kubernetes keeps beside its Objects, and the real provider knows nothing of.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use plumb_api::names::label;
use plumb_client::{Cluster, Key, Selector};
use plumb_managed::hidden::Hidden;
use plumb_object::TypeRef;
use plumb_provider_kubernetes::has_expiring_job;
use serde_json::Value;

use super::Inventory;
use crate::edit::Edit;
use crate::read::{self, Stored};
use crate::step::Stage;
use crate::{Findings, Level};

/// The Secrets with Objects' hidden values, and those with copies of kubeconfigs, ordered by namespace and name.
#[derive(Default)]
pub(super) struct Secrets(Vec<Stored>);

impl Secrets {
    pub(super) async fn read(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let mut secrets = Vec::new();
        if !inventory.built_in.is_empty() {
            for label in [label::HIDDEN_VALUES, label::KUBECONFIG_COPY] {
                secrets.extend(
                    read::select(cluster, &TypeRef::new("v1", "Secret"), &Selector::label(label, "true")).await?,
                );
            }
        }
        secrets.sort_by(|a, b| a.object.key().cmp(b.object.key()));
        Ok(Self(secrets))
    }

    /// The values go back into the statuses before their Secrets are deleted.
    pub(super) fn stages(&self, inventory: &Inventory) -> [Stage; 2] {
        let mut statuses =
            Stage::new("Put hidden Secret values back into the status of {}, and drop its record", "Object");
        let mut readers = HashMap::new();
        for object in inventory.objects() {
            let hidden = Hidden::of(&object.json());
            readers.extend(hidden.as_ref().map(|hidden| (key_of(hidden), object.object_ref())));
            statuses.add(object, Edit::RestoreHiddenValues(hidden.and_then(|hidden| self.find(&hidden))));
        }
        let mut secrets = Stage::new("Delete {} of hidden values and copied kubeconfigs", "Secret");
        for secret in &self.0 {
            secrets.add_relying_on(readers.remove(secret.object.key()), secret, Edit::Delete);
        }
        [statuses, secrets]
    }

    pub(super) fn check(&self, inventory: &Inventory, findings: &mut Findings) {
        for object in inventory.objects() {
            let json = object.json();
            if has_expiring_job(&json) {
                let message = "the real provider would run the Jobs of these again each time that their TTL removes \
                               them: delete the Objects, or give them a new Job without a TTL";
                findings.about(object.object_ref(), Level::Blocker.finding("FinishedJobs", message));
            }
            if Hidden::of(&json).is_some_and(|hidden| hidden.restore(&json, self.find(&hidden).as_deref()).is_err()) {
                let message = "the Secrets with the hidden values of these are missing, so functions would \
                               read placeholders: let them see their targets first";
                findings.about(object.object_ref(), Level::Blocker.finding("HiddenValuesMissing", message));
            }
        }
    }

    fn find(&self, hidden: &Hidden) -> Option<Arc<Value>> {
        let key = key_of(hidden);
        let index = self.0.binary_search_by(|secret| secret.object.key().cmp(&key)).ok()?;
        Some(self.0[index].json())
    }
}

fn key_of(hidden: &Hidden) -> Key {
    Key::new(Some(&hidden.secret_ref.namespace), &hidden.secret_ref.name)
}
