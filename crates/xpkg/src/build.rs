//! From a folder of YAML to a package. Equal files give an equal image, byte for byte.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use plumb_api::manifest::{self, Manifest};
use serde_json::{Value, json};

use crate::archive::{anonymous_file, append, gzip, label, temp_io};
use crate::blob::Blob;
use crate::error::{Error, IoContext, Result, quoted};
use crate::oci::{self, BASE, ROLE};
use crate::package::{FILE, Inventory};
use crate::{Archive, Limits, Meta};

const EXAMPLES_FILE: &str = ".up/examples.yaml";
const EXAMPLES_ROLE: &str = "upbound";
const MARKER: &str = "---\n";

/// What a package is made of.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// The folder with `crossplane.yaml`, whose YAML files are the package's objects.
    pub root: PathBuf,
    /// A folder of examples, which need not exist.
    pub examples: PathBuf,
    /// Patterns of files and folders to leave out, relative to either folder.
    pub ignore: Vec<String>,
    /// The image that runs the provider or the function.
    pub runtime: Option<Archive>,
    /// What is too large.
    pub limits: Limits,
}

impl Build {
    /// Checks the files as installing them would, and makes the image. It blocks.
    pub fn run(&self) -> Result<(Meta, Archive)> {
        let (files, examples) = self.files()?;
        let (meta, stream) = self.stream(&files)?;
        let empty =
            || Archive { config: br#"{"architecture":"","os":""}"#.into(), layers: Vec::new(), limits: self.limits };
        let mut image = self.runtime.as_ref().map_or_else(|| Ok(empty()), Archive::gzipped)?;
        let mut config = editable(&image.config)?;
        add_layer(&mut image, &mut config, FILE, BASE, &stream)?;
        if !examples.is_empty() {
            add_layer(&mut image, &mut config, EXAMPLES_FILE, EXAMPLES_ROLE, &joined(&examples)?)?;
        }
        image.config = config.to_string().into();
        Ok((meta, image))
    }

    /// The package's own files, and its examples.
    fn files(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let parse = |text: &String| {
            let invalid =
                |error: glob::PatternError| Error::invalid(format!("{} is not a pattern: {}", quoted(text), error.msg));
            Pattern::new(text.trim_start_matches("./").trim_end_matches('/')).map_err(invalid)
        };
        let patterns = self.ignore.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let root = self.root.canonicalize().io_context("read", &self.root)?;
        let examples = self.examples.canonicalize().ok();
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_ignored = |path: &Path| {
            let relative = [Some(&root), examples.as_ref()]
                .into_iter()
                .flatten()
                .filter_map(|folder| path.strip_prefix(folder).ok());
            relative
                .flat_map(Path::ancestors)
                .any(|part| patterns.iter().any(|pattern| pattern.matches_path_with(part, options)))
        };
        let is_example = |path: &Path| examples.as_ref().is_some_and(|folder| path.starts_with(folder));
        let own = yaml_files(&self.root, &root, &|path| is_ignored(path) || is_example(path))?;
        let examples = examples.as_ref().map(|folder| yaml_files(&self.examples, folder, &is_ignored)).transpose()?;
        Ok((own, examples.unwrap_or_default()))
    }

    /// The text of `package.yaml`. Crossplane's CLI counts on the meta object coming first, and on both outer markers.
    fn stream(&self, files: &[PathBuf]) -> Result<(Meta, Blob)> {
        let mut inventory = Inventory::new(&self.limits);
        let mut head = String::new();
        let mut body = BufWriter::new(anonymous_file()?);
        for file in files {
            for manifest in manifest::read(std::slice::from_ref(file))? {
                inventory.add(&manifest, Error::from)?;
                let text = self.document(&manifest)?;
                if Meta::is_in(&manifest) {
                    head = text;
                } else {
                    temp_io(body.write_all(text.as_bytes()))?;
                }
            }
        }
        inventory.lint()?;
        let (meta, _) = inventory.finish()?;
        let body = temp_io(body.into_inner().map_err(Into::into).and_then(Blob::whole))?;
        let mut whole = anonymous_file()?;
        temp_io(whole.write_all(head.as_bytes()))?;
        temp_io(std::io::copy(&mut body.reader(), &mut whole).and_then(|_| whole.write_all(MARKER.as_bytes())))?;
        match temp_io(Blob::whole(whole))? {
            text if text.size() > self.limits.package_bytes => Err(Error::too_large(FILE, self.limits.package_bytes)),
            text => Ok((meta, text)),
        }
    }

    fn document(&self, manifest: &Manifest) -> Result<String> {
        let text = format!("{MARKER}{}", plumb_api::yaml::to_string(&manifest.object));
        let limit = self.limits.object_bytes;
        if text.len() as u64 > limit {
            Err(Error::too_large(format!("{}: the object", manifest.origin), limit))
        } else {
            Ok(text)
        }
    }
}

/// The YAML files beneath a folder, sorted, and named as the user named the folder. `skips` sees their real paths.
///
/// Names that start with a dot and tests of Compositions are no part of a package.
fn yaml_files(folder: &Path, real: &Path, skips: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut entries: Vec<_> = std::fs::read_dir(folder).and_then(Iterator::collect).io_context("read", folder)?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let (name, real) = (entry.file_name().to_string_lossy().into_owned(), real.join(entry.file_name()));
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"));
        if name.starts_with('.') || skips(&real) {
            continue;
        }
        if entry.file_type().io_context("read", &entry.path())?.is_dir() {
            files.extend(yaml_files(&entry.path(), &real, skips)?);
        } else if stem.is_some_and(|stem| !stem.ends_with(".test")) {
            files.push(entry.path());
        }
    }
    Ok(files)
}

/// The examples as one YAML stream. They keep their comments, so they are checked and then copied as they are.
fn joined(files: &[PathBuf]) -> Result<Blob> {
    let mut stream = anonymous_file()?;
    for file in files {
        if let Some(first) = manifest::read(std::slice::from_ref(file))?.first() {
            temp_io(writeln!(stream, "{MARKER}{}", first.source().trim_start_matches(MARKER).trim_end_matches('\n')))?;
        }
    }
    temp_io(Blob::whole(stream))
}

/// A runtime's config, without the roles of its layers if it was a package itself.
fn editable(config: &[u8]) -> Result<Value> {
    let mut config: Value = oci::parse("the runtime's config", config)?;
    let is_fit = |value: &Value| value.is_object() || value.is_null();
    if !config.is_object()
        || ![&config["config"], &config["config"]["Labels"], &config["rootfs"]].into_iter().all(is_fit)
    {
        return Err(Error::invalid("the runtime's config is malformed"));
    }
    if let Some(labels) = config["config"]["Labels"].as_object_mut() {
        labels.retain(|name, _| !name.starts_with(&format!("{ROLE}:")));
    }
    config["rootfs"]["type"] = "layers".into();
    if !config["rootfs"]["diff_ids"].is_array() {
        config["rootfs"]["diff_ids"] = json!([]);
    }
    Ok(config)
}

fn add_layer(image: &mut Archive, config: &mut Value, name: &str, role: &str, content: &Blob) -> Result<()> {
    let mut tar = tar::Builder::new(anonymous_file()?);
    temp_io(append(&mut tar, name, content.size(), content.reader()))?;
    let tar = temp_io(tar.into_inner().and_then(Blob::whole))?;
    let (digest, layer) = gzip(&tar, &image.limits)?;
    config["config"]["Labels"][label(&digest)] = role.into();
    if let Some(layers) = config["rootfs"]["diff_ids"].as_array_mut() {
        layers.push(json!(temp_io(tar.digest())?));
    }
    // An image needs no history, but one that it has must account for every layer.
    if let Some(history) = config.get_mut("history").and_then(Value::as_array_mut).filter(|entries| !entries.is_empty())
    {
        history.push(json!({"created_by": "plumb xpkg build"}));
    }
    image.layers.push((digest, layer));
    Ok(())
}
