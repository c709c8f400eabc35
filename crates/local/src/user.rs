//! The identities that a local cluster knows.

use crate::binaries::CONTROLLER_MANAGER;

/// Who calls the API server. All are administrators; the names tell them apart in an audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The person, or the test.
    Admin,
    /// `plumb run`.
    Plumbline,
    /// kube-controller-manager.
    ControllerManager,
}

impl User {
    pub(crate) const ALL: [Self; 3] = [Self::Admin, Self::Plumbline, Self::ControllerManager];

    /// The name that the API server sees.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Plumbline => "plumbline",
            Self::ControllerManager => CONTROLLER_MANAGER,
        }
    }
}
