//! The `setup` function, behind the template's two custom resources.

mod attach;
mod parameters;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{anyhow, bail};
use aws_lambda_events::cloudformation::{
    CloudFormationCustomResourceResponse as Response, CloudFormationCustomResourceResponseStatus as Status,
};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::attach::{Attachment, Goal};
use super::time_left;
use crate::aws::sdk::{Session, causes};
use crate::config::Settings;
use crate::model::text::clip;

/// The physical id after a creation that failed and changed nothing, so that its rollback has nothing to do.
const NOTHING: &str = "nothing";
const TIME_TO_ANSWER: Duration = Duration::from_secs(25);
/// A whole answer has at most 4,096 bytes.
const MAX_REASON_BYTES: usize = 2500;

/// The properties are parsed later, so that a request with bad ones is still answered.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    request_type: String,
    resource_type: String,
    #[serde(rename = "ResponseURL")]
    response_url: String,
    stack_id: String,
    request_id: String,
    logical_resource_id: String,
    physical_resource_id: Option<String>,
    #[serde(default)]
    resource_properties: Value,
}

impl Request {
    fn is_delete(&self) -> bool {
        self.request_type == "Delete"
    }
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
    let done = timeout(limit, provide(session, settings, &request, &mut id)).await;
    let mut response = Response::default();
    match done.unwrap_or_else(|_| Err(anyhow!("S3 did not answer in time"))) {
        Ok(attributes) => (response.data, response.reason) = (attributes, Some("done".into())),
        Err(error) => {
            tracing::error!("{error:#}");
            (response.status, response.reason) = (Status::Failed, Some(clip(&format!("{error:#}"), MAX_REASON_BYTES)));
        }
    }
    response.physical_resource_id = id.unwrap_or_else(|| NOTHING.into());
    response.stack_id = request.stack_id;
    response.request_id = request.request_id;
    response.logical_resource_id = request.logical_resource_id;
    answer(http, &request.response_url, &response).await
}

/// Gives the resource's attributes. `id` is set as soon as there may be something to delete, whatever happens next.
async fn provide(
    session: &Session,
    settings: &Settings,
    request: &Request,
    id: &mut Option<String>,
) -> anyhow::Result<HashMap<String, String>> {
    let properties = &request.resource_properties;
    match request.resource_type.as_str() {
        _ if request.is_delete() && id.as_deref() == Some(NOTHING) => Ok(HashMap::new()),
        "Custom::Settings" if request.is_delete() => Ok(HashMap::new()),
        "Custom::Settings" => {
            let attributes = parameters::check(properties, id)?;
            if properties["Attach"] == "bucket" {
                Attachment::new(session, settings, properties)?.reach(Goal::Possible, &mut None).await?;
            }
            Ok(attributes)
        }
        "Custom::Notification" => {
            let goal = if request.is_delete() { Goal::Removed } else { Goal::Added };
            Attachment::new(session, settings, properties)?.reach(goal, id).await.map(|()| HashMap::new())
        }
        other => bail!("the setup function does not provide {other}"),
    }
}

async fn answer(http: &reqwest::Client, url: &str, response: &Response) -> Result<(), Error> {
    let mut pauses = [1, 2].into_iter();
    loop {
        let sent = http.put(url).body(crate::to_json(response)).send().await;
        match (sent.and_then(reqwest::Response::error_for_status), pauses.next()) {
            (Ok(_), _) => return Ok(()),
            (Err(_), Some(seconds)) => sleep(Duration::from_secs(seconds)).await,
            // The URL is signed, so it stays out of the log.
            (Err(error), None) => Err(format!("answering CloudFormation failed: {}", causes(&error.without_url())))?,
        }
    }
}
