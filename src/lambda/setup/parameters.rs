//! The properties of a custom resource, which are the stack's parameters under their own names.

use anyhow::{anyhow, bail};
use serde_json::Value;

use crate::config::Settings;
use crate::config::stack::{self, Attach, Destination, Locations, Parameters, ResultLocation};

/// The template's own version. The first release's template had none.
const VERSION: &str = "Version";

pub(super) struct Properties(Settings);

impl Properties {
    pub(super) fn of(properties: &Value) -> Self {
        let texts = properties.as_object().into_iter().flatten().filter_map(|(name, value)| {
            // An upgrade brings the old properties under the names that they had.
            let name = match name.as_str() {
                "Bucket" => stack::RESULTS_BUCKET,
                "Prefix" => stack::RESULTS_PREFIX,
                name => name,
            };
            Some((name, value.as_str()?))
        });
        Self(texts.collect())
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.0.text(name).unwrap_or_default()
    }

    pub(super) fn locations(&self) -> anyhow::Result<Locations> {
        Ok(Locations::read(&self.0)?)
    }

    /// The locations that may have been attached. Properties that cannot be read were refused, so they attached none.
    pub(super) fn attached(&self) -> Vec<ResultLocation> {
        stack::result_locations(&self.0).unwrap_or_default()
    }

    /// The topic that the template subscribes to by itself.
    pub(super) fn templates_topic(&self) -> Option<&str> {
        self.0.text(stack::EVENT_TOPIC_ARN)
    }

    pub(super) fn check(&self, old: &Self, destination: &Destination) -> anyhow::Result<Parameters> {
        let (template, binary) = (self.text(VERSION), env!("CARGO_PKG_VERSION"));
        if template != binary {
            bail!(
                "the template is of version {template:?} and the Lambda zip of {binary:?}: take both from one release"
            );
        }
        let parameters = Parameters::read(&self.0, destination).map_err(|bad| anyhow!("the parameter {bad}"))?;
        // CloudFormation goes by the old template when it deletes the subscription, and would end ours with it.
        let drops_old_subscription =
            old.text(VERSION).is_empty() && old.text(stack::ATTACH) == "topic" && self.templates_topic().is_none();
        let uses_a_topic = parameters.locations.results.iter().any(|it| matches!(it.attach, Attach::Topic(_)));
        if drops_old_subscription && uses_a_topic {
            bail!("the parameter EventTopicArn: keep it for this upgrade, and change it in the next deployment");
        }
        Ok(parameters)
    }
}
