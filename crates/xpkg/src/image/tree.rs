//! The filesystem that layers add up to, without the content of its files.
//!
//! Links are followed here, in memory, as they would be in a container. What is then written to disk has paths with no
//! link in them, so no order of entries can lead a write astray.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};

use crate::Limits;
use crate::blob::Blob;
use crate::error::{Error, Result};
use crate::layer::{Change, Walker, shown};

/// How many links one path may lead through, which is the limit on Linux.
const MAX_LINKS: usize = 40;
const MAX_DEPTH: usize = 64;

/// Which entry of which layer.
pub(super) type EntryIndex = (usize, usize);

#[derive(Clone, Debug)]
pub(super) enum Node {
    Folder,
    File { content: EntryIndex, is_executable: bool },
    Symlink(PathBuf),
}

/// Every node's parent is a folder of the tree, or the root.
#[derive(Debug, Default)]
pub(super) struct Tree {
    pub(super) nodes: BTreeMap<PathBuf, Node>,
}

impl Tree {
    pub(super) fn of(layers: &[Blob], limits: &Limits) -> Result<Self> {
        let (mut tree, mut walker) = (Self::default(), Walker::new(limits));
        for (number, layer) in layers.iter().enumerate() {
            let mut changes = Vec::new();
            walker.walk(layer, |item| {
                changes.push(((number, changes.len()), item.path, item.change));
                Ok(())
            })?;
            // A deletion is about lower layers, wherever it stands in its own.
            changes.sort_by_key(|(_, _, change)| !matches!(change, Change::Delete | Change::Empty));
            for (place, path, change) in changes {
                tree.apply(place, &path, change)?;
                if tree.nodes.len() > limits.files {
                    return Err(Error::too_many("the image", limits.files, "files"));
                }
            }
        }
        Ok(tree)
    }

    fn apply(&mut self, place: EntryIndex, written: &Path, change: Change) -> Result<()> {
        let path = self.locate(written)?;
        let node = match change {
            Change::Empty => {
                self.remove_beneath(&path);
                return Ok(());
            }
            _ if path.as_os_str().is_empty() => return Ok(()),
            Change::Folder if matches!(self.nodes.get(&path), Some(Node::Folder)) => return Ok(()),
            Change::Delete | Change::Other => None,
            Change::Folder => Some(Node::Folder),
            Change::File { is_executable } => Some(Node::File { content: place, is_executable }),
            Change::Symlink(target) => Some(Node::Symlink(target)),
            Change::HardLink(target) => match self.nodes.get(&self.locate(&target)?) {
                Some(node @ (Node::File { .. } | Node::Symlink(_))) => Some(node.clone()),
                _ => {
                    return Err(Error::invalid(format!(
                        "{} links to {}, which is no file of the image",
                        shown(written),
                        shown(&target)
                    )));
                }
            },
        };
        self.remove_beneath(&path);
        self.nodes.remove(&path);
        if let Some(node) = node {
            for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
                if let Some(Node::Folder) = self.nodes.insert(folder.into(), Node::Folder) {
                    break;
                }
            }
            self.nodes.insert(path, node);
        }
        Ok(())
    }

    fn remove_beneath(&mut self, folder: &Path) {
        let after = self.nodes.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded)).map(|(path, _)| path);
        for path in after.take_while(|path| path.starts_with(folder)).cloned().collect::<Vec<_>>() {
            self.nodes.remove(&path);
        }
    }

    /// Where an entry goes: links are followed in all but its last name.
    fn locate(&self, path: &Path) -> Result<PathBuf> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(PathBuf::new()) };
        let lost =
            || Error::invalid(format!("{} lies behind a loop of links, or over {MAX_DEPTH} folders deep", shown(path)));
        Ok(self.resolve(folder).ok_or_else(lost)?.join(name))
    }

    /// A path with every link followed. As in a container, the root is its own parent.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let (mut resolved, mut links) = (PathBuf::new(), 0);
        let mut ahead = Vec::from_iter(path.components().rev());
        while let Some(component) = ahead.pop() {
            match component {
                Component::RootDir => resolved.clear(),
                Component::ParentDir => {
                    resolved.pop();
                }
                Component::Normal(name) => resolved.push(name),
                Component::CurDir | Component::Prefix(_) => {}
            }
            if let Some(Node::Symlink(target)) = self.nodes.get(&resolved) {
                links += 1;
                resolved.pop();
                ahead.extend(target.components().rev());
            }
            if links > MAX_LINKS || resolved.components().count() > MAX_DEPTH {
                return None;
            }
        }
        Some(resolved)
    }
}
