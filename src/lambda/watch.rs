//! The `watch` function, which a schedule runs to tell people when the stack's protection is weakened.

use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;

use crate::aws::sdk::Session;
use crate::bucket::watch::Watch;
use crate::config::Settings;

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let watch = Watch::new(Session::of_function().await, settings)?;
    let check = async || Ok::<_, Error>(watch.check().await?);
    lambda_runtime::run(service_fn(|_: LambdaEvent<IgnoredAny>| check())).await
}
