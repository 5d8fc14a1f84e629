//! What `init` says before a deployment, of faults that `audit` would find after it.

use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;

use super::audit::{Status, bucket};
use super::document::Document;
use super::evaluate::{Denied, denies};
use super::lock::{LocationType, Lock};
use super::probes::Probes;
use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::config::{Entry, Principals};
use crate::model::uri::S3Uri;

/// A warning for each data location whose files `verify` would refuse, and each bucket policy that would deny the
/// stack's functions. A bucket that cannot be read gives a warning too. `owner` owns all the buckets.
pub(crate) async fn before_deploying(session: &Session, owner: &str, watch: &[S3Uri], data: &[S3Uri]) -> Vec<String> {
    let bucket_of = |location: &S3Uri| Bucket::new(session, location.bucket(), owner);
    let lockouts = watch.iter().map(async |location| match Document::read(&bucket_of(location)).await {
        Ok(policy) => lockout(&policy, location, session.region(), owner),
        Err(error) => Some(format!("The policy of {} may deny the stack's functions: {error}", location.bucket())),
    });
    let unwatched = data.iter().filter(|location| !watch.iter().any(|prefix| prefix.holds(location)));
    let unproven = unwatched.map(async |location| match bucket_of(location).is_versioned().await {
        Ok(is_versioned) => {
            let outcome = bucket::provable_files(is_versioned, location.bucket());
            let fix = outcome.fix.filter(|_| outcome.status == Status::Fail)?;
            Some(format!("{location}: {}. To turn versioning on: {fix}", outcome.detail))
        }
        Err(error) => Some(format!("verify refuses the files in {location} unless it has versioning: {error}")),
    });
    let (lockouts, unproven) = join!(join_all(lockouts), join_all(unproven));
    lockouts.into_iter().chain(unproven).flatten().unique().collect()
}

/// The roles do not exist yet, so a role of the account that the policy does not name stands for each.
fn lockout(policy: &Document, location: &S3Uri, region: &str, owner: &str) -> Option<String> {
    let mut lock = Lock::new(region, location.clone(), LocationType::Results, &Principals::default());
    let role = Entry::parse(&format!("arn:{}:iam::{owner}:role/*", lock.partition)).ok()?.pattern;
    (lock.roles.guard, lock.roles.canary) = (Some(role.clone()), Some(role));
    // A lock exempts the roles of its own stack.
    let policy = policy.without_locks();
    Probes::new(&lock, owner, &[], &[]).of_stack().iter().find_map(|probe| match denies(&policy, probe) {
        Denied::Yes(statement) => Some(format!(
            "In the policy of {}, {statement} would deny {} to the stack's functions, which run outside any VPC. \
             Exempt the stack's roles from it by aws:PrincipalArn, and check with `manifest-guard audit`.",
            location.bucket(),
            probe.action
        )),
        _ => None,
    })
}
