//! A direct overwrite of a real manifest, which must be denied or undone.

use anyhow::{Context as _, bail};
use chrono::Utc;

use super::{Selftest, poll, print_passed};
use crate::config::{self, Mode};
use crate::model::error::Error;
use crate::model::manifest;
use crate::model::uri::S3Uri;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overwrite {
    Denied,
    Undone,
}

impl Selftest<'_> {
    pub(super) async fn overwrite(&self, uri: &S3Uri) -> anyhow::Result<Overwrite> {
        let read = || self.context.cloud.store.get(uri, manifest::MAX_BYTES);
        let genuine = read().await?.with_context(|| format!("{uri} is gone"))?;
        let forgery = format!("{}\n", self.locations[0].join("_manifest-guard/selftest-forgery"));
        let start = Utc::now();
        // Encrypted as Athena's was, so that a policy about encryption cannot pass for the lock.
        match self.context.bucket(uri.bucket()).overwrite(uri.key(), forgery, &genuine.encryption).await {
            Err(Error::Denied { .. }) => {
                print_passed(Utc::now() - start, "a direct overwrite of its manifest was denied")?;
                return Ok(Overwrite::Denied);
            }
            written => written?,
        }
        if self.context.settings.optional(config::MODE, config::mode)? == Some(Mode::Alert) {
            bail!("{uri} could be overwritten, and Mode=alert undoes nothing. Run `manifest-guard policy` to deny it");
        }
        let restored = poll(self.wait(), || async { Ok(read().await?.filter(|object| object.body == genuine.body)) });
        restored.await?.with_context(|| format!("{uri} was overwritten, and not restored in {} s", self.args.wait))?;
        print_passed(Utc::now() - start, "the guard undid a direct overwrite of its manifest")?;
        Ok(Overwrite::Undone)
    }
}
