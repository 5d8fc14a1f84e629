use crate::config::{self, ListMatch, Mode, Rules, Settings};
use crate::guard::Deployment;
use crate::model::arn::Arn;
use crate::model::principal::{Identity, PrincipalId, Requester};
use crate::model::uri::S3Uri;

fn settings(changes: &[(&str, &str)]) -> Settings {
    let deployed = [
        (config::WATCH, "s3://results/athena/"),
        (config::WRITERS, "*"),
        (config::SELF, "AROAGUARD00000000001"),
        (config::VAULT, "vault"),
        (config::ALERT_TOPIC, "arn:aws:sns:us-east-1:111122223333:alerts"),
        (config::VERDICT_TOPIC, "arn:aws:sns:us-east-1:111122223333:verdicts"),
    ];
    deployed.iter().chain(changes).copied().collect()
}

#[test]
fn what_people_type_makes_no_difference() {
    let typed =
        [(config::WATCH, " results/athena ,, S3://b,\n"), (config::MODE, " STRICT"), (config::VAULT, "s3://vault/")];
    let deployment = Deployment::read(&settings(&typed)).unwrap();
    assert_eq!(deployment.rules.watch, [S3Uri::new("results", "athena/"), S3Uri::new("b", "")]);
    assert_eq!((deployment.mode, &*deployment.vault), (Mode::Strict, "vault"));
    assert_eq!(Deployment::read(&settings(&[(config::MODE, " ")])).unwrap().mode, Mode::Quarantine);
    assert_eq!(config::account("1111-2222-3333").as_deref(), Ok("111122223333"));
}

#[test]
fn any_other_mistake_is_named() {
    let mistakes = [
        (config::WATCH, " , ", "must be set"),
        (config::WATCH, "https://results.s3.amazonaws.com/athena/", "not a location"),
        (config::WATCH, "arn:aws:s3:::results", "not a location"),
        (config::WATCH, "s3://results/athena/*", "wildcard"),
        (config::DATA_LOCATIONS, "s3://a/x/ s3://b/", "commas"),
        (config::DATA_LOCATIONS, "a/x/\nb/y/", "commas"),
        (config::WRITERS, "", "must be set"),
        (config::WRITERS, "etl", "not a role's"),
        (config::WRITERS, "arn:aws:iam::*:role/etl", "not a role's"),
        (config::WRITERS, "arn:aws:iam::111122223333:root", "not a role's"),
        (config::WRITERS, "arn:aws:sts::111122223333:assumed-role/etl/x", "is a session"),
        (config::WRITERS, "s3://results/adhoc/=", "not a role's"),
        (config::READERS, "AROAETL000000000001:session", "not a role's"),
        (config::WORKGROUPS, "etl adhoc", "workgroup's name"),
        (config::SELF, "arn:aws:iam::111122223333:role/guard", "unique id"),
        (config::VAULT, "vault/prefix", "bucket's name"),
        (config::ALERT_TOPIC, "alerts", "SNS topic"),
        (config::MODE, "quarantin", "none of"),
    ];
    for (name, value, cause) in mistakes {
        let error = Deployment::read(&settings(&[(name, value)])).unwrap_err().to_string();
        assert!(error.starts_with(name) && error.contains(cause), "{value:?} gave {error}");
    }
}

#[test]
fn a_data_location_can_name_its_buckets_owner() {
    let owner = |text| {
        let owners = config::BucketOwners::read(&settings(&[(config::DATA_LOCATIONS, text)]), "111122223333");
        owners.map(|owners| owners.of("lake").to_owned()).map_err(|bad| bad.problem)
    };
    for text in ["s3://lake/=444455556666", "lake = 4444-5555-6666", "s3://lake/dt=1/=444455556666, s3://other/"] {
        assert_eq!(owner(text).unwrap(), "444455556666", "{text}");
    }
    for text in ["s3://lake/", "s3://lake/dt=2027", "s3://lake/account=444455556666/"] {
        assert_eq!(owner(text).unwrap(), "111122223333", "{text}");
    }
    assert!(owner("s3://lake/account=444455556666").unwrap_err().contains("ambiguous"));
    assert!(owner("s3://lake/=4444").unwrap_err().contains("12 digits"));
    assert!(owner("s3://lake/a/=444455556666,s3://lake/b/=777788889999").unwrap_err().contains("two owners"));
}

#[test]
fn who_is_listed() {
    let list_match = |rules: &Rules, role: &str, key| {
        let identity = Identity::Arn(Arn::parse(&format!("arn:aws:iam::111122223333:role/{role}")).unwrap());
        let requester = Requester { identity, ..Requester::new(PrincipalId::new("AWS:AROAX000000000000001:s")) };
        rules.list_match(&requester, &S3Uri::new("results", key)) == ListMatch::Listed
    };
    let list = "arn:aws:iam::111122223333:role/aws-reserved/*/AWSReservedSSO_Data_*, arn:aws:iam::999999999999:role/etl,\
                results/team=a = arn:aws:iam::111122223333:role/a=b";
    let rules = Rules::read(&settings(&[(config::WRITERS, list)])).unwrap();
    assert!(list_match(&rules, "aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Data_1f", "x"));
    assert!(!list_match(&rules, "etl", "x"));
    assert!(list_match(&rules, "a=b", "team=a/x") && !list_match(&rules, "a=b", "team=ab/x"));

    let widened = rules.clone().narrowed(&settings(&[])).unwrap();
    assert!(!list_match(&widened, "etl", "x") && list_match(&widened, "a=b", "team=a/x"));
    let narrowed = rules.narrowed(&settings(&[(config::WRITERS, "AROAOTHER00000000001")])).unwrap();
    assert!(!list_match(&narrowed, "a=b", "team=a/x"));
}
