//! IAM has no call from a unique id to its ARN, so all the roles or users are listed.

use async_trait::async_trait;
use aws_sdk_iam::Client;

use super::classify;
use crate::aws::Iam;
use crate::model::error::Error;
use crate::model::principal::PrincipalType;

const PAGE: i32 = 1000;

#[async_trait]
impl Iam for Client {
    async fn principals(&self, kind: PrincipalType) -> Result<Vec<(String, String)>, Error> {
        Ok(match kind {
            PrincipalType::Role => {
                let roles = self.list_roles().into_paginator().page_size(PAGE).items().send().try_collect().await;
                let roles = roles.map_err(|error| classify("iam:ListRoles", "the account", error))?;
                roles.into_iter().map(|role| (role.role_id, role.arn)).collect()
            }
            PrincipalType::User => {
                let users = self.list_users().into_paginator().page_size(PAGE).items().send().try_collect().await;
                let users = users.map_err(|error| classify("iam:ListUsers", "the account", error))?;
                users.into_iter().map(|user| (user.user_id, user.arn)).collect()
            }
        })
    }
}
