//! The schemas in the packages that the files name, and in those that they depend on.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use plumb_api::manifest::Manifest;
use plumb_api::xrd::Xrd;
use plumb_object::ObjectExt;
use plumb_object::json::text;
use plumb_schema::Schemas;
use plumb_xpkg::{Archive, Constraint, Dependency, Digest, Meta, Package, PackageKind, Reference};

use super::Packages;
use crate::functions::{Server, server};
use crate::{Declared, Diagnostic, schema_files};

const MAX_PACKAGES: usize = 500;

/// A package to get, and the place in the files that leads to it.
struct Request<'a> {
    repository: Reference,
    /// A range of versions. Without one the reference has the tag or the digest.
    range: Option<Constraint>,
    place: Option<(&'a Manifest, String)>,
}

pub(super) fn is_package_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "xpkg") && !path.is_dir()
}

/// Adds the schemas of packages to those that need no file.
pub(super) struct Loader<'a> {
    pub(super) schemas: &'a mut Schemas,
    pub(super) found: &'a mut Vec<Diagnostic>,
    pub(super) manifests: &'a [Manifest],
    /// Where packages are pulled from. Without it only package files are read.
    pub(super) packages: Option<&'a Packages>,
    /// Whether kinds may turn up that the files never mention.
    pub(super) needs_every_kind: bool,
}

impl<'a> Loader<'a> {
    /// Of two versions of one package, the one that is named more directly counts.
    pub(super) async fn load(&mut self, files: &[PathBuf]) {
        let mut queue = VecDeque::new();
        if let Some(packages) = self.packages {
            queue.extend(self.manifests.iter().filter_map(|manifest| installed_by(manifest, packages)));
        }
        for manifest in self.manifests.iter().filter(|manifest| Meta::is_in(manifest)) {
            match Meta::read(manifest) {
                Ok(meta) => {
                    queue.extend(self.dependencies(&meta, |index| Some((manifest, format!("spec.dependsOn[{index}]")))))
                }
                Err(error) => self.found.push(error.into()),
            }
        }
        for file in files {
            let read = |archive: Archive| archive.package().map_err(|error| format!("{}: {error}", file.display()));
            match Archive::open(file).map_err(|error| error.to_string()).and_then(read) {
                Ok(package) => queue.extend(self.add(&package, None)),
                Err(message) => self.found.push(Diagnostic::error(message)),
            }
        }
        let Some(packages) = self.packages else { return };
        let mut seen = BTreeSet::new();
        while let Some(request) = queue.pop_front() {
            if !seen.insert(request.repository.source()) {
                continue;
            }
            if seen.len() > MAX_PACKAGES {
                self.found.push(Diagnostic::error(format!("the files lead to more than {MAX_PACKAGES} packages")));
                return;
            }
            match packages.get(&request.repository, request.range.as_ref()).await {
                Ok(package) => queue.extend(self.add(&package, request.place)),
                Err(finding) => self.report(finding, request.place.as_ref()),
            }
        }
    }

    /// Takes the schemas of a package, and returns what it depends on.
    fn add(&mut self, package: &Package, place: Option<(&'a Manifest, String)>) -> Vec<Request<'a>> {
        // A provider may have a thousand kinds, and the schema of each takes about a megabyte.
        let groups = BTreeSet::from_iter(package.contents().iter().filter_map(|entry| group_of(&entry.name)));
        let mut sources = Vec::from_iter(self.manifests.iter().map(Manifest::source));
        sources.dedup_by_key(|source| source.as_ptr());
        let is_mentioned = |group: &&str| self.needs_every_kind || sources.iter().any(|source| source.contains(group));
        let groups = BTreeSet::from_iter(groups.into_iter().filter(is_mentioned));
        // Parsing the manifests is what takes the time.
        if !groups.is_empty() {
            for manifest in package.manifests() {
                let added = match manifest {
                    Ok(manifest) => self.add_definition(manifest, &groups).map_err(|error| error.message),
                    Err(error) => Err(error.to_string()),
                };
                if let Err(problem) = added {
                    let name = &package.meta().name;
                    let message = format!("the package {name:?} has a definition that cannot be used: {problem}");
                    self.report(Diagnostic::warning(message), place.as_ref());
                }
            }
        }
        self.dependencies(package.meta(), |_| place.clone())
    }

    /// Takes the schemas of an XRD or a CRD, if it is in one of these groups.
    fn add_definition(&mut self, manifest: Manifest, groups: &BTreeSet<&str>) -> Result<(), Diagnostic> {
        if !group_of(manifest.object.name()).is_some_and(|group| groups.contains(group)) {
            return Ok(());
        }
        if manifest.object.is::<Xrd>() {
            let xrd = Declared::<Xrd>::new(manifest)?;
            return schema_files::add_xrd(self.schemas, &xrd, &xrd.manifest);
        }
        self.schemas.add_crd(&manifest.object);
        Ok(())
    }

    fn dependencies(
        &mut self,
        meta: &Meta,
        place: impl Fn(usize) -> Option<(&'a Manifest, String)>,
    ) -> Vec<Request<'a>> {
        let mut all = Vec::new();
        for (index, dependency) in meta.depends_on.iter().enumerate() {
            if self.is_built_in(dependency) {
                continue;
            }
            match target(dependency) {
                Ok((repository, range)) => all.push(Request { repository, range, place: place(index) }),
                Err(error) => self.report(
                    Diagnostic::warning(format!("a dependency of {:?}: {error}", meta.name)),
                    place(index).as_ref(),
                ),
            }
        }
        all
    }

    fn is_built_in(&self, dependency: &Dependency) -> bool {
        match dependency.kind {
            PackageKind::Provider => match (self.packages, target(dependency)) {
                (Some(packages), Ok((repository, Some(range)))) => {
                    packages.builtin_provider.satisfies(&repository, &range)
                }
                _ => false,
            },
            PackageKind::Function => plumb_builtins::named(&dependency.package).is_some(),
            PackageKind::Configuration => false,
        }
    }

    fn report(&mut self, finding: Diagnostic, place: Option<&(&Manifest, String)>) {
        self.found.push(match place {
            Some((manifest, field)) => finding.at(manifest, field),
            None => finding,
        });
    }
}

/// The package that a Provider, a Function or a Configuration installs, unless something else stands in for it.
fn installed_by<'a>(manifest: &'a Manifest, packages: &Packages) -> Option<Request<'a>> {
    let r#type = manifest.type_ref();
    if r#type.group() != "pkg.crossplane.io" {
        return None;
    }
    let package = text(&manifest.object["spec"]["package"]);
    let is_pulled = match r#type.kind.parse().ok()? {
        PackageKind::Function => matches!(server(&Declared::new(manifest.clone()).ok()?), Ok(Server::Container(_))),
        PackageKind::Provider => {
            !plumb_api::decode(&manifest.object).is_ok_and(|provider| (packages.builtin_provider.serves)(&provider))
        }
        PackageKind::Configuration => true,
    };
    let repository = package.parse().ok().filter(|_| is_pulled)?;
    Some(Request { repository, range: None, place: Some((manifest, "spec.package".into())) })
}

fn target(Dependency { package, version, .. }: &Dependency) -> plumb_xpkg::Result<(Reference, Option<Constraint>)> {
    let repository: Reference = package.parse()?;
    Ok(match version.parse::<Digest>() {
        Ok(digest) => (repository.with_digest(&digest), None),
        Err(_) => (repository, Some(version.parse()?)),
    })
}

/// A definition is named `PLURAL.GROUP`.
fn group_of(name: &str) -> Option<&str> {
    name.split_once('.').map(|(_, group)| group)
}
