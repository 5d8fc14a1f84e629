//! A read that runs beside its caller, on whichever core is free.

use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::model::error::Error;

/// It is cancelled when it is dropped, so no read outlives its caller.
pub(crate) struct Task<T>(JoinHandle<Result<T, Error>>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn start(read: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        Self(tokio::spawn(read.in_current_span()))
    }

    pub(crate) async fn result(mut self) -> Result<T, Error> {
        (&mut self.0).await.map_err(|error| Error::Transient(error.to_string()))?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
