//! Names that other programs rely on. Those that Crossplane defines are spelt as it spells them.

/// The type of a Secret that holds connection details.
pub const CONNECTION_SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

/// Label keys.
pub mod label {
    /// The name of the composite at the root of the tree.
    pub const COMPOSITE: &str = "crossplane.io/composite";
    /// The name of the claim that the tree serves.
    pub const CLAIM_NAME: &str = "crossplane.io/claim-name";
    /// The namespace of that claim.
    pub const CLAIM_NAMESPACE: &str = "crossplane.io/claim-namespace";
    /// On a CompositionRevision: its Composition.
    pub const COMPOSITION_NAME: &str = "crossplane.io/composition-name";
    /// On a CompositionRevision: the first 63 digits of its Composition's hash.
    pub const COMPOSITION_HASH: &str = "crossplane.io/composition-hash";
    /// On a package revision: its package.
    pub const PACKAGE: &str = "pkg.crossplane.io/package";
}

/// Annotation keys.
pub mod annotation {
    /// On a composed resource: the key under which the pipeline knows it.
    pub const RESOURCE_NAME: &str = "crossplane.io/composition-resource-name";
    /// What the thing is called outside the cluster.
    pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
    /// Exactly `true` stops reconciliation.
    pub const PAUSED: &str = "crossplane.io/paused";
    /// A duration that overrides the poll interval for one object.
    pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
    /// Any new value asks for a pass.
    pub const RECONCILE_REQUESTED_AT: &str = "crossplane.io/reconcile-requested-at";
    /// On a composed resource: the generation of the composite that last changed it.
    pub const CHANGED_AT: &str = "plumbline.dev/changed-at";
    /// On an XRD: `false` lets its composites be Ready before their children have caught up.
    pub const CATCH_UP: &str = "plumbline.dev/catch-up";
    /// On a Function: the `host:port` at which something else runs it.
    pub const ENDPOINT: &str = "plumbline.dev/endpoint";
    /// On a Function: `true` calls its endpoint without TLS.
    pub const INSECURE: &str = "plumbline.dev/insecure";
    /// On a package: `builtin` or `package`.
    pub const RUNTIME: &str = "plumbline.dev/runtime";
}

/// Finalizers.
pub mod finalizer {
    /// On a composite.
    pub const COMPOSITE: &str = "composite.apiextensions.crossplane.io";
    /// On an XRD, while its composites or their CRD exist.
    pub const DEFINED: &str = "defined.apiextensions.crossplane.io";
}

/// Field managers.
pub mod manager {
    /// Plain updates and merge patches.
    pub const CROSSPLANE: &str = "crossplane";
    /// A composite's status.
    pub const COMPOSITE: &str = "apiextensions.crossplane.io/composite";
    /// Composed resources. A slash and a hash of the composite follow.
    pub const COMPOSED_PREFIX: &str = "apiextensions.crossplane.io/composed";
}
