//! What an object permits, and how Crossplane's fields say it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Failure;

/// What may be done to a resource. Observing it is always allowed, unless the object is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// It may be created.
    pub create: bool,
    /// It may be updated.
    pub update: bool,
    /// It is deleted with its object.
    pub delete: bool,
    /// What is observed of it may be saved into the spec.
    pub late_initialize: bool,
    /// Nothing at all may be done, and the object's deletion waits.
    pub paused: bool,
}

/// One thing that may be done to the external resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ManagementAction {
    /// Read it.
    Observe,
    /// Create it if it is missing.
    Create,
    /// Change it to match the spec.
    Update,
    /// Delete it with this object.
    Delete,
    /// Fill unset fields of the spec from it.
    LateInitialize,
    /// All of these.
    #[serde(rename = "*")]
    All,
}

/// What becomes of the external resource when this object is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// It stays.
    Orphan,
    /// It is deleted.
    #[default]
    Delete,
}

impl Policy {
    /// Allows observing, and nothing else.
    pub const OBSERVE: Self =
        Self { create: false, update: false, delete: false, late_initialize: false, paused: false };
    /// Allows everything.
    pub const FULL: Self = Self { create: true, update: true, delete: true, late_initialize: true, paused: false };

    /// Whether deleting the object deletes its resource.
    pub fn deletes_with_object(self) -> bool {
        self.delete && !self.paused
    }

    /// Reads `managementPolicies` and `deletionPolicy`. An explicit `Delete` in the first beats `Orphan` in the second.
    ///
    /// # Errors
    /// For a combination that Crossplane refuses.
    pub fn from_crossplane(actions: &[ManagementAction], deletion: DeletionPolicy) -> Result<Self, Failure> {
        use ManagementAction::*;
        let has = |action| actions.contains(&action);
        let refuse = |why: &str| Err(Failure::terminal("InvalidPolicy", format!("spec.managementPolicies {why}")));
        if actions.is_empty() {
            return Ok(Self { paused: true, ..Self::OBSERVE });
        }
        if has(All) {
            if actions.iter().any(|action| *action != All) {
                return refuse("cannot have anything beside *");
            }
            return Ok(Self { delete: deletion == DeletionPolicy::Delete, ..Self::FULL });
        }
        if !has(Observe) {
            return refuse("must include Observe");
        }
        if has(Delete) && !has(Create) && (has(Update) || has(LateInitialize)) {
            return refuse("can combine Delete with Update or LateInitialize only if it includes Create");
        }
        Ok(Self {
            create: has(Create),
            update: has(Update),
            delete: has(Delete),
            late_initialize: has(LateInitialize),
            paused: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ManagementAction::*;
    use super::*;

    #[test]
    fn of_all_combinations_just_crossplanes_fifteen_are_accepted() {
        let letters = [(Observe, 'O'), (Create, 'C'), (Update, 'U'), (Delete, 'D'), (LateInitialize, 'L'), (All, '*')];
        let mut accepted = Vec::new();
        for bits in 0..64 {
            let chosen = letters.iter().enumerate().filter(|(bit, _)| bits & (1 << bit) != 0);
            let (actions, word): (Vec<_>, String) = chosen.map(|(_, pair)| *pair).unzip();
            match Policy::from_crossplane(&actions, DeletionPolicy::Delete) {
                Ok(policy) => {
                    let allowed = [policy.create, policy.update, policy.delete, policy.late_initialize];
                    assert_eq!(allowed, ['C', 'U', 'D', 'L'].map(|letter| word.contains([letter, '*'])), "{word}");
                    assert_eq!(policy.paused, word.is_empty());
                    accepted.push(word);
                }
                Err(failure) => assert!(failure.is_terminal()),
            }
        }
        assert_eq!(accepted.join(" "), " O OC OU OCU OD OCD OCUD OL OCL OUL OCUL OCDL OCUDL *");
    }

    #[test]
    fn orphan_loses_only_to_an_explicit_delete() {
        let deletes = |actions| Policy::from_crossplane(actions, DeletionPolicy::Orphan).unwrap().delete;
        assert!(!deletes(&[All]));
        assert!(deletes(&[Observe, Delete]));
    }
}
