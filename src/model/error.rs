//! Why a call to AWS, or a read of the vault, gave no answer.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    /// Throttling, a timeout or a server error. Asking again later may work.
    #[error("{0}")]
    Transient(String),
    /// The caller lacks a right.
    #[error("denied: grant {permission} on {resource} ({code})")]
    Denied {
        /// The IAM action, such as `s3:GetObject`.
        permission: String,
        resource: String,
        /// AWS's error code. Its message is left out, as it runs to a thousand characters.
        code: String,
    },
    /// Anything else that waiting will not cure, such as a missing bucket or a corrupt record.
    #[error("{0}")]
    Permanent(String),
}

impl Error {
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// A short name that all errors with the same cure share, whichever key they struck.
    pub(crate) fn cause(&self) -> &str {
        match self {
            Self::Transient(_) => "transient",
            Self::Denied { permission, .. } => permission,
            Self::Permanent(_) => "permanent",
        }
    }
}
