//! One schedule while it runs: its user's operations, and the tokens that its objects must keep.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::api::Api;
use super::aws::Resource;
use super::backup;
use super::goal::{Goal, describe_status};
use super::manifests::{self, Settings, target_role};
use super::plan::{Operation, RootKind, Script};
use super::platform::Platform;
use super::tokens::{self, Holder, TOKENS_STAY};
use crate::Object;
use crate::faults::invariants::Violation;
use crate::faults::scenario::Scenario;
use crate::faults::tree::{ROOT, role};
use crate::manifests::annotated;

/// More versions than any schedule has cause for.
const MAX_VERSIONS: usize = 600;
/// The objects of a backup come back at random times within so many milliseconds.
const RESTORE_MILLIS: u64 = 3000;
/// The role of the child that has `plumbline.dev/prune: orphan`, and so outlives its composite.
const ARCHIVE: &str = "root/archive";

pub(super) struct Schedule<'a> {
    pub(super) script: &'a Script,
    /// Its faults and its trace. Its name begins the names of the schedule's objects.
    pub(super) scenario: Arc<Scenario>,
    /// The labels of the operations so far.
    pub(super) done: Vec<String>,
    /// The invariants that it has broken. The first violation ends the schedule.
    pub(super) violations: Vec<Violation>,
    api: Api<'a>,
    rng: Rng,
    settings: Settings,
    /// The root as the script last wrote it. It is null while the root is meant to be gone.
    written: Value,
    holders: Vec<Holder>,
    token_in_aws: Option<String>,
    /// The roles of the objects that have been let go.
    orphans: Vec<String>,
    /// The role of a renamed target that is expected to be held, and what the user will decide.
    held: Option<(String, &'static str)>,
    /// The last blocker among the objects, with the length of the trace then. It stands until the trace grows.
    last_blocker: Option<(usize, String)>,
}

/// One object of a backup, and how to restore it.
pub(super) struct Saved {
    pub(super) delay: Duration,
    object: Value,
    with_field_managers: bool,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(script: &'a Script, scenario: Arc<Scenario>, api: Api<'a>) -> Self {
        Self {
            script,
            scenario,
            done: Vec::new(),
            violations: Vec::new(),
            api,
            rng: Rng::with_seed(script.seed),
            settings: Settings::default(),
            written: Value::Null,
            holders: Vec::new(),
            token_in_aws: None,
            orphans: vec![ARCHIVE.to_owned()],
            held: None,
            last_blocker: None,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.violations.is_empty()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.written.is_null()
    }

    /// Does something unless the schedule has ended, and ends it if that fails.
    pub(super) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Violation>) -> Option<T> {
        if !self.is_running() {
            return None;
        }
        work(self).map_err(|violation| self.fail(violation)).ok()
    }

    pub(super) fn fail(&mut self, violation: Violation) {
        self.note(format!("FAILED  {violation}"));
        self.violations.push(violation);
        self.scenario.update(|state| {
            state.is_over = true;
            state.is_cut_off = false;
            state.pending.clear();
        });
    }

    pub(super) fn note(&self, note: String) {
        self.scenario.update(|state| state.trace.note(note));
    }

    /// Raises the size. It creates the root if there is none.
    pub(super) fn resize(&mut self, platform: &Platform<'_>) -> Result<(), Violation> {
        self.settings.size += 1;
        self.edit(platform)
    }

    /// Sends the user's file as it is now.
    pub(super) fn edit(&mut self, platform: &Platform<'_>) -> Result<(), Violation> {
        let root = self.manifest(platform);
        self.note(format!("EDIT    {root}"));
        self.written = if self.is_deleted() { self.api.create(&root)? } else { self.api.merge(&root, &root)? };
        Ok(())
    }

    /// Does an operation. For a restore it only backs up and removes the objects, and returns what is to be restored.
    pub(super) fn operate(&mut self, operation: Operation, platform: &Platform<'_>) -> Result<Vec<Saved>, Violation> {
        self.note(format!("DO      {operation:?}"));
        match operation {
            Operation::Replace => self.written = self.api.replace(&self.manifest(platform))?,
            Operation::ReplaceChild => {
                let child = self.api.get(&self.handle(&self.wanted()[1], platform)?)?;
                self.api.replace(&backup::as_written_by_hand(&child))?;
            }
            Operation::Restore => return self.back_up_and_lose(platform),
            Operation::ClearManagers => {
                for role in self.wanted() {
                    if role == ROOT || self.rng.bool() {
                        self.api
                            .merge(&self.handle(&role, platform)?, &json!({"metadata": {"managedFields": [{}]}}))?;
                    }
                }
            }
            Operation::RenameKey => {
                self.settings.renames += 1;
                self.edit(platform)?;
            }
            Operation::MoveKey => {
                self.settings.moves += 1;
                self.edit(platform)?;
            }
            Operation::RenameTarget(decision) => {
                self.held = Some((target_role(self.settings.target_renames), decision));
                self.settings.target_renames += 1;
                self.edit(platform)?;
            }
        }
        Ok(Vec::new())
    }

    /// The programs must be down, or they would take this for a deletion.
    fn back_up_and_lose(&mut self, platform: &Platform<'_>) -> Result<Vec<Saved>, Violation> {
        // An Object's target may be in another cluster, which the disaster spares.
        let spares_targets = self.rng.bool();
        let wanted = self.wanted();
        let mut backup = Vec::new();
        for object in self.live() {
            let role = role(&object);
            let is_connection_secret = role.is_empty() && object["kind"] == "Secret";
            if is_connection_secret || wanted.contains(&role) && !(spares_targets && role.contains("target")) {
                backup.push(self.api.get(&platform.at_current_version(object))?);
            }
        }
        // The watch gives them by UID, and what the seed decides must not depend on that.
        backup.sort_by_cached_key(|object| (role(object), object.name().len()));
        self.release(|released| backup.iter().any(|object| role(object) == released))?;
        for object in backup.iter().rev() {
            self.api.force_delete(object);
        }
        let with_field_managers = self.rng.bool();
        let mut delay = || Duration::from_millis(self.rng.u64(..RESTORE_MILLIS));
        Ok(backup.into_iter().map(|object| Saved { delay: delay(), object, with_field_managers }).collect())
    }

    pub(super) fn restore(&mut self, saved: &Saved) -> Result<(), Violation> {
        let Saved { object, with_field_managers, .. } = saved;
        self.note(format!("RESTORE {} {} {}", role(object), object["kind"], object.name()));
        let created = match self.api.create(&backup::restored(object)) {
            Ok(created) => created,
            Err(refusal) if refusal["reason"] == "AlreadyExists" => {
                // A connection Secret is only a copy, and so is a Secret whose values are in an Object's manifest. Like
                // Velero, the script leaves what exists. Everything else must have been waited for.
                let role = role(object);
                let is_copy = role.is_empty() || (role.contains("target") && object["kind"] == "Secret");
                if !is_copy {
                    return Err(Violation::new(
                        TOKENS_STAY,
                        format!("{role} is made anew before it has been restored"),
                    ));
                }
                self.note("SKIPPED since it exists".into());
                self.done.push("restore/copy-existed-already".into());
                return Ok(());
            }
            Err(refusal) => return Err(refusal.into()),
        };
        if *with_field_managers {
            self.api.merge(&created, &json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}}))?;
        }
        if !role(&created).is_empty() {
            self.holders.push(Holder::of(&created));
        }
        Ok(())
    }

    /// The role of the schedule's composite of a kind, or of its claim.
    pub(super) fn role_of_kind(&self, kind: &str) -> Option<&'static str> {
        match (kind, self.script.root_kind) {
            ("App", RootKind::Composite | RootKind::Nested | RootKind::ComposedQueue) | ("XStore", RootKind::Claim) => {
                Some(ROOT)
            }
            ("Inner", RootKind::Nested) => Some("root/inner"),
            _ => None,
        }
    }

    /// Notes that the script is about to ask for the deletion of an object and of all beneath it.
    pub(super) fn expect_deletion(&mut self, top: &str) -> Result<(), Violation> {
        let orphans = self.orphans.clone();
        self.release(|role| role.starts_with(top) && !orphans.iter().any(|orphan| orphan == role))?;
        if top == ROOT {
            self.written = Value::Null;
            self.token_in_aws = None;
        }
        Ok(())
    }

    /// Something at or beneath a role that should go, and still exists.
    pub(super) fn leftover(&self, top: &str) -> Option<Value> {
        self.find(|object| role(object).starts_with(top) && !self.orphans.contains(&role(object)))
    }

    pub(super) fn find(&self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        self.scenario.read(|state| state.live().into_iter().find(|object| test(object)).cloned())
    }

    pub(super) fn delete(&mut self, platform: &Platform<'_>) -> Result<(), Violation> {
        let cascade = if self.rng.bool() { "Background" } else { "Foreground" };
        self.note(format!("DELETE  {cascade}"));
        self.expect_deletion(ROOT)?;
        self.api.delete(&self.manifest(platform), cascade)?;
        Ok(())
    }

    fn release(&mut self, is_asked_for: impl Fn(&str) -> bool) -> Result<(), Violation> {
        let now = self.api.revision()?;
        for holder in self.holders.iter_mut().filter(|holder| is_asked_for(&holder.role)) {
            holder.released_at.get_or_insert(now);
        }
        Ok(())
    }

    /// What keeps the schedule from having settled, if anything does. Once it has, everything holds a token.
    pub(super) fn blocker(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Violation> {
        let count = self.scenario.read(|state| state.trace.versions.len());
        if count > MAX_VERSIONS {
            return Err(Violation::new(16, "its objects never stop changing"));
        }
        if self.last_blocker.as_ref().is_none_or(|(seen, _)| *seen != count) {
            self.last_blocker = self.blocker_among_objects(platform)?.map(|why| (count, why));
        }
        if let Some((_, why)) = &self.last_blocker {
            return Ok(Some(why.clone()));
        }
        if self.scenario.update(|state| !state.is_current() || state.is_cut_off || state.trace.versions.len() != count)
        {
            return Ok(Some("a request is on its way".into()));
        }
        if let Some(why) = self.blocker_in_aws()? {
            return Ok(Some(why));
        }
        for role in self.wanted() {
            if !self.holders.iter().any(|holder| holder.role == role && holder.released_at.is_none()) {
                let mut object = self.handle(&role, platform)?;
                if let Some(patch) = tokens::patch_with_token(&object) {
                    object = self.api.merge(&object, &patch)?;
                }
                self.holders.push(Holder::of(&object));
            }
        }
        Ok(None)
    }

    fn blocker_among_objects(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Violation> {
        let violations = self.scenario.read(|state| tokens::check(&state.trace.versions, &self.holders));
        if let Some(violation) = violations.into_iter().next() {
            return Err(violation);
        }
        if let Some(why) = self.decide_on_held_target(platform)? {
            return Ok(Some(why));
        }
        let wanted = self.wanted();
        let goal = Goal { wanted: &wanted, orphans: &self.orphans, size: self.settings.size, written: &self.written };
        Ok(self.scenario.read(|state| goal.blocker(&state.live())))
    }

    /// Answers an Object that asks what is to become of its old target.
    fn decide_on_held_target(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Violation> {
        let Some((old, decision)) = self.held.clone() else { return Ok(None) };
        let root = self.handle(ROOT, platform)?;
        if root.reason("Stalled") != "PruneHeld" {
            return Ok(Some(format!("the Object does not ask about {old}: {}", describe_status(&root))));
        }
        self.note(format!("DECIDE  {decision} {old}"));
        let target = self.handle(&old, platform)?;
        if decision == "delete" {
            self.release(|role| role == old)?;
        } else {
            self.orphans.push(old);
        }
        self.api.merge(&target, &annotated(json!({}), "plumbline.dev/prune", decision))?;
        self.held = None;
        Ok(None)
    }

    fn blocker_in_aws(&mut self) -> Result<Option<String>, Violation> {
        if !self.script.root_kind.needs_aws() {
            return Ok(None);
        }
        let resource = Resource { root_kind: self.script.root_kind, name: &self.scenario.name };
        if self.is_deleted() {
            return Ok(resource.exists().then(|| "the object has gone, and its resource in AWS has not".into()));
        }
        if let Some(violation) = self.check_token_in_aws() {
            return Err(violation);
        }
        if !resource.has_size(self.settings.size) {
            return Ok(Some(format!("it is Ready, and its resource in AWS lacks the size {}", self.settings.size)));
        }
        if self.token_in_aws.is_none() {
            let token = tokens::new_token();
            resource
                .store(&token)
                .map_err(|refusal| Violation::new(0, format!("AWS refuses the script: {refusal}")))?;
            self.token_in_aws = Some(token);
        }
        Ok(None)
    }

    fn check_token_in_aws(&self) -> Option<Violation> {
        let resource = Resource { root_kind: self.script.root_kind, name: &self.scenario.name };
        let is_lost = !resource.holds(self.token_in_aws.as_ref()?);
        is_lost.then(|| Violation::new(TOKENS_STAY, "the token in AWS has gone, and the script has not asked for that"))
    }

    /// Judges the whole trace, since a schedule that has ended for another reason may also have lost data.
    pub(super) fn conclude(&mut self) {
        let mut found = self.scenario.read(|state| {
            let mut found = tokens::check(&state.trace.versions, &self.holders);
            found.extend(tokens::check_leaks(&state.trace.versions));
            found
        });
        found.extend(self.check_token_in_aws());
        found.retain(|new| self.violations.iter().all(|known| known.invariant != new.invariant));
        self.violations.extend(found);
    }

    /// How many objects and AWS resources it has guarded.
    pub(super) fn guarded(&self) -> usize {
        self.holders.len() + usize::from(self.script.root_kind.needs_aws())
    }

    pub(super) fn live(&self) -> Vec<Value> {
        self.scenario.read(|state| state.live().into_iter().cloned().collect())
    }

    fn wanted(&self) -> Vec<String> {
        if self.is_deleted() { Vec::new() } else { manifests::roles(self.script.root_kind, &self.settings) }
    }

    fn manifest(&self, platform: &Platform<'_>) -> Value {
        manifests::root(self.script.root_kind, &self.scenario.name, &self.settings, platform)
    }

    /// The object with a role, as the watch last showed it.
    fn handle(&self, wanted: &str, platform: &Platform<'_>) -> Result<Value, Violation> {
        let found = self.find(|object| role(object) == wanted);
        Ok(platform.at_current_version(found.ok_or_else(|| Violation::new(12, format!("{wanted} does not exist")))?))
    }
}
