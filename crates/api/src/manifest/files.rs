//! Finding and reading manifest files.

use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Error, MAX_FILE_BYTES, Manifest, Origin, parse};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The objects in files and folders, in the order given.
///
/// A folder stands for the `.yaml`, `.yml` and `.json` files anywhere beneath it, sorted by path, and must have one.
/// Within it, names that start with a dot and links to other folders are skipped.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, Error> {
    let mut manifests = Vec::new();
    for path in paths {
        let files = if path.is_dir() { files_under(path)? } else { vec![path.clone()] };
        if files.is_empty() {
            return Err(about(path, "the folder has no .yaml, .yml or .json file".into()));
        }
        for file in files {
            let bytes = contents(&file).map_err(|error| unreadable(&file, &error))?;
            manifests.extend(parse(&file.to_string_lossy(), &bytes)?);
        }
    }
    Ok(manifests)
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries: io::Result<Vec<_>> = fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries = entries.map_err(|error| unreadable(folder, &error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.path();
        if entry.file_type().map_err(|error| unreadable(&path, &error))?.is_dir() {
            files.extend(files_under(&path)?);
        } else if path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(files)
}

/// Stops one byte past the limit, which is enough for `parse` to refuse the file.
fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    about(path, format!("cannot be read: {error}"))
}

fn about(path: &Path, message: String) -> Error {
    Error { origin: Origin { file: path.to_string_lossy().into_owned(), ..Origin::default() }, message }
}
