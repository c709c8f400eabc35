//! An image whose layers are at hand, and putting its files on disk.

mod tree;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use self::tree::{EntryIndex, Node, Tree};
use crate::blob::Blob;
use crate::error::{IoContext, Result};
use crate::layer::{Item, Walker, damaged};
use crate::oci::Config;
use crate::{Limits, Platform, Process};

/// An image with all its layers, each checked against its digest. Its methods block.
#[derive(Clone, Debug)]
pub struct Image {
    pub(crate) config: Config,
    pub(crate) layers: Vec<Blob>,
    pub(crate) limits: Limits,
}

impl Image {
    /// What a container of it runs.
    pub fn process(&self) -> &Process {
        &self.config.process
    }

    /// What it was built for.
    pub fn platform(&self) -> &Platform {
        &self.config.platform
    }

    /// Makes a folder with its filesystem, whole or not at all.
    ///
    /// Links are rewritten to stay inside. Devices, owners and all permissions but that to execute are left out.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        let tree = Tree::of(&self.layers, &self.limits)?;
        let mut temp_file = tempfile::tempdir_in(parent_of(folder)?).io_context("create", folder)?;
        let root = temp_file.path();
        let mut files = BTreeMap::<_, Vec<_>>::new();
        let mut links = Vec::new();
        for (path, node) in &tree.nodes {
            match node {
                Node::Folder => fs::create_dir(root.join(path)).io_context("create", &folder.join(path))?,
                Node::File { content, is_executable } => {
                    files.entry(*content).or_default().push((path, *is_executable))
                }
                Node::Symlink(_) => {
                    if let Some(target) = tree.resolve(path) {
                        links.push((path, target));
                    }
                }
            }
        }
        self.each_content(&Vec::from_iter(files.keys().copied()), |place, item| {
            let Some([(first, is_executable), others @ ..]) = files.get(&place).map(Vec::as_slice) else {
                return Ok(());
            };
            let mode = if *is_executable { 0o755 } else { 0o644 };
            let created = File::options().write(true).create_new(true).mode(mode).open(root.join(first));
            fill(item, &mut created.io_context("create", &folder.join(first))?, &folder.join(first))?;
            let link =
                |path: &Path| fs::hard_link(root.join(first), root.join(path)).io_context("create", &folder.join(path));
            others.iter().try_for_each(|(path, _)| link(path))
        })?;
        // Links come last, so that nothing is written through one even where names ignore case.
        for (path, target) in links {
            let up = path.components().skip(1).map(|_| Path::new(".."));
            let relative: PathBuf = [Path::new(".")].into_iter().chain(up).chain([target.as_path()]).collect();
            symlink(relative, root.join(path)).io_context("create", &folder.join(path))?;
        }
        fs::rename(root, folder).io_context("create", folder)?;
        temp_file.disable_cleanup(true);
        Ok(())
    }

    /// Visits some entries, given in order. Layers without any are not opened.
    fn each_content(
        &self,
        places: &[EntryIndex],
        mut visit: impl FnMut(EntryIndex, Item<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut walker = Walker::new(&self.limits);
        let is_needed = |(number, _): &(usize, &Blob)| places.iter().any(|(layer, _)| layer == number);
        for (number, layer) in self.layers.iter().enumerate().filter(is_needed) {
            let mut count = 0;
            walker.walk(layer, |item| {
                let place = (number, count);
                count += 1;
                if places.binary_search(&place).is_ok() { visit(place, item) } else { Ok(()) }
            })?;
        }
        Ok(())
    }
}

fn fill(item: Item<'_>, file: &mut File, name: &Path) -> Result<()> {
    let written = io::copy(item.content, file).io_context("write", name)?;
    if written == item.size { Ok(()) } else { Err(damaged(io::ErrorKind::UnexpectedEof.into())) }
}

/// The folder that a path is in, made if need be.
pub(crate) fn parent_of(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(parent).io_context("create", parent).map(|()| parent)
}
