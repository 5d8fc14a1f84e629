//! What the template reads from its custom resources with `!GetAtt`, because it cannot work it out by itself.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Attach, Destination, Locations, Parameters, RESULT_LOCATIONS, ResultLocation};
use crate::config::BadSetting;
use crate::model::heartbeat::location_dimension;

/// What is left of a custom resource's answer of 4,096 bytes beside its ids. The reader's managed policy has about as
/// much of its 6,144 characters left for ARNs.
const MAX_BYTES: usize = 3500;

type Attributes = HashMap<String, String>;

fn size(attributes: &Attributes) -> usize {
    crate::to_json(attributes).len()
}

impl Destination {
    fn s3_arn(&self, path: &str) -> String {
        format!("arn:{}:s3:::{path}", self.partition)
    }

    /// The bucket or topic that sends a location's events to the queue.
    fn sender_arn(&self, location: &ResultLocation) -> String {
        match &location.attach {
            Attach::Topic(topic) => topic.clone(),
            Attach::Bucket | Attach::None => self.s3_arn(location.prefix.bucket()),
        }
    }

    /// The buckets and topics that the setup function must be able to change.
    fn attached_arns<'a>(&self, locations: impl Iterator<Item = &'a ResultLocation>) -> String {
        let attached = locations.filter(|location| location.attach != Attach::None);
        let arns = attached.map(|location| self.sender_arn(location)).unique().join(",");
        // A policy's statement needs a resource, and no bucket can have a name this short.
        if arns.is_empty() { self.s3_arn("-") } else { arns }
    }
}

impl Parameters {
    /// The attributes of `Custom::Settings`, for an update from the locations `before`.
    pub(crate) fn settings_attributes(&self, before: &[ResultLocation], destination: &Destination) -> Attributes {
        let Locations { results, .. } = &self.locations;
        let mut attributes = HashMap::from([
            ("Watch".into(), self.locations.watch()),
            ("DataLocations".into(), self.locations.data_locations()),
            ("AttachedArns".into(), destination.attached_arns(results.iter().chain(before))),
        ]);
        for (index, location) in results.iter().enumerate() {
            attributes.insert(format!("Location{}", index + 1), location_dimension(&location.prefix));
        }
        // A rollback asks with the two sides swapped, and must not fail. Detaching then fails, with its own message.
        if size(&attributes) > MAX_BYTES {
            attributes.insert("AttachedArns".into(), destination.attached_arns(results.iter()));
        }
        attributes
    }

    pub(super) fn check_attribute_sizes(&self, destination: &Destination) -> Result<(), BadSetting> {
        let arns = size(&self.locations.arn_attributes(destination)) + crate::to_json(&self.kms_keys).len();
        let bytes = arns.max(size(&self.settings_attributes(&[], destination)));
        if bytes <= MAX_BYTES {
            return Ok(());
        }
        let problem = format!(
            "with DataBuckets and ResultsKmsKeys, its names and ARNs take {bytes} bytes, and CloudFormation and IAM \
             have room for {MAX_BYTES}. Split the locations between two stacks"
        );
        Err(BadSetting { name: RESULT_LOCATIONS, problem })
    }
}

impl Locations {
    /// The attributes of `Custom::Arns`.
    pub(crate) fn arn_attributes(&self, destination: &Destination) -> Attributes {
        let prefixes = || self.results.iter().map(|location| &location.prefix);
        let result_buckets = || prefixes().map(|prefix| prefix.bucket()).unique();
        let buckets = result_buckets().chain(self.data_buckets.iter().map(|bucket| bucket.name.as_str())).unique();
        let paths = prefixes().map(|prefix| format!("{}/{}", prefix.bucket(), prefix.key()));
        HashMap::from([
            ("Locations".into(), paths.map(|path| destination.s3_arn(&path)).join(",")),
            ("Buckets".into(), buckets.map(|name| destination.s3_arn(name)).join(",")),
            ("ResultBucketNames".into(), result_buckets().join(",")),
            ("Senders".into(), self.results.iter().map(|it| destination.sender_arn(it)).unique().join(",")),
        ])
    }
}
