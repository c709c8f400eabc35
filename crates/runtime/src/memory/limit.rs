//! The default size of the budget, which follows the container's memory limit.

/// Where a container finds its own limit, with cgroups v2 and v1.
const LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// cgroups v1 says "no limit" with a number near 2^63.
const MAX_LIMIT: u64 = 1 << 50;
/// The chart's, for a process that has none.
const ASSUMED_LIMIT: u64 = 512 << 20;
/// The rest is for the cache, the program, the allocator's slack, and one reconcile that is larger than the budget.
const SHARES: u64 = 8;

/// An eighth of the container's memory limit, or 64 MiB if there is none.
pub fn default_memory_budget() -> usize {
    budget_under(LIMIT_FILES.iter().find_map(|file| std::fs::read_to_string(file).ok()).as_deref())
}

fn budget_under(written_limit: Option<&str>) -> usize {
    let limit = written_limit.and_then(|text| text.trim().parse().ok()).filter(|limit| (1..MAX_LIMIT).contains(limit));
    usize::try_from(limit.unwrap_or(ASSUMED_LIMIT) / SHARES).unwrap_or(usize::MAX / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_follows_a_limit_and_is_small_without_one() {
        assert_eq!(budget_under(Some("2147483648\n")), 256 << 20);
        for none in [None, Some("max\n"), Some("9223372036854771712\n"), Some("0"), Some("")] {
            assert_eq!(budget_under(none), 64 << 20);
        }
    }
}
