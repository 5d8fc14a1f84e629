//! The account's roles and users, listed once and only if needed.

use anyhow::{anyhow, bail};
use futures_util::try_join;
use itertools::Itertools;
use tokio::sync::OnceCell;

use crate::aws::Cloud;
use crate::bucket::evaluate::Caller;
use crate::config::Entry;
use crate::model::error::Error;
use crate::model::principal::PrincipalType;
use crate::model::uri::file_name;

pub(in crate::cli) struct Roster<'a> {
    cloud: &'a Cloud,
    all: OnceCell<Result<Vec<Caller>, Error>>,
}

impl<'a> Roster<'a> {
    pub(in crate::cli) fn new(cloud: &'a Cloud) -> Self {
        Self { cloud, all: OnceCell::new() }
    }

    pub(in crate::cli) async fn all(&self) -> Result<&[Caller], Error> {
        let list = async || {
            let (roles, users) = try_join!(
                self.cloud.iam.principals(PrincipalType::Role),
                self.cloud.iam.principals(PrincipalType::User)
            )?;
            Ok(roles.into_iter().chain(users).map(|(unique_id, arn)| Caller { arn, unique_id }).collect())
        };
        self.all.get_or_init(list).await.as_deref().map_err(Error::clone)
    }

    /// Reads a list of principals in which a bare name stands for its ARN. Gives each as the guard must be told it.
    pub(in crate::cli) async fn resolve(&self, list: &str) -> anyhow::Result<Vec<(String, Entry)>> {
        let mut entries = Vec::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()).unique() {
            let is_name = Entry::parse(item).is_err() && !item.contains([':', '/', '*', ' ']);
            let text = if is_name { self.arn_of(item).await? } else { item.to_owned() };
            let entry = Entry::parse(&text).map_err(|problem| anyhow!("{text:?} {problem}"))?;
            entries.push((text, entry));
        }
        Ok(entries)
    }

    async fn arn_of(&self, name: &str) -> anyhow::Result<String> {
        let named = self.all().await?.iter().filter(|it| file_name(&it.arn).eq_ignore_ascii_case(name));
        match &named.map(|it| it.arn.clone()).collect_vec()[..] {
            [arn] => Ok(arn.clone()),
            [] => bail!("this account has no role or user named {name:?}"),
            both => bail!("{name:?} could be {}: give the ARN", both.join(" or ")),
        }
    }
}
