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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fact<T> {
    Known(T),
    Absent,
    /// With the reason, for a `cannot-verify` finding.
    OutOfReach(String),
}

impl<T> Fact<T> {
    /// A refusal is something to judge. An outage is not, and stays an error.
    pub(crate) fn of(answer: Result<Option<T>, Error>) -> Result<Self, Error> {
        match answer {
            Ok(Some(value)) => Ok(Self::Known(value)),
            Ok(None) => Ok(Self::Absent),
            Err(error) if error.is_transient() => Err(error),
            Err(error) => Ok(Self::OutOfReach(error.to_string())),
        }
    }

    pub(crate) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The value, if there is one. The reason why it is out of reach goes to `gaps`.
    pub(crate) fn or_note(self, gaps: &mut Vec<String>) -> Option<T> {
        match self {
            Self::Known(value) => return Some(value),
            Self::Absent => {}
            Self::OutOfReach(why) => gaps.push(why),
        }
        None
    }
}
