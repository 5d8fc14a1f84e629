//! The `setup` function, behind the template's custom resources.

mod attach;
mod parameters;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use aws_lambda_events::cloudformation::{
    CloudFormationCustomResourceResponse as Response, CloudFormationCustomResourceResponseStatus as Status,
};
use backon::{ExponentialBuilder, Retryable};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use self::attach::Attachment;
use self::parameters::Properties;
use super::time_left;
use crate::aws::sdk::{Session, causes};
use crate::config::stack::Destination;
use crate::config::{self, Settings};
use crate::model::arn::Arn;
use crate::model::text::clip;

/// The physical id after a creation that failed and changed nothing, so that its rollback has nothing to do.
const NOTHING: &str = "nothing";
const TIME_TO_ANSWER: Duration = Duration::from_secs(25);
/// How long a failed call is tried again. A role's new rights can take many seconds to spread.
const MAX_RETRY_TIME: Duration = Duration::from_secs(60);
/// CloudFormation cannot update a stack whose creation it has rolled back.
const AFTER_A_FAILED_CREATION: &str = "If this was the first deployment, run `sam delete` before you deploy again.";
/// A whole answer has at most 4,096 bytes.
const MAX_REASON_BYTES: usize = 2500;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
enum RequestType {
    Create,
    Update,
    Delete,
}

/// The properties are parsed later, so that a request with bad ones is still answered.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    request_type: RequestType,
    resource_type: String,
    #[serde(rename = "ResponseURL")]
    response_url: String,
    stack_id: String,
    request_id: String,
    logical_resource_id: String,
    physical_resource_id: Option<String>,
    #[serde(default)]
    resource_properties: Value,
    #[serde(default)]
    old_resource_properties: Value,
}

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let session = Session::of_function().await;
    let http = reqwest::Client::builder().timeout(Duration::from_secs(5)).build()?;
    lambda_runtime::run(service_fn(|event| handle(&session, settings, &http, event))).await
}

async fn handle(
    session: &Session,
    settings: &Settings,
    http: &reqwest::Client,
    LambdaEvent { payload: request, context }: LambdaEvent<Request>,
) -> Result<(), Error> {
    let mut id = request.physical_resource_id.clone();
    let limit = time_left(&context).saturating_sub(TIME_TO_ANSWER);
    let retry_until = Instant::now() + MAX_RETRY_TIME.min(limit * 2 / 3);
    let done = timeout(limit, provide(session, settings, &request, retry_until, &mut id)).await;
    let mut response = Response::default();
    match done.unwrap_or_else(|_| Err(anyhow!("AWS did not answer in time"))) {
        Ok(attributes) => (response.data, response.reason) = (attributes, Some("done".into())),
        Err(error) => {
            tracing::error!("{error:#}");
            let mut reason = clip(&format!("{error:#}"), MAX_REASON_BYTES);
            if request.request_type == RequestType::Create {
                reason = format!("{}. {AFTER_A_FAILED_CREATION}", reason.trim_end_matches('.'));
            }
            (response.status, response.reason) = (Status::Failed, Some(reason));
        }
    }
    response.physical_resource_id = id.unwrap_or_else(|| NOTHING.into());
    response.stack_id = request.stack_id;
    response.request_id = request.request_id;
    response.logical_resource_id = request.logical_resource_id;
    answer(http, &request.response_url, &response).await
}

/// Gives the resource's attributes.
///
/// `id` is the physical id. It is set as soon as there may be something to delete, whatever happens next. No update
/// changes it, because CloudFormation would then delete the old resource.
async fn provide(
    session: &Session,
    settings: &Settings,
    request: &Request,
    retry_until: Instant,
    id: &mut Option<String>,
) -> anyhow::Result<HashMap<String, String>> {
    let resource_type = request.resource_type.as_str();
    let is_delete = request.request_type == RequestType::Delete;
    if is_delete && (id.as_deref() == Some(NOTHING) || resource_type != "Custom::Notification") {
        return Ok(HashMap::new());
    }
    let (new, old) = (Properties::of(&request.resource_properties), Properties::of(&request.old_resource_properties));
    let destination = &destination(settings, &new)?;
    let attachment = Attachment { session, destination, queue_arn: new.text("QueueArn"), retry_until };
    let own_id = || format!("manifest-guard-{}", destination.stack);
    let attributes = match resource_type {
        "Custom::Settings" => {
            let parameters = new.check(&old, destination)?;
            attachment.check(&parameters.locations.results).await?;
            parameters.settings_attributes(&old.attached(), destination)
        }
        "Custom::Arns" => new.locations()?.arn_attributes(destination),
        "Custom::Notification" if is_delete => {
            attachment.change(&new.attached(), &[], None).await?;
            HashMap::new()
        }
        "Custom::Notification" => {
            let results = new.locations()?.results;
            attachment.check(&results).await?;
            id.get_or_insert_with(own_id);
            attachment.change(&old.attached(), &results, new.templates_topic()).await?;
            HashMap::new()
        }
        other => bail!("the setup function does not provide {other}"),
    };
    id.get_or_insert_with(own_id);
    Ok(attributes)
}

fn destination(settings: &Settings, properties: &Properties) -> anyhow::Result<Destination> {
    let function = Arn::try_from(properties.text("ServiceToken").to_owned())?;
    Ok(Destination {
        stack: settings.text(config::STACK).ok_or(config::unset(config::STACK))?.to_owned(),
        partition: function.partition().to_owned(),
        region: function.region().to_owned(),
        account: function.account().to_owned(),
    })
}

async fn answer(http: &reqwest::Client, url: &str, response: &Response) -> Result<(), Error> {
    let put = || async { http.put(url).body(crate::to_json(response)).send().await?.error_for_status() };
    let sent = put.retry(ExponentialBuilder::new().with_max_times(2)).await;
    // The URL is signed, so it stays out of the log.
    sent.map(drop).map_err(|error| format!("answering CloudFormation failed: {}", causes(&error.without_url())).into())
}
