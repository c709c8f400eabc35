//! Gets packages, asking registries as seldom as it can.

use plumb_xpkg::{Client, Constraint, Credentials, Digest, ErrorKind, Package, Reference};

use crate::{Diagnostic, Level};

/// Where packages come from.
#[derive(Clone, Debug)]
pub struct Packages {
    /// The registries and the cache.
    pub client: Client,
    /// Who we are to the registries.
    pub credentials: Credentials,
    /// When to ask them.
    pub network: Network,
    /// The provider that is not pulled, because Plumbline has its kinds itself.
    pub builtin_provider: BuiltinProvider,
}

/// The package manager's rule for a built-in provider.
#[derive(Clone, Copy, Debug)]
pub struct BuiltinProvider {
    /// The tag of the release that it behaves like.
    pub baseline: &'static str,
    /// Whether it serves a Provider in place of that Provider's package.
    pub serves: fn(&plumb_api::package::Package) -> bool,
}

impl BuiltinProvider {
    /// Whether it serves some version in a range of a repository.
    ///
    /// The registry is not asked for its tags. The baseline is tried, and for older releases the ends of the range.
    pub(super) fn satisfies(&self, repository: &Reference, range: &Constraint) -> bool {
        let mut tags = range.bounds();
        tags.extend([self.baseline.to_owned(), "v0.0.0".to_owned()]);
        plumb_xpkg::versions(&tags).iter().filter(|version| range.allows(version)).any(|version| {
            let mut provider = plumb_api::package::Package::default();
            provider.spec.package = format!("{}:{version}", repository.source());
            (self.serves)(&provider)
        })
    }
}

/// When a registry is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// Never.
    Never,
    /// For what the cache lacks. A tag or a range keeps the meaning that it first had.
    IfMissing,
    /// Also for what each tag and range means now.
    Always,
}

impl Packages {
    /// The highest version of a repository in a range or, without one, what the reference names.
    pub(super) async fn get(&self, repository: &Reference, range: Option<&Constraint>) -> Result<Package, Diagnostic> {
        let name = range.map_or_else(|| repository.to_string(), |range| format!("{repository} {range}"));
        let remembered = || self.client.recall(&name).filter(|_| self.network != Network::Always);
        let known = repository.digest().cloned().or_else(remembered);
        if let Some(digest) = &known
            && let Some(package) = self.client.cached_package(digest).await
        {
            return Ok(package);
        }
        if self.network == Network::Never {
            return Err(Diagnostic::new(Level::Unchecked, format!("{name} is not in the cache"))
                .help("run once without --offline"));
        }
        let digest = match known {
            Some(digest) => digest,
            None => self.resolve(repository, range).await?,
        };
        let package = self.client.package(repository, &digest, &self.credentials).await.map_err(unavailable)?;
        self.client.remember(&name, &digest).map_err(unavailable)?;
        Ok(package)
    }

    async fn resolve(&self, repository: &Reference, range: Option<&Constraint>) -> Result<Digest, Diagnostic> {
        let tagged = match range {
            None => repository.clone(),
            Some(range) => {
                let tags = self.client.tags(repository, &self.credentials).await.map_err(unavailable)?;
                let none =
                    || Diagnostic::error(format!("no version of {repository} is in the range {:?}", range.to_string()));
                repository.with_version(&range.highest(&tags).ok_or_else(none)?.to_string()).map_err(unavailable)?
            }
        };
        self.client.resolve(&tagged, &self.credentials).await.map_err(unavailable)
    }
}

/// Only a fault in the package itself is an error, because a cluster may have a network or credentials that we lack.
fn unavailable(error: plumb_xpkg::Error) -> Diagnostic {
    match error.kind() {
        ErrorKind::DigestMismatch | ErrorKind::Invalid | ErrorKind::TooLarge => Diagnostic::error(error.to_string()),
        _ => {
            Diagnostic::new(Level::Unchecked, error.to_string()).help("the package's schemas are not known without it")
        }
    }
}
