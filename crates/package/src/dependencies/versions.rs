//! Which version of a dependency to use.

use plumb_xpkg::{Constraint, Version};

/// What to look for among the versions that fit.
#[derive(Clone, Copy, Debug)]
pub(super) enum Preference<'a> {
    Newest,
    /// The smallest step from the installed one.
    Nearest {
        installed: &'a str,
        may_downgrade: bool,
    },
}

pub(super) fn is_digest(text: &str) -> bool {
    text.starts_with("sha256:")
}

/// Whether a tag or digest meets a range or digest.
pub(super) fn fits(constraint: &str, version: &str) -> bool {
    if is_digest(constraint) {
        return constraint == version;
    }
    matches!((constraint.parse::<Constraint>(), version.parse()), (Ok(range), Ok(version)) if range.allows(&version))
}

/// The tag or digest that meets every constraint. Tags such as `v1` move, so only whole versions count.
pub(super) fn choose(constraints: &[&str], tags: &[String], preference: Preference<'_>) -> Option<String> {
    let fits_all = |version: &str| constraints.iter().all(|constraint| fits(constraint, version));
    if let Some(digest) = constraints.iter().find(|constraint| is_digest(constraint)) {
        return fits_all(digest).then(|| (*digest).to_owned());
    }
    let is_whole = |tag: &str| tag.split(['-', '+']).next().is_some_and(|core| core.matches('.').count() == 2);
    let mut fitting = plumb_xpkg::versions(tags);
    fitting.retain(|version| is_whole(&version.to_string()) && fits_all(&version.to_string()));
    let chosen = match preference {
        Preference::Newest => fitting.last(),
        Preference::Nearest { installed, may_downgrade } => {
            let installed: Version = installed.parse().ok()?;
            fitting.iter().find(|version| **version >= installed).or(fitting.last().filter(|_| may_downgrade))
        }
    };
    chosen.map(ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(constraints: &[&str], preference: Preference<'_>) -> Option<String> {
        choose(
            constraints,
            &["v2", "v1.2.0", "latest", "v1.10.0", "v1.0.0", "v2.0.0-rc.1"].map(String::from),
            preference,
        )
    }

    #[test]
    fn a_new_dependency_gets_the_newest_version_that_all_accept() {
        assert_eq!(chosen(&[">=v1"], Preference::Newest).unwrap(), "v1.10.0");
        assert_eq!(chosen(&[">=v1", "<1.5"], Preference::Newest).unwrap(), "v1.2.0");
        assert_eq!(chosen(&["sha256:a"], Preference::Newest).unwrap(), "sha256:a");
        for impossible in [[">=v1.5", "<1.5"], ["sha256:a", "sha256:b"], ["sha256:a", ">=v1"]] {
            assert_eq!(chosen(&impossible, Preference::Newest), None);
        }
    }

    #[test]
    fn an_installed_one_moves_as_little_as_it_can_and_back_only_if_allowed() {
        let from = |installed, may_downgrade| Preference::Nearest { installed, may_downgrade };
        assert_eq!(chosen(&[">1.0.0"], from("v1.0.0", false)).unwrap(), "v1.2.0");
        assert_eq!(chosen(&["<1.5"], from("v1.10.0", false)), None);
        assert_eq!(chosen(&["<1.5"], from("v1.10.0", true)).unwrap(), "v1.2.0");
    }
}
