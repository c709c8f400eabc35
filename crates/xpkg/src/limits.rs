//! How much of anything is read before it is refused.

/// Bounds on what a registry or an image can make us download, unpack or hold in memory.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// One manifest, image config, signed payload or page of tags.
    pub metadata_bytes: u64,
    /// The layers of one image that are downloaded, as they are stored.
    pub download_bytes: u64,
    /// The downloaded layers of one image, uncompressed.
    pub unpacked_bytes: u64,
    /// The entries in the layers of one image.
    pub files: usize,
    /// The layers of one image.
    pub layers: usize,
    /// `package.yaml`.
    pub package_bytes: u64,
    /// One YAML document in `package.yaml`.
    pub object_bytes: u64,
    /// The objects in `package.yaml`.
    pub objects: usize,
    /// The tags of one repository.
    pub tags: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            metadata_bytes: 4 << 20,
            download_bytes: 2 << 30,
            unpacked_bytes: 4 << 30,
            files: 200_000,
            layers: 256,
            package_bytes: 200 << 20,
            object_bytes: 8 << 20,
            objects: 20_000,
            tags: 100_000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::{anonymous_file, append};
    use crate::blob::Blob;
    use crate::{Archive, Digest, ErrorKind};

    #[test]
    fn what_is_unpacked_ends_just_at_its_limits() {
        let object = "---\n{apiVersion: apiextensions.crossplane.io/v1, kind: Composition, metadata: {name: a}}\n";
        let text = format!("{{apiVersion: meta.pkg.crossplane.io/v1, kind: Configuration}}\n{object}---\n");
        let mut tar = tar::Builder::new(anonymous_file().unwrap());
        append(&mut tar, "package.yaml", text.len() as u64, text.as_bytes()).unwrap();
        let layers = vec![(Digest::of(b""), Blob::whole(tar.into_inner().unwrap()).unwrap())];
        let refusal = |limits| {
            Archive { config: b"{}".into(), layers: layers.clone(), limits }.package().err().map(|error| error.kind())
        };
        let (package_bytes, object_bytes) = (text.len() as u64, object.len() as u64);
        // A file's header counts too.
        let unpacked_bytes = package_bytes + 512;
        let exact = Limits { package_bytes, object_bytes, unpacked_bytes, objects: 1, files: 1, ..Limits::default() };
        assert_eq!(refusal(exact), None);
        for limits in [
            Limits { package_bytes: package_bytes - 1, ..exact },
            Limits { object_bytes: object_bytes - 1, ..exact },
            Limits { unpacked_bytes: unpacked_bytes - 1, ..exact },
            Limits { objects: 0, ..exact },
            Limits { files: 0, ..exact },
        ] {
            assert_eq!(refusal(limits), Some(ErrorKind::TooLarge), "{limits:?}");
        }
    }
}
