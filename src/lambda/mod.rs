//! The wiring between Lambda and the handlers. Each builds its clients once, during init.

mod batch;
mod canary;
mod guard;
mod log;
mod relay;
mod setup;
mod telemetry;
mod verify;
mod watch;

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use lambda_runtime::{Context, Error};

use crate::aws::Cloud;
use crate::aws::sdk::Session;
use crate::config::{self, BadSetting, BucketOwners, Settings};

/// Init has unthrottled CPU, so connections are opened there. But it must not hang on a service that is down.
const WARM_UP: Duration = Duration::from_secs(1);

pub fn main() -> ExitCode {
    let settings = Settings::from_env();
    let run = || {
        log::start(&settings)?;
        tokio::runtime::Runtime::new()?.block_on(serve(&settings))
    };
    let served = run();
    served.map_or_else(
        |error| {
            tracing::error!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn serve(settings: &Settings) -> Result<(), Error> {
    match settings.text("_HANDLER").unwrap_or_default() {
        "guard" => Box::pin(guard::serve(settings)).await,
        "verify" => Box::pin(verify::serve(settings)).await,
        "email" => Box::pin(relay::email::serve(settings)).await,
        "slack" => Box::pin(relay::slack::serve(settings)).await,
        "security-hub" => Box::pin(relay::security_hub::serve(settings)).await,
        "canary" => Box::pin(canary::serve(settings)).await,
        "watch" => Box::pin(watch::serve(settings)).await,
        "setup" => Box::pin(setup::serve(settings)).await,
        other => {
            let handlers = "guard, verify, email, slack, security-hub, canary, watch and setup";
            Err(format!("_HANDLER: {other:?} is none of {handlers}").into())
        }
    }
}

async fn cloud(settings: &Settings) -> Result<Cloud, BadSetting> {
    let owners = BucketOwners::read(settings, &settings.required(config::OWNER, config::account)?)?;
    Ok(Session::of_function().await.cloud_across(owners))
}

fn time_left(context: &Context) -> Duration {
    context.deadline().duration_since(SystemTime::now()).unwrap_or_default()
}

/// Half of the function's memory. The rest is for the program, its connections and what the allocator holds on to.
fn memory_budget(settings: &Settings) -> u64 {
    let megabytes = settings.text("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").and_then(|text| text.parse().ok());
    (megabytes.unwrap_or(1024_u64) << 20) / 2
}
