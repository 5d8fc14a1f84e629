//! Whether a bucket policy denies a request, or that it depends on something that is not known.
//!
//! iam-rs decides each condition. It takes a key that it was not given for an absent one, misses a principal given as
//! an account, and drops `${*}`. So principals and resources are matched here, and it is asked only about known keys.

use iam_rs::{Context, ContextValue, Decision, IAMPolicy, IAMRequest, Principal};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::document::{Document, sid};
use super::lock::ATHENA;
use crate::config::Principals;
use crate::model::arn::Arn;
use crate::model::principal::PrincipalId;
use crate::model::uri::{S3Uri, file_name};
use crate::model::version_lock::items;

/// Absent from a direct call.
const VIA_KEYS: [&str; 3] = ["aws:calledvia", "aws:calledviafirst", "aws:calledvialast"];
/// Absent from a call by one of the stack's functions, which run outside any VPC.
const VPC_KEYS: [&str; 4] = ["aws:sourcevpc", "aws:sourcevpce", "aws:sourcevpcarn", "aws:vpcsourceip"];
/// Lambda calls from an address of AWS's choosing. This reserved one stands for it, as no allow list holds either.
const UNLISTED_ADDRESS: &str = "198.18.0.1";
/// Stand for a literal `*`, `?` and `$` while a resource is matched.
const LITERALS: [(&str, &str, &str); 3] =
    [("*", "${*}", "\u{f0000}"), ("?", "${?}", "\u{f0001}"), ("$", "${$}", "\u{f0002}")];

/// A role or a user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    /// Empty if IAM does not know the unique id.
    pub arn: String,
    pub unique_id: String,
}

/// A request over TLS.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub caller: Caller,
    pub action: &'static str,
    /// With an empty key, the request is for the bucket itself.
    pub uri: S3Uri,
    pub route: Route,
}

/// How a request reaches S3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// From a network that is not known.
    Direct,
    Athena,
    /// Directly, from one of the stack's functions.
    Lambda,
}

/// In rising order of certainty that the request fails. The text names the statement, and what it depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Denied {
    No,
    /// It depends on a header, which the caller chooses.
    ByHeader(String),
    Maybe(String),
    Yes(String),
}

impl Denied {
    pub(crate) fn is_certain(&self) -> bool {
        matches!(self, Self::Yes(_))
    }

    fn when(holds: bool) -> Self {
        if holds { Self::Yes(String::new()) } else { Self::No }
    }

    fn negated(self) -> Self {
        match self {
            Self::No => Self::when(true),
            Self::Yes(_) => Self::No,
            unsure => unsure,
        }
    }
}

/// Only a Deny counts: within an account, an identity's own policy can allow whatever the bucket's does not deny.
pub(crate) fn denies(policy: &Document, probe: &Probe) -> Denied {
    let denials = policy.statements().iter().enumerate().filter(|(_, it)| it["Effect"] == "Deny");
    let outcomes = denials.map(|(index, statement)| {
        let name = match sid(statement) {
            "" => format!("statement {}", index + 1),
            sid => format!("statement {sid}"),
        };
        match probe.meets(statement, policy.has_variables()) {
            Denied::No => Denied::No,
            Denied::ByHeader(what) => Denied::ByHeader(format!("{name} depends on {what}")),
            Denied::Maybe(what) => Denied::Maybe(format!("{name} depends on {what}")),
            Denied::Yes(_) => Denied::Yes(name),
        }
    });
    outcomes.max().unwrap_or(Denied::No)
}

/// The most certain outcome of `test` for any item of a policy's list.
fn any<'a>(values: &'a Value, test: impl Fn(&'a str) -> Denied) -> Denied {
    items(values).iter().filter_map(Value::as_str).map(test).max().unwrap_or(Denied::No)
}

impl Caller {
    /// Whether `list` names this caller for `uri`.
    pub(crate) fn is_in(&self, list: &Principals, uri: &S3Uri) -> bool {
        list.names(Some(&PrincipalId::new(&self.unique_id)), Arn::parse(&self.arn).as_ref(), uri)
    }

    fn part(&self, part: fn(&Arn) -> &str) -> String {
        Arn::parse(&self.arn).map(|arn| part(&arn).to_owned()).unwrap_or_default()
    }

    fn account(&self) -> String {
        self.part(Arn::account)
    }

    fn partition(&self) -> String {
        self.part(Arn::partition)
    }

    fn is_role(&self) -> bool {
        self.part(Arn::resource).starts_with("role/")
    }

    fn is_named(&self, name: &str) -> Denied {
        let root = format!("arn:{}:iam::{}:root", self.partition(), self.account());
        if name.contains(&format!("{}:assumed-role/{}/", self.account(), file_name(&self.arn))) {
            return Denied::Maybe("a session's name".into());
        }
        Denied::when(["*", &self.arn, &self.unique_id, &self.account(), &root].contains(&name))
    }
}

impl Probe {
    /// Whether the action, resource, principal and every condition of `statement` match this request.
    fn meets(&self, statement: &Value, has_variables: bool) -> Denied {
        let element = |name: &str, test: &dyn Fn(&Value) -> Denied| match statement.get(name) {
            Some(values) => test(values),
            None => test(&statement[format!("Not{name}")]).negated(),
        };
        let action =
            |name: &str| Denied::when(WildMatch::new(&name.to_lowercase()).matches(&self.action.to_lowercase()));
        if element("Action", &|names| any(names, action)) == Denied::No {
            return Denied::No;
        }
        let arn = self.resource_arn();
        let target = element("Resource", &|patterns| any(patterns, |it| is_resource(&arn, it, has_variables)));
        if target == Denied::No {
            return Denied::No;
        }
        let principal =
            match element("Principal", &|it| any(it.get("AWS").unwrap_or(it), |it| self.caller.is_named(it))) {
                // `NotPrincipal` does not spare a role that has a permissions boundary.
                Denied::No if statement.get("NotPrincipal").is_some() => Denied::Maybe("NotPrincipal".into()),
                outcome => outcome,
            };
        let operators = statement["Condition"].as_object().into_iter().flatten();
        let conditions = operators.flat_map(|(operator, keys)| {
            keys.as_object().into_iter().flatten().map(move |(key, values)| self.satisfies(operator, key, values))
        });
        conditions.fold(target.min(principal), Ord::min)
    }

    fn resource_arn(&self) -> String {
        let bucket = format!("arn:{}:s3:::{}", self.caller.partition(), self.uri.bucket());
        if self.uri.key().is_empty() { bucket } else { format!("{bucket}/{}", self.uri.key()) }
    }

    fn satisfies(&self, operator: &str, key: &str, values: &Value) -> Denied {
        let (context, lower) = (self.context(), key.to_lowercase());
        if lower.starts_with("s3:x-amz-") || lower.starts_with("s3:if-") {
            return Denied::ByHeader(key.to_owned());
        }
        let texts = || items(values).iter().filter_map(Value::as_str);
        let is_known_absent =
            VIA_KEYS.contains(&lower.as_str()) || (self.route == Route::Lambda && VPC_KEYS.contains(&lower.as_str()));
        let is_known = context.has_key(&lower) || is_known_absent;
        // Only a pattern that takes every session of a role is independent of the session's name.
        let names_session =
            |it: &str| it.strip_prefix(&self.caller.unique_id).is_some_and(|rest| rest.len() > 1 && rest != ":*");
        let by_session = lower == "aws:userid"
            && self.caller.is_role()
            && texts().any(|it| names_session(it) || it.starts_with("*:"));
        let is_decidable = is_known && !by_session && !texts().any(|it| it.contains("${"));
        let holds = is_decidable.then(|| holds(operator, &lower, values, context)).flatten();
        holds.map_or_else(|| Denied::Maybe(key.to_owned()), Denied::when)
    }

    fn context(&self) -> Context {
        let (caller, is_role) = (&self.caller, self.caller.is_role());
        let mut context = Context::new()
            .with_string("aws:principalarn", &caller.arn)
            .with_string("aws:principalaccount", caller.account())
            .with_string("aws:principaltype", if is_role { "AssumedRole" } else { "User" })
            .with_string("aws:userid", format!("{}{}", caller.unique_id, if is_role { ":session" } else { "" }))
            .with_boolean("aws:principalisawsservice", false)
            .with_boolean("aws:securetransport", true)
            .with_boolean("aws:viaawsservice", self.route == Route::Athena)
            .with_number("s3:tlsversion", 1.3);
        if self.route == Route::Lambda {
            context = context.with_string("aws:sourceip", UNLISTED_ADDRESS);
        }
        if self.route == Route::Athena {
            let [all, first, last] = VIA_KEYS;
            context = context.with_string(first, ATHENA).with_string(last, ATHENA);
            context.insert(all.into(), ContextValue::StringList(vec![ATHENA.into()]));
        }
        context
    }
}

/// Whether `arn` matches one item of a statement's `Resource`.
fn is_resource(arn: &str, pattern: &str, has_variables: bool) -> Denied {
    // Most patterns are for other prefixes or other names, which their plain start and end show at little cost.
    let plain_start = pattern.split(['*', '?', '$']).next().unwrap_or_default();
    let plain_end = pattern.rsplit(['*', '?', '}']).next().unwrap_or_default();
    if !arn.starts_with(plain_start) || !arn.ends_with(plain_end) {
        return Denied::No;
    }
    let (mut arn, mut pattern) = (arn.to_owned(), pattern.to_owned());
    if has_variables {
        for (character, spelling, mark) in LITERALS {
            (pattern, arn) = (pattern.replace(spelling, mark), arn.replace(character, mark));
        }
        if let Some((head, _)) = pattern.split_once("${") {
            let may_match = WildMatch::new(&format!("{head}*")).matches(&arn);
            return Denied::when(may_match).min(Denied::Maybe("a policy variable".into()));
        }
        pattern = pattern.replace('$', LITERALS[2].2);
    }
    Denied::when(WildMatch::new(&pattern).matches(&arn))
}

/// Has iam-rs decide one condition. Gives `None` if it cannot.
fn holds(operator: &str, key: &str, values: &Value, context: Context) -> Option<bool> {
    // To AWS, `ArnEquals` takes wildcards as `ArnLike` does.
    let operator = operator.replace("ArnEquals", "ArnLike").replace("ArnNotEquals", "ArnNotLike");
    let statement = json!({"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": {operator: {key: values}}});
    let policy =
        serde_json::from_value::<IAMPolicy>(json!({"Version": "2012-10-17", "Statement": [statement]})).ok()?;
    let anyone = Principal::Aws(iam_rs::PrincipalId::String("arn:aws:iam::111122223333:root".into()));
    let request =
        IAMRequest::new_with_context(anyone, "s3:PutObject", iam_rs::Arn::parse("arn:aws:s3:::b/k").ok()?, context);
    Some(iam_rs::evaluate_policy(&policy, &request).ok()? == Decision::Deny)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETL: &str = "arn:aws:iam::111122223333:role/etl";

    /// What a Deny of everything to everyone does to a direct put by `ETL`, once `changes` are made to it.
    fn outcome(changes: &Value, route: Route) -> &'static str {
        let mut statement = json!({"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": "*"});
        for (name, value) in changes.as_object().unwrap() {
            statement.as_object_mut().unwrap().remove(name.trim_start_matches("Not"));
            statement[name] = value.clone();
        }
        let policy = json!({"Version": "2012-10-17", "Statement": statement}).to_string();
        let probe = Probe {
            caller: Caller { arn: ETL.into(), unique_id: "AROAETL".into() },
            action: "s3:PutObject",
            uri: S3Uri::new("results", "a?$/x"),
            route,
        };
        match denies(&Document::parse(Some(&policy)).unwrap(), &probe) {
            Denied::No => "no",
            Denied::ByHeader(_) => "header",
            Denied::Maybe(_) => "maybe",
            Denied::Yes(_) => "yes",
        }
    }

    #[test]
    fn a_statement_applies_does_not_or_may() {
        let when = |condition: Value| json!({"Condition": condition});
        for (changes, expected) in [
            (json!({}), "yes"),
            (json!({"Effect": "Allow"}), "no"),
            (json!({"Action": ["S3:put*"]}), "yes"),
            (json!({"NotAction": "s3:PutObject"}), "no"),
            (json!({"Principal": {"AWS": "arn:aws:iam::111122223333:root"}}), "yes"),
            (json!({"Principal": {"AWS": ["444455556666"]}}), "no"),
            (json!({"Principal": {"Service": "s3.amazonaws.com"}}), "no"),
            (json!({"Principal": {"AWS": "arn:aws:sts::111122223333:assumed-role/etl/one"}}), "maybe"),
            (json!({"NotPrincipal": {"AWS": ETL}}), "maybe"),
            (json!({"NotPrincipal": {"AWS": "444455556666"}}), "yes"),
            (json!({"Resource": "arn:aws:s3:::results/a${?}${$}/*"}), "yes"),
            (json!({"Resource": "arn:aws:s3:::results/a?$/*"}), "yes"),
            (json!({"Resource": "arn:aws:s3:::results/${*}"}), "no"),
            (json!({"Resource": "arn:aws:s3:::results/${aws:username}/*"}), "maybe"),
            (json!({"Resource": "arn:aws:s3:::results/home/${aws:username}/*"}), "no"),
            (json!({"NotResource": "arn:aws:s3:::results/b/*"}), "yes"),
            (when(json!({"Bool": {"aws:SecureTransport": "false"}})), "no"),
            (when(json!({"NumericLessThan": {"s3:TlsVersion": 1.2}})), "no"),
            (when(json!({"ArnNotEquals": {"aws:PrincipalARN": "arn:aws:iam::*:role/e*"}})), "no"),
            (when(json!({"StringNotLike": {"aws:userid": "AROAETL:*"}})), "no"),
            (when(json!({"StringNotLike": {"aws:userid": "AROAETL:nightly"}})), "maybe"),
            (when(json!({"ForAllValues:StringNotEquals": {"aws:CalledVia": ATHENA}})), "yes"),
            (when(json!({"ForAnyValue:StringNotEquals": {"aws:CalledVia": ATHENA}})), "no"),
            (when(json!({"StringNotEquals": {"aws:SourceVpce": "vpce-1"}})), "maybe"),
            (when(json!({"StringNotEquals": {"aws:SourceVpce": "vpce-1", "aws:PrincipalArn": ETL}})), "no"),
            (when(json!({"Null": {"s3:x-amz-server-side-encryption": "true"}})), "header"),
            (when(json!({"NotInventedYet": {"aws:PrincipalArn": ETL}})), "maybe"),
        ] {
            assert_eq!(outcome(&changes, Route::Direct), expected, "{changes}");
        }
    }

    #[test]
    fn a_function_is_outside_every_vpc_and_allow_list() {
        let office = json!({"aws:SourceIp": ["203.0.113.0/24", "192.0.2.7"]});
        for (condition, expected) in [
            (json!({"StringNotEquals": {"aws:SourceVpce": "vpce-1"}}), "yes"),
            (json!({"StringNotEqualsIfExists": {"aws:SourceVpc": ["vpc-1", "vpc-2"]}}), "yes"),
            (json!({"StringNotLike": {"aws:SourceVpc": "vpc-*"}, "NotIpAddress": office}), "yes"),
            (json!({"NotIpAddress": {"aws:VpcSourceIp": "10.0.0.0/8"}}), "yes"),
            (json!({"Null": {"aws:SourceVpce": "true"}}), "yes"),
            (json!({"StringEquals": {"aws:SourceVpce": "vpce-1"}}), "no"),
            (json!({"IpAddress": office}), "no"),
            (json!({"StringNotEquals": {"aws:SourceVpce": "vpce-1"}, "ArnNotLike": {"aws:PrincipalArn": ETL}}), "no"),
        ] {
            assert_eq!(outcome(&json!({"Condition": condition}), Route::Lambda), expected, "{condition}");
        }
    }
}
