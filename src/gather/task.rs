//! A read that is started before it is known to be needed.

use crate::model::error::Error;

/// Nobody has to wait for it. If it is dropped it is left to finish, because cutting it short would close its connection.
pub(crate) struct Task<T>(tokio::task::JoinHandle<Result<T, Error>>);

impl<T: Send + 'static> Task<T> {
    pub(super) fn start(read: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        Self(tokio::spawn(read))
    }

    pub(crate) async fn result(self) -> Result<T, Error> {
        self.0.await.map_err(|error| Error::Transient(error.to_string()))?
    }
}
