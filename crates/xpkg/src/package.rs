//! A package's content, which stays compressed on disk and is read one object at a time.

mod documents;
pub(crate) mod source;

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use futures::{Stream, StreamExt};
use plumb_api::manifest::Manifest;
use plumb_object::{ObjectExt, TypeRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::documents::Documents;
use self::source::spool_error;
use crate::blob::Blob;
use crate::error::{Error, Result, blocking, quoted};
use crate::{Digest, Limits, Meta};

pub(crate) const FILE: &str = "package.yaml";
/// No name or kind in Kubernetes is longer.
const MAX_NAME: usize = 253;

/// A package whose every object parses.
#[derive(Clone, Debug)]
pub struct Package {
    summary: Arc<Summary>,
    /// `package.yaml`, compressed.
    text: Blob,
}

/// One object of a package.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Entry {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
}

/// What is known without reading the text again.
#[derive(Debug, Deserialize, Serialize)]
struct Summary {
    meta: Meta,
    contents: Vec<Entry>,
    max_object_bytes: u64,
}

impl Package {
    /// What it says of itself.
    pub fn meta(&self) -> &Meta {
        &self.summary.meta
    }

    /// The objects that it holds, besides its description of itself.
    pub fn contents(&self) -> &[Entry] {
        &self.summary.contents
    }

    /// Its `package.yaml`. Reading blocks.
    pub fn text(&self) -> Result<impl Read + Send + use<>> {
        self.text.decompressed().map_err(spool_error)
    }

    /// Its objects as manifests, whose lines count from the start of each document. Each step blocks.
    pub fn manifests(&self) -> impl Iterator<Item = Result<Manifest>> + Send + use<> {
        let (documents, failure) = match self.text() {
            Ok(text) => (Some(Documents::new(BufReader::new(text), self.summary.max_object_bytes)), None),
            Err(error) => (None, Some(Err(error))),
        };
        documents.into_iter().flatten().filter(|document| !document.as_ref().is_ok_and(Meta::is_in)).chain(failure)
    }

    /// Its objects. Each step blocks.
    pub fn objects(&self) -> impl Iterator<Item = Result<Value>> + Send + use<> {
        self.manifests().map(|manifest| manifest.map(|manifest| manifest.object))
    }

    /// Its objects, each read on a blocking thread when it is asked for.
    pub fn stream(&self) -> impl Stream<Item = Result<Value>> + Send + Unpin + use<> {
        let step = |objects: Option<Box<dyn Iterator<Item = Result<Value>> + Send>>| async move {
            let mut objects = objects?;
            match blocking(move || Ok((objects.next(), objects))).await {
                Ok((next, objects)) => Some((next?, Some(objects))),
                Err(error) => Some((Err(error), None)),
            }
        };
        futures::stream::unfold(Some(Box::new(self.objects()) as _), step).boxed()
    }

    /// Reads all of a `package.yaml`, and checks it.
    pub(crate) fn check(text: Blob, limits: &Limits) -> Result<Self> {
        let input = BufReader::new(text.decompressed().map_err(spool_error)?);
        let (mut documents, mut inventory) = (Documents::new(input, limits.object_bytes), Inventory::new(limits));
        while let Some(manifest) = documents.next() {
            inventory.add(&manifest?, |error| documents.locate(error))?;
        }
        let (meta, contents) = inventory.finish()?;
        Ok(Self { summary: Arc::new(Summary { meta, contents, max_object_bytes: limits.object_bytes }), text })
    }

    /// Writes the digest of the rest, the summary and the text, the first two as a line each.
    pub(crate) fn save(&self, file: &mut impl Write) -> io::Result<()> {
        let summary = serde_json::to_string(&*self.summary)? + "\n";
        let mut hasher = crate::digest::Hasher::default();
        io::copy(&mut summary.as_bytes().chain(self.text.reader()), &mut hasher)?;
        write!(file, "{}\n{summary}", hasher.finish())?;
        io::copy(&mut self.text.reader(), file).map(drop)
    }

    /// What [`save`](Self::save) wrote, unless it has been damaged.
    pub(crate) fn load(saved: &Blob) -> Option<Self> {
        let first_line = |blob: &Blob| {
            let mut line = String::new();
            let length = blob.reader().read_line(&mut line).ok()?;
            Some((line, blob.slice(length as u64, u64::MAX)))
        };
        let (stated, rest) = first_line(saved)?;
        if stated.trim_end().parse::<Digest>().ok()? != rest.digest().ok()? {
            return None;
        }
        let (summary, text) = first_line(&rest)?;
        Some(Self { summary: Arc::new(serde_json::from_str(&summary).ok()?), text })
    }
}

/// Checks the objects of a package as they go by, in any order.
pub(crate) struct Inventory {
    max_objects: usize,
    meta: Option<Meta>,
    contents: Vec<Entry>,
    /// Where each of them is, as an error that lacks its message.
    places: Vec<Error>,
    seen: HashSet<(String, String)>,
}

impl Inventory {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { max_objects: limits.objects, meta: None, contents: Vec::new(), places: Vec::new(), seen: HashSet::new() }
    }

    pub(crate) fn add(
        &mut self,
        manifest: &Manifest,
        locate: impl Fn(plumb_api::manifest::Error) -> Error,
    ) -> Result<()> {
        let refuse = |field, problem: &str| Err(locate(manifest.error(field, problem)));
        if Meta::is_in(manifest) {
            return match self.meta.replace(Meta::read(manifest).map_err(&locate)?) {
                Some(_) => refuse("kind", "a package has only one object of meta.pkg.crossplane.io"),
                None => Ok(()),
            };
        }
        if self.contents.len() == self.max_objects {
            return Err(Error::too_many("the package", self.max_objects, "objects"));
        }
        let TypeRef { api_version, kind } = manifest.type_ref();
        let name = manifest.object.name().to_owned();
        if api_version.len().max(kind.len()) > MAX_NAME {
            return refuse("kind", "there is no such kind");
        }
        self.places.push(locate(manifest.error("kind", "")));
        self.contents.push(Entry { api_version, kind: kind.clone(), name: name.chars().take(MAX_NAME).collect() });

        if name.is_empty() || name.len() > MAX_NAME {
            return refuse("metadata.name", "must have 1 to 253 characters");
        }
        if !self.seen.insert((kind, name.clone())) {
            return refuse(
                "metadata.name",
                &format!("the package already has an object of this kind named {}", quoted(&name)),
            );
        }
        Ok(())
    }

    /// Refuses a kind that the package may not hold. Whoever installs it only leaves such objects out, as Crossplane
    /// does.
    pub(crate) fn lint(&self) -> Result<()> {
        let Some(meta) = &self.meta else { return Ok(()) };
        for (entry, place) in self.contents.iter().zip(&self.places) {
            if let Some(problem) = meta.kind.check_kind(&TypeRef::new(&entry.api_version, &entry.kind)) {
                return Err(Error::invalid(format!("{place}{problem}")));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(Meta, Vec<Entry>)> {
        let missing =
            "the package has no Provider, Function or Configuration of meta.pkg.crossplane.io (crossplane.yaml)";
        Ok((self.meta.ok_or_else(|| Error::invalid(missing))?, self.contents))
    }
}
