//! What a discovered kind is to Plumbline.

use plumb_client::Resource;

/// Tells the kinds apart that a tree treats specially.
pub(crate) trait ResourceExt {
    /// Whether it is a kind of AWS Controllers for Kubernetes.
    fn is_ack(&self) -> bool;

    /// Whether it is provider-kubernetes' `Object`.
    fn is_object(&self) -> bool;

    /// Whether some controller must report on its objects, so that an empty status is a fault.
    fn expects_report(&self) -> bool;
}

impl ResourceExt for Resource {
    fn is_ack(&self) -> bool {
        self.r#type.group().ends_with(".services.k8s.aws")
    }

    fn is_object(&self) -> bool {
        self.r#type.kind == "Object"
            && matches!(self.r#type.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io")
    }

    fn expects_report(&self) -> bool {
        ["composite", "claim", "managed"].iter().any(|category| self.is(category))
            || self.is_ack()
            || self.is_object()
            || crate::tree::is_package(&self.r#type)
    }
}
