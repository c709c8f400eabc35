//! How much of anything is read before it is refused.

/// Bounds on what a registry or an image can make us download, unpack or hold in memory.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// One manifest, image config, signed payload or page of tags.
    pub metadata_bytes: u64,
    /// The layers of one image that are downloaded, as they are stored.
    pub download_bytes: u64,
    /// Those layers, uncompressed.
    pub unpacked_bytes: u64,
    /// The entries in those layers.
    pub files: usize,
    /// The layers of one image.
    pub layers: usize,
    /// `package.yaml`.
    pub package_bytes: u64,
    /// One YAML document in it.
    pub object_bytes: u64,
    /// The objects in it.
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
