//! Package images: their format, registries and the cache.
