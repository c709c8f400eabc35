//! Names that other programs rely on. Those that Crossplane defines are spelt as it spells them.

/// The type of a Secret that holds connection details.
pub const CONNECTION_SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

/// The status field in which a composite or claim keeps a copy of its bookkeeping.
pub const RECORD: &str = "plumbline";

/// Label keys.
pub mod label {
    /// The name of the composite at the root of the tree.
    pub const COMPOSITE: &str = "crossplane.io/composite";
    /// The name of the claim that the tree serves.
    pub const CLAIM_NAME: &str = "crossplane.io/claim-name";
    /// The namespace of the claim that the tree serves.
    pub const CLAIM_NAMESPACE: &str = "crossplane.io/claim-namespace";
    /// On a CompositionRevision: its Composition.
    pub const COMPOSITION_NAME: &str = "crossplane.io/composition-name";
    /// On a CompositionRevision: the first 63 digits of its Composition's hash.
    pub const COMPOSITION_HASH: &str = "crossplane.io/composition-hash";
    /// On an Operation: the CronOperation that created it.
    pub const CRON_OPERATION: &str = "ops.crossplane.io/cronoperation";
    /// On an Operation: the WatchOperation that created it.
    pub const WATCH_OPERATION: &str = "ops.crossplane.io/watchoperation";
    /// `true` on a resource that a Usage protects. Only such resources' deletions reach the webhook.
    pub const IN_USE: &str = "crossplane.io/in-use";
    /// On a ProviderConfigUsage: the name of the config.
    pub const PROVIDER_CONFIG: &str = "crossplane.io/provider-config";
    /// On a namespaced ProviderConfigUsage: the kind of the config.
    pub const PROVIDER_CONFIG_KIND: &str = "crossplane.io/provider-config-kind";
    /// `true` on a Secret that has the values which an Object's status hides.
    pub const HIDDEN_VALUES: &str = "plumbline.dev/hidden-values";
    /// `true` on a Secret that has a copy of a ProviderConfig's kubeconfig. An annotation of this name says whose.
    pub const KUBECONFIG_COPY: &str = "plumbline.dev/kubeconfig-copy";
    /// On a package revision: its package.
    pub const PACKAGE: &str = "pkg.crossplane.io/package";
    /// On a package's pods: their revision.
    pub const PACKAGE_REVISION: &str = "pkg.crossplane.io/revision";
}

/// Annotation keys.
pub mod annotation {
    /// On a composed resource: the key under which the pipeline knows it.
    pub const RESOURCE_NAME: &str = "crossplane.io/composition-resource-name";
    /// What the thing is called outside the cluster.
    pub const EXTERNAL_NAME: &str = plumb_object::EXTERNAL_NAME;
    /// Exactly `true` stops reconciliation.
    pub const PAUSED: &str = plumb_object::PAUSED;
    /// A duration that overrides the poll interval for one object.
    pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
    /// Any new value asks for a reconcile.
    pub const RECONCILE_REQUESTED_AT: &str = "crossplane.io/reconcile-requested-at";
    /// On a composed resource: the generation of the composite that last changed it.
    pub const CHANGED_AT: &str = "plumbline.dev/changed-at";
    /// On a composed composite, claim or Object: the way to it from the root of its tree, as JSON.
    pub const NESTING: &str = "plumbline.dev/nesting";
    /// On a managed resource: what its provider showed before the last edit.
    pub const LAST_CHANGE: &str = plumb_status::change::LAST_CHANGE;
    /// On a managed resource: the lists in which its provider has resolved references.
    pub const RESOLVED_LISTS: &str = plumb_object::resolved::RESOLVED_LISTS;
    /// On a composed resource: the comma-separated keys of the siblings that it needs.
    pub const DEPENDS_ON: &str = "plumbline.dev/depends-on";
    /// On a composed resource: the comma-separated keys that it had before.
    pub const MOVED_FROM: &str = "plumbline.dev/moved-from";
    /// On a composed resource that is in use: `true` while its composite is trying to prune it.
    pub const PRUNING: &str = "plumbline.dev/pruning";
    /// On a composed Job that expires: a digest of the spec that it runs.
    pub const JOB_SPEC: &str = "plumbline.dev/job-spec";
    /// On an Object whose Job finished under another config: `run:CONFIG` or `done:CONFIG`.
    pub const JOB_DECISION: &str = "plumbline.dev/job-decision";
    /// On a composite: the outcomes of its Jobs that expire, as JSON.
    pub const FINISHED_JOBS: &str = "plumbline.dev/finished-jobs";
    /// On a restored composite or claim: its own UID, to say that what is still missing will not come.
    pub const RESTORE_COMPLETE: &str = "plumbline.dev/restore-complete";
    /// On a composed resource: CEL over `object`, in place of the functions' verdict on its readiness.
    pub const READY_WHEN: &str = "plumbline.dev/ready-when";
    /// On a composed resource: `delete`, `hold` or `orphan`.
    pub const PRUNE: &str = "plumbline.dev/prune";
    /// On an XRD or Composition: entries like `Kind.group=hold`, for children without [`PRUNE`].
    pub const PRUNE_DEFAULTS: &str = "plumbline.dev/prune-defaults";
    /// On a composed resource that must have no owner reference: its composite.
    pub const COMPOSED_BY: &str = "plumbline.dev/composed-by";
    /// On an XRD: `false` lets its composites be Ready before their children have caught up.
    pub const CATCH_UP: &str = "plumbline.dev/catch-up";
    /// On an Object: the targets and referents that it has to clean up.
    pub const HOLDS: &str = "plumbline.dev/holds";
    /// On an Operation: how it ended, for when a restore has lost its status.
    pub const FINISHED: &str = "plumbline.dev/finished";
    /// On a WatchOperation: hashes of the names of the objects that it has handled, for when its status is lost.
    pub const HANDLED: &str = "plumbline.dev/handled";
    /// On a Usage: what it says, in a line for `kubectl get`.
    pub const USAGE_DETAILS: &str = "crossplane.io/usage-details";
    /// On a resource in use: the propagation policy of the last deletion that was refused.
    pub const DELETION_ATTEMPT: &str = "usage.crossplane.io/deletion-attempt-with-policy";
    /// On a Function: the `host:port` at which something else runs it.
    pub const ENDPOINT: &str = "plumbline.dev/endpoint";
    /// On a Function: `true` calls its endpoint without TLS.
    pub const INSECURE: &str = "plumbline.dev/insecure";
    /// On a package: `builtin` or `package`.
    pub const RUNTIME: &str = "plumbline.dev/runtime";
    /// On a package that has a built-in: `true` once the real package has been installed, which then stays so.
    pub const RUNS_AS_PACKAGE: &str = "plumbline.dev/runs-as-package";
    /// On a Function: `true` keeps its built-in serving, and runs its package only for the steps that need it.
    pub const PACKAGE_ON_DEMAND: &str = "plumbline.dev/package-on-demand";
    /// On a Provider whose package has taken over from the built-in: why it has.
    pub const REPLACES_BUILT_IN: &str = "plumbline.dev/replaces-built-in";
    /// On a Provider: `true` lets its package take over from the built-in, whatever that loses.
    pub const FORCE_SWITCH: &str = "plumbline.dev/force-switch";
    /// On an XRD whose edit would drop values: its own UID, which tells a restored copy that its objects may be to
    /// come.
    pub const EDIT_HELD: &str = "plumbline.dev/edit-held";
    /// On an XRD, MRD or CRD: comma-separated tokens, each of which accepts one loss of stored values.
    pub const ACCEPT_LOSS: &str = "plumbline.dev/accept-loss";
    /// On a package revision: the digest that its image was resolved to.
    pub const DIGEST: &str = "plumbline.dev/digest";
}

/// The names of AWS Controllers for Kubernetes that both the AWS provider and the composition engine read.
pub mod ack {
    /// What the API group of each service ends in.
    pub const GROUP_SUFFIX: &str = ".services.k8s.aws";
    /// An annotation: JSON with the fields that identify the AWS resource to adopt.
    pub const ADOPTION_FIELDS: &str = "services.k8s.aws/adoption-fields";
    /// An annotation: `retain` keeps the AWS resource when its object is deleted.
    pub const DELETION_POLICY: &str = "services.k8s.aws/deletion-policy";
    /// An annotation: `true` only observes the AWS resource.
    pub const READ_ONLY: &str = "services.k8s.aws/read-only";
    /// An annotation: the region that the AWS resource is in.
    pub const REGION: &str = "services.k8s.aws/region";
}

/// Finalizers.
pub mod finalizer {
    /// On a composite.
    pub const COMPOSITE: &str = "composite.apiextensions.crossplane.io";
    /// On a composite whose children have an order, until they have all gone.
    pub const ORDERED_TEARDOWN: &str = "plumbline.dev/ordered-teardown";
    /// On a composed resource that its siblings depend on, until its turn to go. Also on a composed Job that expires,
    /// until its outcome has been noted.
    pub const DEPENDED_ON: &str = "plumbline.dev/depended-on";
    /// On a claim.
    pub const CLAIM: &str = "finalizer.apiextensions.crossplane.io";
    /// On an XRD, while its claims or their CRD exist.
    pub const OFFERED: &str = "offered.apiextensions.crossplane.io";
    /// On a Usage, until it has released what it protects.
    pub const USAGE: &str = "usage.apiextensions.crossplane.io";
    /// On a WatchOperation that Crossplane has reconciled.
    pub const WATCH_OPERATION: &str = "watchoperation.ops.crossplane.io";
    /// On an XRD, while its composites or their CRD exist.
    pub const DEFINED: &str = "defined.apiextensions.crossplane.io";
    /// On a package revision, until it has left the Lock.
    pub const PACKAGE_REVISION: &str = "revision.pkg.crossplane.io";
    /// On the Lock, while it lists a package.
    pub const LOCK: &str = "lock.pkg.crossplane.io";
    /// Kubernetes' mark of a deletion with `--cascade=orphan`, until it has taken the owner references away.
    pub const CASCADE_ORPHAN: &str = "orphan";
}

/// Field managers.
pub mod manager {
    /// Plain updates and merge patches.
    pub const CROSSPLANE: &str = "crossplane";
    /// A composite's status.
    pub const COMPOSITE: &str = "apiextensions.crossplane.io/composite";
    /// What a claim sets on its composite.
    pub const CLAIM: &str = "apiextensions.crossplane.io/claim";
    /// The CRD of a ManagedResourceDefinition.
    pub const MANAGED: &str = "apiextensions.crossplane.io/managed";
    /// The Deployment of a package's revision.
    pub const PACKAGE_RUNTIME: &str = "pkg.crossplane.io/runtime";
    /// What an Operation applies. A slash and its UID follow.
    pub const OPERATION_PREFIX: &str = "ops.crossplane.io/operation";
    /// Composed resources. A slash and a hash of the composite follow.
    pub const COMPOSED_PREFIX: &str = "apiextensions.crossplane.io/composed";
}
