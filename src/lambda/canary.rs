//! The `canary` function. In each result location it writes one object, which the guard answers with a heartbeat.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use itertools::Itertools;
use lambda_runtime::{LambdaEvent, service_fn};

use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::config::{self, Settings, stack};
use crate::model::error::Error;
use crate::model::heartbeat::{CanaryInput, Ping, canary_uri};
use crate::model::object::{Encryption, ServerSideEncryption};
use crate::model::uri::S3Uri;

const KMS_KEYS: &str = "GUARD_CANARY_KMS_KEYS";

struct Canary {
    location: S3Uri,
    bucket: Bucket,
    /// The index of the encryption that this location took last. Each denied write shows in the user's CloudTrail.
    accepted: AtomicUsize,
}

pub(super) async fn serve(settings: &Settings) -> Result<(), lambda_runtime::Error> {
    let (session, owner) = (Session::of_function().await, settings.required(config::OWNER, config::account)?);
    let canary = |location: S3Uri| Canary {
        bucket: Bucket::new(&session, location.bucket(), &owner),
        location,
        accepted: AtomicUsize::new(0),
    };
    let canaries = settings.list(config::WATCH, config::location)?.into_iter().map(canary).collect_vec();
    let encryptions = encryptions(settings.list(KMS_KEYS, stack::kms_key_arn)?);
    lambda_runtime::run(service_fn(|event: LambdaEvent<_>| handle(&canaries, &encryptions, event.payload))).await
}

/// What a bucket policy can demand of a write. The keys come first, as they also prove that the guard can use them.
fn encryptions(kms_keys: Vec<String>) -> Vec<Encryption> {
    use ServerSideEncryption::{Aes256, DualLayerKms, Kms};
    let under_each_key = |algorithm: ServerSideEncryption| {
        kms_keys.iter().map(move |key| Encryption { algorithm: Some(algorithm.clone()), kms_key: Some(key.clone()) })
    };
    let with_no_key = [None, Some(Aes256), Some(Kms)].map(|algorithm| Encryption { algorithm, kms_key: None });
    under_each_key(Kms).chain(with_no_key).chain(under_each_key(DualLayerKms)).collect()
}

/// One location's failure does not keep the others from their heartbeats.
async fn handle(
    canaries: &[Canary],
    encryptions: &[Encryption],
    CanaryInput { location, ping }: CanaryInput,
) -> Result<(), lambda_runtime::Error> {
    let asked = canaries.iter().filter(|canary| location.as_ref().is_none_or(|asked| *asked == canary.location));
    let writes = join_all(asked.map(|canary| canary.write(&ping, encryptions))).await;
    if writes.is_empty() {
        return Err("that is not one of the stack's result locations".into());
    }
    let failures = writes.into_iter().filter_map(Result::err).join("; ");
    if failures.is_empty() { Ok(()) } else { Err(failures.into()) }
}

impl Canary {
    async fn write(&self, ping: &Ping, encryptions: &[Encryption]) -> Result<(), Error> {
        let uri = canary_uri(&self.location);
        let put = |encryption| self.bucket.overwrite(uri.key(), crate::to_json(ping), encryption);
        let accepted = self.accepted.load(Ordering::Relaxed);
        let refusal = match put(&encryptions[accepted]).await {
            Err(error) if !error.is_transient() => error,
            outcome => return outcome,
        };
        for (index, encryption) in encryptions.iter().enumerate().filter(|(index, _)| *index != accepted) {
            if put(encryption).await.is_ok() {
                self.accepted.store(index, Ordering::Relaxed);
                return Ok(());
            }
        }
        Err(refusal)
    }
}
