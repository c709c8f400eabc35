//! Finding and reading manifest files.

use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Error, MAX_FILE_BYTES, Manifest, Origin, Problem, documents, parse, text};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The objects in files and folders, in the order given. A folder stands for its [`files`].
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, Error> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in files(path)? {
            manifests.extend(parse(&file.to_string_lossy(), &contents(&file)?)?);
        }
    }
    Ok(manifests)
}

/// The first document of a file, whatever it holds. An empty one is `null`.
pub fn read_value(file: &Path) -> Result<Value, Error> {
    let bytes = contents(file)?;
    let documents = text(&bytes).and_then(|source| documents(&source));
    let in_file = |Problem { at, message }| Error { origin: at.in_file(&file.to_string_lossy()), message };
    Ok(documents.map_err(in_file)?.into_iter().next().map(|(value, _)| value).unwrap_or_default())
}

/// A file itself, or the `.yaml`, `.yml` and `.json` files anywhere beneath a folder, sorted by path.
///
/// A folder must have one. Within it, tests, names that start with a dot and links to other folders are skipped.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    some_files(path, |file| !is_test(file), "the folder has no .yaml, .yml or .json file")
}

/// A file itself, or the files beneath a folder that are named as tests, such as `bucket.test.yaml`.
pub fn test_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    some_files(path, is_test, "the folder has no file whose name ends in .test.yaml")
}

fn is_test(file: &Path) -> bool {
    file.with_extension("").extension().is_some_and(|inner| inner.eq_ignore_ascii_case("test"))
}

fn some_files(path: &Path, wanted: fn(&Path) -> bool, if_none: &str) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = files_under(path)?;
    files.retain(|file| wanted(file));
    if files.is_empty() { Err(file_error(path, if_none.into())) } else { Ok(files) }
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
fn contents(file: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| unreadable(file, &error))
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    file_error(path, format!("cannot be read: {error}"))
}

fn file_error(path: &Path, message: String) -> Error {
    Error { origin: Origin { file: path.to_string_lossy().into_owned(), ..Origin::default() }, message }
}
