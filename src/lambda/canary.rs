//! The `canary` function, which writes the one object that the guard answers with a heartbeat.

use lambda_runtime::{Error, LambdaEvent, service_fn};

use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::config::{self, Settings};
use crate::model::heartbeat::{Ping, canary_uri};
use crate::model::object::Encryption;

/// Naming the key satisfies a bucket policy that demands it, and proves that the guard can decrypt with it.
const KMS_KEY: &str = "GUARD_CANARY_KMS_KEY";

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let uri = canary_uri(&settings.required(config::WATCH, config::location)?);
    let bucket =
        Bucket::new(&Session::of_function().await, uri.bucket(), &settings.required(config::OWNER, config::account)?);
    let kms_key = settings.text(KMS_KEY).map(str::to_owned);
    let encryption = Encryption { algorithm: kms_key.as_ref().map(|_| "aws:kms".into()), kms_key };
    let write =
        async |ping: Ping| Ok::<_, Error>(bucket.overwrite(uri.key(), crate::to_json(&ping), &encryption).await?);
    lambda_runtime::run(service_fn(|event: LambdaEvent<Ping>| write(event.payload))).await
}
