//! The names of images, and what is in them.

use std::fs;
use std::path::{Path, PathBuf};

use plumb_xpkg::{Archive, Constraint, Credentials, Digest, Reference};
use tar::{EntryType, Header};

use super::registry;
use crate::Outcome;

const BLOCK: usize = 512;
/// How many folders lie between a temporary one and an image's root, and so how many `..` an input may have.
const PADDING: usize = 8;

pub(super) fn reference(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    std::hint::black_box((plumb_builtins::for_package(text), plumb_api::package::PackageName::of(text)));
    assert!(plumb_xpkg::dns_label(text).len() <= 63);
    let reference: Reference = text.parse()?;
    assert_eq!(reference.to_string(), text);
    assert_eq!(reference.with_version(reference.identifier())?.source(), reference.source());
    Ok(())
}

/// A range, and then a tag on each further line.
pub(super) fn constraint(input: &[u8]) -> Outcome {
    let mut lines = str::from_utf8(input)?.lines().map(str::to_owned);
    let constraint: Constraint = lines.next().unwrap_or_default().parse()?;
    let tags = Vec::from_iter(lines);
    let highest = constraint.highest(&tags);
    let mut allowed = plumb_xpkg::versions(&tags).into_iter().filter(|version| constraint.allows(version));
    assert!(allowed.all(|version| Some(version) <= highest));
    Ok(())
}

pub(super) fn docker_config(input: &[u8]) -> Outcome {
    Ok(Credentials::default().add_docker_config(input)?)
}

/// The text of a `package.yaml`.
pub(super) fn package(input: &[u8]) -> Outcome {
    archive(&archive_of(input)?)
}

pub(super) fn archive(input: &[u8]) -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, with_checksums(input))?;
    let package = Archive::open(file.path())?.package()?;
    assert_eq!(package.objects().filter(Result::is_ok).count(), package.contents().len());
    Ok(package.meta().check_crossplane("v2.3.4")?)
}

/// Its layer is not compressed, so that a mutation can reach it. The format depends on the length, to have both.
pub(super) fn archive_of(package: &[u8]) -> Outcome<Vec<u8>> {
    let config = b"{}";
    let layer = files(&[("package.yaml", package)])?;
    if package.len().is_multiple_of(2) {
        let listing = br#"[{"Config": "config", "Layers": ["layer"]}]"#;
        return files(&[("config", config), ("layer", &layer), ("manifest.json", listing)]);
    }
    let index = registry::manifest(config, std::slice::from_ref(&layer));
    let path = |blob: &[u8]| format!("blobs/sha256/{}", Digest::of(blob).hex());
    files(&[(&path(config), config), (&path(&layer), &layer), ("index.json", &index)])
}

/// Layers, separated by empty lines. Each line is an entry: `file PATH`, `folder PATH`, `symlink PATH TARGET` or
/// `hardlink PATH TARGET`. Even a link that was followed in error would stay within the temporary folder.
pub(super) fn image(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    let folder = tempfile::tempdir()?;
    if text.matches("..").count() > PADDING {
        return Err("too many `..`".into());
    }
    let parent = folder.path().canonicalize()?.join("unpacked").join("up/".repeat(PADDING));
    let layers = text.split("\n\n").map(|lines| layer(lines, &parent)).collect::<Outcome<Vec<_>>>()?;
    let image = registry::pull(b"{}", layers, &folder.path().join("cache"))?;
    let root = parent.join("root");
    let unpacked = image.unpack(&root);
    for path in everything_in(&folder.path().canonicalize()?.join("unpacked")) {
        let real = path.canonicalize().unwrap_or(path);
        assert!(real.starts_with(&root) || root.starts_with(&real), "{real:?} is outside the image");
    }
    Ok(unpacked?)
}

fn layer(lines: &str, top: &Path) -> Outcome<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for line in lines.lines() {
        let contained =
            |word: &str| if word.starts_with('/') { format!("{}{word}", top.display()) } else { word.into() };
        let words = Vec::from_iter(line.split(' ').map(contained));
        let (r#type, path, target) = match words.as_slice() {
            [kind, path] if kind == "folder" => (EntryType::Directory, path, ""),
            [kind, path, target] if kind == "hardlink" => (EntryType::Link, path, target.as_str()),
            [_, path, target] => (EntryType::Symlink, path, target.as_str()),
            [_, path] => (EntryType::Regular, path, ""),
            _ => continue,
        };
        // As extensions, because the builder refuses to put a path that leads outwards into a header.
        tar.append_pax_extensions([("path", path.as_bytes()), ("linkpath", target.as_bytes())])?;
        tar.append_data(&mut header(r#type, 0), "entry", &[][..])?;
    }
    Ok(tar.into_inner()?)
}

fn files(files: &[(&str, &[u8])]) -> Outcome<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        tar.append_data(&mut header(EntryType::Regular, content.len()), name, *content)?;
    }
    Ok(tar.into_inner()?)
}

fn header(r#type: EntryType, size: usize) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(r#type);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header
}

/// Without this, no change to a header would get past its checksum.
fn with_checksums(archive: &[u8]) -> Vec<u8> {
    let mut archive = archive.to_vec();
    for block in archive.as_chunks_mut::<BLOCK>().0 {
        let mut header = Header::from_byte_slice(block).clone();
        if header.as_ustar().is_some() || header.as_gnu().is_some() {
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    archive
}

fn everything_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let Ok(entries) = fs::read_dir(folder) else { return paths };
    for entry in entries.flatten() {
        if entry.file_type().is_ok_and(|r#type| r#type.is_dir()) {
            paths.extend(everything_in(&entry.path()));
        }
        paths.push(entry.path());
    }
    paths
}
