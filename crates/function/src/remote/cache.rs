//! Responses kept until their TTL ends. They stay in memory, because they can hold secrets.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use sha2::{Digest, Sha256};

use super::Endpoint;
use super::metrics::register;
use super::wire::Tag;

/// The size of the cache. Beyond it, the responses that would expire first go early.
const MAX_BYTES: usize = 64 << 20;

type Key = [u8; 32];
type PerFunction = Family<[(&'static str, String); 1], Counter>;

pub(super) struct ResponseCache {
    max_ttl: Duration,
    entries: Mutex<Entries>,
    hits: PerFunction,
    misses: PerFunction,
    writes: PerFunction,
    deletes: PerFunction,
    bytes_written: PerFunction,
    bytes_deleted: PerFunction,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Key, Entry>,
    by_expiry: BTreeSet<(Instant, Key)>,
    bytes: usize,
}

struct Entry {
    function: String,
    response: Bytes,
    expires: Instant,
}

impl ResponseCache {
    pub(super) fn new(max_ttl: Duration, registry: &mut Registry) -> Self {
        let mut counter = |name, help| register(registry, &format!("response_cache_{name}"), help, Family::default());
        Self {
            max_ttl,
            entries: Mutex::default(),
            hits: counter("hits", "Calls answered from the cache"),
            misses: counter("misses", "Calls that the cache could not answer"),
            writes: counter("writes", "Responses stored"),
            deletes: counter("deletes", "Responses dropped"),
            bytes_written: counter("bytes_written", "Bytes of responses stored"),
            bytes_deleted: counter("bytes_deleted", "Bytes of responses dropped"),
        }
    }

    /// The response, and how much longer it holds.
    pub(super) fn get(&self, endpoint: &Endpoint, tag: Tag, now: Instant) -> Option<(Bytes, Duration)> {
        let mut entries = self.entries.lock();
        self.evict(&mut entries, now);
        let found = entries.by_key.get(&key(endpoint, tag)).map(|entry| (entry.response.clone(), entry.expires - now));
        count(if found.is_some() { &self.hits } else { &self.misses }, &endpoint.name, 1);
        found
    }

    pub(super) fn put(&self, endpoint: &Endpoint, tag: Tag, response: &[u8], ttl: Duration, now: Instant) {
        let key = key(endpoint, tag);
        let mut entries = self.entries.lock();
        let Some(expires) = now.checked_add(ttl.min(self.max_ttl)) else { return };
        if entries.by_key.contains_key(&key) {
            return;
        }
        // A copy, so that the connection's larger buffer is not kept alive.
        let entry = Entry { function: endpoint.name.clone(), response: Bytes::copy_from_slice(response), expires };
        entries.by_key.insert(key, entry);
        entries.by_expiry.insert((expires, key));
        entries.bytes += response.len();
        count(&self.writes, &endpoint.name, 1);
        count(&self.bytes_written, &endpoint.name, response.len());
        self.evict(&mut entries, now);
    }

    fn evict(&self, entries: &mut Entries, now: Instant) {
        while let Some(&(expires, key)) = entries.by_expiry.first()
            && (expires <= now || entries.bytes > MAX_BYTES)
        {
            entries.by_expiry.pop_first();
            let Some(entry) = entries.by_key.remove(&key) else { continue };
            entries.bytes -= entry.response.len();
            count(&self.deletes, &entry.function, 1);
            count(&self.bytes_deleted, &entry.function, entry.response.len());
        }
    }
}

fn key(endpoint: &Endpoint, tag: Tag) -> Key {
    let mut hash = Sha256::new_with_prefix(tag);
    for part in [&endpoint.name, &endpoint.package, &endpoint.target] {
        hash.update(part);
        hash.update([0]);
    }
    hash.finalize().into()
}

fn count(counter: &PerFunction, function: &str, amount: usize) {
    counter.get_or_create(&[("function_name", function.to_owned())]).inc_by(amount as u64);
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn endpoint(package: &str) -> Endpoint {
        Endpoint { name: "f".into(), package: package.into(), target: "localhost:1".into(), insecure: false }
    }

    #[test]
    fn a_response_holds_for_one_build_and_request_until_the_shorter_ttl_ends() {
        let (cache, now) = (ResponseCache::new(10 * SECOND, &mut Registry::default()), Instant::now());
        cache.put(&endpoint("v1"), [1; 32], b"answer", 60 * SECOND, now);
        assert_eq!(cache.get(&endpoint("v1"), [1; 32], now + 4 * SECOND), Some(("answer".into(), 6 * SECOND)));
        assert_eq!(cache.get(&endpoint("v1"), [2; 32], now), None);
        assert_eq!(cache.get(&endpoint("v2"), [1; 32], now), None);
        assert_eq!(cache.get(&endpoint("v1"), [1; 32], now + 10 * SECOND), None);
    }

    #[test]
    fn what_expires_first_makes_room() {
        let (cache, now) = (ResponseCache::new(10 * SECOND, &mut Registry::default()), Instant::now());
        cache.put(&endpoint("v1"), [1; 32], &vec![0; MAX_BYTES], SECOND, now);
        assert!(cache.get(&endpoint("v1"), [1; 32], now).is_some());
        cache.put(&endpoint("v1"), [2; 32], b"1", 2 * SECOND, now);
        assert!(cache.get(&endpoint("v1"), [1; 32], now).is_none());
        assert!(cache.get(&endpoint("v1"), [2; 32], now).is_some());
    }
}
