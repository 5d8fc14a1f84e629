//! What the CLI asks to find a deployment: a stack's outputs, and who the caller is.

use std::collections::BTreeMap;

use super::sdk::{Session, classify, time};
use crate::Time;
use crate::model::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Stack {
    pub name: String,
    pub outputs: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub account: String,
    pub arn: String,
    pub user_id: String,
}

pub(crate) async fn last_deployed(session: &Session, name: &str) -> Result<Option<Time>, Error> {
    let request = aws_sdk_cloudformation::Client::new(session.config()).describe_stacks().stack_name(name);
    let answer = request.send().await.map_err(|error| classify("cloudformation:DescribeStacks", name, error))?;
    Ok(answer.stacks().first().and_then(|stack| stack.last_updated_time().or(stack.creation_time())).map(time))
}

pub(crate) async fn stack(session: &Session, name: &str) -> Result<Stack, Error> {
    let answer = aws_sdk_cloudformation::Client::new(session.config()).describe_stacks().stack_name(name).send().await;
    let place = format!("stack {name} in {}", session.region());
    let stacks = answer.map_err(|error| classify("cloudformation:DescribeStacks", &place, error))?.stacks;
    let stack = stacks.into_iter().flatten().next().ok_or_else(|| Error::Permanent(format!("there is no {place}")))?;
    Ok(Stack {
        name: name.to_owned(),
        outputs: stack.outputs.into_iter().flatten().filter_map(|it| it.output_key.zip(it.output_value)).collect(),
        parameters: stack
            .parameters
            .into_iter()
            .flatten()
            .filter_map(|it| it.parameter_key.zip(it.parameter_value))
            .collect(),
    })
}

pub(crate) async fn caller(session: &Session) -> Result<Caller, Error> {
    let answer = aws_sdk_sts::Client::new(session.config()).get_caller_identity().send().await;
    let answer = answer.map_err(|error| classify("sts:GetCallerIdentity", "the caller", error))?;
    Ok(Caller {
        account: answer.account.unwrap_or_default(),
        arn: answer.arn.unwrap_or_default(),
        user_id: answer.user_id.unwrap_or_default(),
    })
}
