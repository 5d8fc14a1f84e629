//! The memory that the manifests of one batch share.

use tokio::sync::{Semaphore, SemaphorePermit};

const KIB: u64 = 1024;

pub(super) struct Budget {
    kib: Semaphore,
    total_kib: u64,
}

impl Budget {
    pub(super) fn new(bytes: u64) -> Self {
        let total_kib = (bytes / KIB).clamp(1, u32::MAX.into());
        Self { kib: Semaphore::new(total_kib as usize), total_kib }
    }

    /// Waits for room to judge `bytes` of manifest. One that needs more than there is runs alone.
    pub(super) async fn reserve(&self, bytes: u64) -> Reservation<'_> {
        Reservation(self.kib.acquire_many(cost_kib(bytes).min(self.total_kib) as u32).await.ok())
    }
}

#[derive(Debug)]
pub(crate) struct Reservation<'a>(Option<SemaphorePermit<'a>>);

impl Reservation<'_> {
    pub(super) fn shrink_to(&mut self, bytes: u64) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(cost_kib(bytes) as usize)));
        }
    }
}

/// The bytes, their index, each file's ETag and receipt, the sealed file list, and the pages being listed.
fn cost_kib(bytes: u64) -> u64 {
    bytes.saturating_mul(6).div_ceil(KIB)
}
