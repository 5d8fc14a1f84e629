use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{events, queries, stored};
use crate::guard::event;

use crate::invariants;

/// Random joins of a format's own pieces reach further into its parser than random bytes do.
fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(prop_oneof![9 => select(pieces).prop_map(String::from), 1 => ".{0,3}"], 0..24).prop_map(|parts| parts.concat())
}

/// A valid document with a few of its bytes changed.
fn damaged(document: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    vec((any::<Index>(), select(&b"09-\"{}[],:n\\a\xff"[..])), 1..4).prop_map(move |changes| {
        let mut bytes = document.clone();
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn bytes(bytes in vec(any::<u8>(), 0..64)) {
        invariants::all(&bytes);
    }

    #[test]
    fn manifests(text in soup(&["\n", "\ns3://b/", "\ns3://b/k", "k", "kkkkkkkk", "\0", "\r", "ü", "\u{feff}", " "])) {
        invariants::manifest(text.as_bytes());
    }

    #[test]
    fn keys(key in soup(&["s3://", "b", "/", "%", "%FF", "+", "\x1b", "20261014_161839_00466_btbdp", "99999999_999999_00000_zzzzz"])) {
        invariants::key(&key);
    }

    #[test]
    fn sql(start in select(&["CREATE TABLE ", "UNLOAD ", "INSERT INTO "][..]), rest in soup(&[
        " WITH ", " AS ", " TO ", " IF ", "(", ")", "[", "]", ",", "=", ".", "location", "'s3://b/'", "'", "\"", "--", "/*", "*/", "\n", "$$",
    ])) {
        invariants::sql(&format!("{start}{rest}"));
    }

    #[test]
    fn settings(value in soup(&["s3://", "b", "/", "=", ",", " ", "*", "arn:", "aws:iam::111122223333:", "role/", "AROAX0000000001"])) {
        invariants::setting(&value);
    }

    #[test]
    fn envelopes(bytes in damaged(events::s3_event("a+b").to_string().into_bytes())) {
        invariants::envelope(&String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn records(bytes in damaged(stored::fixture("record-restored.json"))) {
        invariants::record(&bytes);
    }

    #[test]
    fn any_key_survives_an_event_and_sns(key in "(?s).{1,100}") {
        let encoded = utf8_percent_encode(&key, NON_ALPHANUMERIC).to_string().replace("%20", "+");
        let relayed = serde_json::json!({"Message": events::s3_event(&encoded).to_string()});
        let events = event::parse(&relayed.to_string()).unwrap();
        prop_assert_eq!(events[0].uri.key(), key);
    }

    #[test]
    fn no_comment_or_literal_moves_a_location(noise in soup(&["WITH (", "location = ", "'s3://x/'", ") AS ", "\\", "--", "/*", "\n"])) {
        let (comment, literal) = (noise.replace("*/", ""), noise.replace('\'', "''"));
        let sql = format!("CREATE /* {comment} */ TABLE t COMMENT '{literal}' WITH (location = 's3://l/') AS SELECT '{literal}'");
        let query = queries::query(&sql);
        prop_assert_eq!(query.locations.iter().map(|it| it.as_str()).collect::<Vec<_>>(), ["s3://l/", "s3://r/out/"]);
    }
}

/// A parser that recursed would overflow the stack on these, and one that backtracked would not finish.
#[test]
fn inputs_of_athenas_largest_size_and_the_worst_shape() {
    for piece in ["(", "[", "a.", "WITH ", "=", "/", "9", "{\"Records\":["] {
        let text = piece.repeat((256 << 10) / piece.len());
        invariants::all(text.as_bytes());
        invariants::sql(&format!("CREATE TABLE {text} AS"));
    }
}
