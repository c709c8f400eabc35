//! Bytes on disk that stay readable even if their file is removed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::Digest;
use crate::digest::Hasher;

const BUFFER: usize = 64 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// A stretch of an open file. Reading consumes it, and leaves its clones as they are.
#[derive(Clone, Debug)]
pub(crate) struct Blob {
    file: Arc<File>,
    start: u64,
    size: u64,
}

impl Blob {
    pub(crate) fn whole(file: File) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), start: 0, file: Arc::new(file) })
    }

    /// A part of the blob, cut short where the blob ends.
    pub(crate) fn slice(&self, offset: u64, size: u64) -> Self {
        let offset = offset.min(self.size);
        Self { file: Arc::clone(&self.file), start: self.start + offset, size: size.min(self.size - offset) }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn reader(&self) -> BufReader<Self> {
        BufReader::with_capacity(BUFFER, self.clone())
    }

    pub(crate) fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.clone().read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(crate) fn digest(&self) -> io::Result<Digest> {
        let mut hasher = Hasher::default();
        io::copy(&mut self.reader(), &mut hasher).map(|_| hasher.finish())
    }

    pub(crate) fn is_gzip(&self) -> bool {
        self.starts_with(GZIP)
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.is_gzip() || self.starts_with(ZSTD)
    }

    fn starts_with(&self, magic: &[u8]) -> bool {
        self.slice(0, magic.len() as u64).to_vec().is_ok_and(|start| start == magic)
    }

    /// The content, decompressed. The format is told by the first bytes, because media types are often wrong.
    pub(crate) fn decompressed(&self) -> io::Result<Box<dyn Read + Send>> {
        let mut reader = self.reader();
        Ok(match reader.fill_buf()? {
            start if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
            start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(reader)?),
            _ => Box::new(reader),
        })
    }
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.size.try_into().unwrap_or(usize::MAX));
        let read = self.file.read_at(&mut buffer[..wanted], self.start)?;
        self.start += read as u64;
        self.size -= read as u64;
        Ok(read)
    }
}
