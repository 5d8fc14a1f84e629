//! Sorts the SDK's errors into those that waiting may cure and those that it will not.

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use itertools::Itertools;

use crate::model::error::Error;

pub(crate) type CallError<E> = SdkError<E, HttpResponse>;

/// Each service has its own word for these, and most send them with a status of 400.
const PASSING: [&str; 12] = [
    "Throttl",
    "TooManyRequests",
    "RequestLimitExceeded",
    "RequestTimeout",
    "RequestTimeTooSkewed",
    "RequestExpired",
    "InvalidSignature",
    "ExpiredToken",
    "TokenRefreshRequired",
    "InternalServ",
    "BadDigest",
    "IncompleteBody",
];

/// Whether an error with this code may pass by itself.
pub(crate) fn is_passing(code: &str) -> bool {
    PASSING.iter().any(|word| code.contains(word))
}

pub(crate) fn status<E>(error: &CallError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// `permission` is the IAM action that the call takes, such as `s3:GetObject`.
pub(crate) fn classify<E>(permission: &str, resource: impl std::fmt::Display, error: CallError<E>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let (code, status) = (error.code().unwrap_or_default(), status(&error));
    let said = match error.as_service_error() {
        Some(_) if code.is_empty() => format!("HTTP {}", status.unwrap_or_default()),
        Some(_) => [Some(code), error.message()].into_iter().flatten().dedup().join(": "),
        None => causes(&error),
    };
    let is_denial = status == Some(403) || code.contains("AccessDenied") || code == "AuthorizationError";
    let failure = || format!("{permission} on {resource} failed ({said})");
    match status {
        _ if is_passing(code) => Error::Transient(failure()),
        _ if is_denial => {
            let code = if code.is_empty() { said } else { code.to_owned() };
            Error::Denied { permission: permission.to_owned(), resource: resource.to_string(), code }
        }
        Some(408 | 429) => Error::Transient(failure()),
        // The answer to a HEAD has no body, and a load balancer's has no code, so these may be throttling too.
        Some(400) if code.is_empty() => Error::Transient(failure()),
        Some(301) => Error::Permanent(format!("{resource} is in another region")),
        Some(300..500) => Error::Permanent(failure()),
        _ => Error::Transient(failure()),
    }
}

/// The chain of messages alone: the SDK's own rendering includes the raw response, which can hold SQL.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).dedup().join(": ")
}
