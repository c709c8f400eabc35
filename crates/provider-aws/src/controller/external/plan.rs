//! What a resource's fields and tags are to become. No I/O.

use serde_json::Value;

use super::ExternalResource;
use crate::controller::record::{self, Paths, Target};
use crate::model::{Live, State};
use crate::patterns::tags::{self, TagChange, Tags};

impl ExternalResource {
    pub(super) fn wanted_tags(&self) -> Tags {
        let mut wanted = if self.options.is_read_only { Tags::new() } else { self.default_tags.clone() };
        wanted.retain(|_, value| !value.is_empty());
        if let Some(at) = self.kind.tags {
            wanted.extend(at.read(&self.spec.value));
        }
        wanted.remove(tags::OWNER);
        wanted
    }

    /// How the resource's tags differ from the spec's. For a read-only object, only the tags that it states count.
    pub(super) fn tag_change(&self, live: &Live) -> TagChange {
        let Some((at, have)) = self.kind.tags.zip(live.tags.as_ref()) else { return TagChange::default() };
        let mut wanted = self.wanted_tags();
        if self.ownership.is_creator() && !self.options.is_read_only {
            wanted.insert(tags::OWNER.into(), self.ownership.token.clone());
        }
        let mut change = TagChange::between(&wanted, have);
        change.remove.retain(|key| !self.record.keeps(self.kind, &self.stated, &record::tag_path(at, key)));
        if !self.record.creating {
            change.remove.retain(|key| !self.options.ignored.covers_tag(at, key));
            change.set.retain(|key, _| key == tags::OWNER || !self.options.ignored.covers_tag(at, key));
        }
        if at.is_frozen(&live.spec) {
            // A default tag changes with every release, and is not worth a call that can only fail.
            let stated = at.read(&self.spec.value);
            change.set.retain(|key, _| stated.contains_key(key));
            change.remove.retain(|key| !self.default_tags.contains_key(key));
        }
        if self.options.is_read_only { TagChange { remove: Vec::new(), ..change } } else { change }
    }

    /// The stated paths at which the resource still has some other value. They are not recorded yet, or taking back an
    /// edit that never reached AWS would remove what somebody else had put there.
    fn unapplied(&self, target: &Value, live: &Live) -> Paths {
        let differences = self.kind.differences(target, &live.spec, false);
        let differs =
            |name: &str| differences.iter().any(|difference| difference.field.strip_prefix("spec.") == Some(name));
        let mut paths = record::stated_paths(self.kind, &live.spec);
        paths.retain(|path| differs(record::field_of(path)));
        if let Some((at, have)) = self.kind.tags.zip(live.tags.as_ref()) {
            let wanted = self.wanted_tags();
            let other = have.iter().filter(|(key, value)| wanted.get(*key) != Some(value));
            paths.extend(other.map(|(key, _)| record::tag_path(at, key)));
        }
        &paths & &self.stated
    }

    /// Decides what the resource is to become, and brings the record up to date with the spec.
    pub(super) fn plan(&mut self, live: &Live) {
        let kind = self.kind;
        let ignored = &self.options.ignored;
        let mut target = Target { spec: self.spec.value.clone(), unstated: Paths::new() };
        if self.options.is_read_only {
            self.record.suspend();
        } else if !self.is_deleting() {
            target = self.record.target(kind, &self.stated, &self.spec.value, &live.spec);
            if let Some((at, have)) = kind.tags.zip(live.tags.as_ref()) {
                let paths = have.keys().filter(|key| !tags::is_reserved(key)).map(|key| record::tag_path(at, key));
                target.unstated.extend(paths.filter(|path| self.record.keeps(kind, &self.stated, path)));
            }
            let unapplied = self.unapplied(&target.spec, live);
            self.record.note(kind, &(&self.stated - &unapplied));
            // In any other state AWS may not have shown all that the resource has.
            if matches!(live.state, State::Available | State::Busy(_)) && live.tags.is_some() == kind.tags.is_some() {
                self.record.establish(kind, &(&target.unstated | &unapplied));
            }
        }
        if !self.record.creating {
            ignored.apply(&mut target.spec, &live.spec);
            target.unstated.retain(|path| !ignored.covers_field(record::field_of(path)));
        }
        self.target = target.spec;
        self.history.lock().unstated = target.unstated;
    }
}
