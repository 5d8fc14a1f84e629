//! Prevention and its proof: the bucket policy, the audit's controls, and a first configuration. All of it is pure.

pub(crate) mod audit;
pub(crate) mod discovery;
pub(crate) mod document;
pub(crate) mod evaluate;
pub(crate) mod lock;
pub(crate) mod parameter;
pub(crate) mod samconfig;

/// The first part of every ARN in a region.
pub(crate) fn partition(region: &str) -> &'static str {
    const OTHERS: [(&str, &str); 7] = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("us-isof-", "aws-iso-f"),
        ("eu-isoe-", "aws-iso-e"),
        ("eusc-", "aws-eusc"),
    ];
    OTHERS.iter().find(|(start, _)| region.starts_with(start)).map_or("aws", |(_, partition)| partition)
}
