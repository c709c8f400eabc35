//! One schedule while it runs: its user's operations, and the tokens that its objects must keep.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::api::Api;
use super::aws::Resource;
use super::backup;
use super::goal::{Goal, standing};
use super::manifests::{self, Settings, annotated, target_role};
use super::plan::{Operation, Script, Subject};
use super::platform::Platform;
use super::tokens::{self, Holder, TOKENS_STAY};
use crate::Object;
use crate::faults::invariants::Breach;
use crate::faults::lane::Lane;
use crate::faults::tree::{ROOT, role};

/// More versions than any schedule has cause for.
const ENDLESS: usize = 600;
/// The objects of a backup come back at random times within so many milliseconds.
const RESTORE_MILLIS: u64 = 3000;
/// It has `plumbline.dev/prune: orphan`, so it outlives its composite.
const ARCHIVE: &str = "root/archive";

pub(super) struct Schedule<'a> {
    pub(super) script: &'a Script,
    /// Its faults and its trace. Its name begins the names of the schedule's objects.
    pub(super) lane: Arc<Lane>,
    /// The labels of the operations so far.
    pub(super) done: Vec<String>,
    /// The first ends the schedule.
    pub(super) breaches: Vec<Breach>,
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
    /// The last obstacle among the objects, with the length of the trace then. It stands until the trace grows.
    last_obstacle: Option<(usize, String)>,
}

/// One object of a backup, and how to restore it.
pub(super) struct Saved {
    pub(super) delay: Duration,
    object: Value,
    with_field_managers: bool,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(script: &'a Script, lane: Arc<Lane>, api: Api<'a>) -> Self {
        Self {
            script,
            lane,
            done: Vec::new(),
            breaches: Vec::new(),
            api,
            rng: Rng::with_seed(script.seed),
            settings: Settings::default(),
            written: Value::Null,
            holders: Vec::new(),
            token_in_aws: None,
            orphans: vec![ARCHIVE.to_owned()],
            held: None,
            last_obstacle: None,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.breaches.is_empty()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.written.is_null()
    }

    /// Does something unless the schedule has ended, and ends it if that fails.
    pub(super) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Breach>) -> Option<T> {
        if !self.is_running() {
            return None;
        }
        work(self).map_err(|breach| self.fail(breach)).ok()
    }

    pub(super) fn fail(&mut self, breach: Breach) {
        self.note(format!("FAILED  {breach}"));
        self.breaches.push(breach);
        self.lane.update(|state| {
            state.is_over = true;
            state.is_cut_off = false;
            state.pending.clear();
        });
    }

    pub(super) fn note(&self, note: String) {
        self.lane.update(|state| state.trace.note(note));
    }

    /// Raises the size. It creates the root if there is none.
    pub(super) fn resize(&mut self, platform: &Platform<'_>) -> Result<(), Breach> {
        self.settings.size += 1;
        self.edit(platform)
    }

    /// Sends the user's file as it is now.
    pub(super) fn edit(&mut self, platform: &Platform<'_>) -> Result<(), Breach> {
        let root = self.manifest(platform);
        self.note(format!("EDIT    {root}"));
        self.written = if self.is_deleted() { self.api.create(&root)? } else { self.api.merge(&root, &root)? };
        Ok(())
    }

    /// Of a restore, this is the loss. It returns what is then to be restored.
    pub(super) fn operate(&mut self, operation: Operation, platform: &Platform<'_>) -> Result<Vec<Saved>, Breach> {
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
    fn back_up_and_lose(&mut self, platform: &Platform<'_>) -> Result<Vec<Saved>, Breach> {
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
            self.api.wipe(object);
        }
        let with_field_managers = self.rng.bool();
        let mut delay = || Duration::from_millis(self.rng.u64(..RESTORE_MILLIS));
        Ok(backup.into_iter().map(|object| Saved { delay: delay(), object, with_field_managers }).collect())
    }

    pub(super) fn restore(&mut self, saved: &Saved) -> Result<(), Breach> {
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
                    return Err(Breach::new(TOKENS_STAY, format!("{role} is made anew before it has been restored")));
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
        match (kind, self.script.subject) {
            ("App", Subject::Composite | Subject::Nested | Subject::ComposedQueue) | ("XStore", Subject::Claim) => {
                Some(ROOT)
            }
            ("Inner", Subject::Nested) => Some("root/inner"),
            _ => None,
        }
    }

    /// Notes that the script is about to ask for the deletion of an object and of all beneath it.
    pub(super) fn expect_deletion(&mut self, top: &str) -> Result<(), Breach> {
        let orphans = self.orphans.clone();
        self.release(|role| role.starts_with(top) && !orphans.iter().any(|orphan| orphan == role))?;
        if top == ROOT {
            self.written = Value::Null;
            self.token_in_aws = None;
        }
        Ok(())
    }

    /// Something at or beneath a role that should go, and still exists.
    pub(super) fn remnant(&self, top: &str) -> Option<Value> {
        self.find(|object| role(object).starts_with(top) && !self.orphans.contains(&role(object)))
    }

    pub(super) fn find(&self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        self.lane.read(|state| state.live().into_iter().find(|object| test(object)).cloned())
    }

    pub(super) fn delete(&mut self, platform: &Platform<'_>) -> Result<(), Breach> {
        let cascade = if self.rng.bool() { "Background" } else { "Foreground" };
        self.note(format!("DELETE  {cascade}"));
        self.expect_deletion(ROOT)?;
        self.api.delete(&self.manifest(platform), cascade)?;
        Ok(())
    }

    fn release(&mut self, is_asked_for: impl Fn(&str) -> bool) -> Result<(), Breach> {
        let now = self.api.revision()?;
        for holder in self.holders.iter_mut().filter(|holder| is_asked_for(&holder.role)) {
            holder.released_at.get_or_insert(now);
        }
        Ok(())
    }

    /// What keeps the schedule from having settled, if anything does. Once it has, everything holds a token.
    pub(super) fn obstacle(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Breach> {
        let count = self.lane.read(|state| state.trace.versions.len());
        if count > ENDLESS {
            return Err(Breach::new(16, "its objects never stop changing"));
        }
        if self.last_obstacle.as_ref().is_none_or(|(seen, _)| *seen != count) {
            self.last_obstacle = self.obstacle_among_objects(platform)?.map(|why| (count, why));
        }
        if let Some((_, why)) = &self.last_obstacle {
            return Ok(Some(why.clone()));
        }
        if self.lane.update(|state| !state.is_current() || state.is_cut_off || state.trace.versions.len() != count) {
            return Ok(Some("a request is on its way".into()));
        }
        if let Some(why) = self.obstacle_in_aws()? {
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

    fn obstacle_among_objects(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Breach> {
        let breaches = self.lane.read(|state| tokens::check(&state.trace.versions, &self.holders));
        if let Some(breach) = breaches.into_iter().next() {
            return Err(breach);
        }
        if let Some(why) = self.decide_on_held_target(platform)? {
            return Ok(Some(why));
        }
        let wanted = self.wanted();
        let goal = Goal { wanted: &wanted, orphans: &self.orphans, size: self.settings.size, written: &self.written };
        Ok(self.lane.read(|state| goal.obstacle(&state.live())))
    }

    /// Answers an Object that asks what is to become of its old target.
    fn decide_on_held_target(&mut self, platform: &Platform<'_>) -> Result<Option<String>, Breach> {
        let Some((old, decision)) = self.held.clone() else { return Ok(None) };
        let root = self.handle(ROOT, platform)?;
        if root.reason("Stalled") != "PruneHeld" {
            return Ok(Some(format!("the Object does not ask about {old}: {}", standing(&root))));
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

    fn obstacle_in_aws(&mut self) -> Result<Option<String>, Breach> {
        if !self.script.subject.needs_aws() {
            return Ok(None);
        }
        let resource = Resource { subject: self.script.subject, name: &self.lane.name };
        if self.is_deleted() {
            return Ok(resource.exists().then(|| "the object has gone, and its resource in AWS has not".into()));
        }
        if let Some(breach) = self.check_token_in_aws() {
            return Err(breach);
        }
        if !resource.has_size(self.settings.size) {
            return Ok(Some(format!("it is Ready, and its resource in AWS lacks the size {}", self.settings.size)));
        }
        if self.token_in_aws.is_none() {
            let token = tokens::new_token();
            resource.store(&token).map_err(|refusal| Breach::new(0, format!("AWS refuses the script: {refusal}")))?;
            self.token_in_aws = Some(token);
        }
        Ok(None)
    }

    fn check_token_in_aws(&self) -> Option<Breach> {
        let resource = Resource { subject: self.script.subject, name: &self.lane.name };
        let is_lost = !resource.holds(self.token_in_aws.as_ref()?);
        is_lost.then(|| Breach::new(TOKENS_STAY, "the token in AWS has gone, and the script has not asked for that"))
    }

    /// Judges the whole trace, since a schedule that has ended for another reason may also have lost data.
    pub(super) fn conclude(&mut self) {
        let mut found = self.lane.read(|state| {
            let mut found = tokens::check(&state.trace.versions, &self.holders);
            found.extend(tokens::check_leaks(&state.trace.versions));
            found
        });
        found.extend(self.check_token_in_aws());
        found.retain(|new| self.breaches.iter().all(|known| known.invariant != new.invariant));
        self.breaches.extend(found);
    }

    /// How many objects and AWS resources it has guarded.
    pub(super) fn guarded(&self) -> usize {
        self.holders.len() + usize::from(self.script.subject.needs_aws())
    }

    pub(super) fn live(&self) -> Vec<Value> {
        self.lane.read(|state| state.live().into_iter().cloned().collect())
    }

    fn wanted(&self) -> Vec<String> {
        if self.is_deleted() { Vec::new() } else { manifests::roles(self.script.subject, &self.settings) }
    }

    fn manifest(&self, platform: &Platform<'_>) -> Value {
        manifests::root(self.script.subject, &self.lane.name, &self.settings, platform)
    }

    /// The object with a role, as the watch last showed it.
    fn handle(&self, wanted: &str, platform: &Platform<'_>) -> Result<Value, Breach> {
        let found = self.find(|object| role(object) == wanted);
        Ok(platform.at_current_version(found.ok_or_else(|| Breach::new(12, format!("{wanted} does not exist")))?))
    }
}
