use crate::model::keys;
use crate::model::manifest::{MAX_LINES, Manifest};
use crate::model::uri::{S3Uri, decode_key};
use crate::verify::Target;

const ID: &str = "c964e7a2-1111-4222-8333-444455556666";

fn parse(bytes: &[u8]) -> Manifest {
    Manifest::parse(bytes.to_vec().into()).unwrap()
}

#[test]
fn a_malformed_line_is_named_with_its_cause() {
    let long = format!("s3://b/{}", "k".repeat(1025));
    let rows: [(&[u8], &str); 11] = [
        (b"s3://b/k\r\n", "line 1 has a carriage return (CR)"),
        (b"\xef\xbb\xbfs3://b/k\n", "line 1 starts with a byte order mark (BOM)"),
        (b"path\ns3://b/k\n", "line 1 is a header or other text"),
        (b"s3://b/k\n\n \n", "line 3 is other text"),
        (b"s3://b/k\ns3a://b/k", "line 2 has another scheme than s3://"),
        (b"\"s3://b/k\"", "line 1 is quoted or indented"),
        (b"s3://b/", "line 1 names a bucket and no key"),
        (b"s3://b", "line 1 has no valid bucket and key"),
        (b"s3://a b/k", "line 1 has no valid bucket and key"),
        (long.as_bytes(), "line 1 has no valid bucket and key"),
        (b"s3://b/k\ns3://b/\xff\n", "line 2 is not UTF-8"),
    ];
    for (bytes, cause) in rows {
        let manifest = parse(bytes);
        assert_eq!((manifest.first_fault.as_deref(), manifest.malformed.count), (Some(cause), 1));
    }
}

#[test]
fn a_line_is_a_literal_key() {
    let entries = ["s3://b/p=50%25/x", "s3://b/p=a,b/\"x\"", "s3://b/p=a+b /../ü "];
    let manifest = parse(format!("\n{}", entries.join("\n\n")).as_bytes());
    assert_eq!(manifest.malformed.count, 0);
    assert!(entries.iter().all(|entry| manifest.lists(entry)));
}

#[test]
fn the_line_limit_is_exact() {
    let of = |lines| Manifest::parse("\n".repeat(lines).into());
    assert!(of(MAX_LINES).is_some() && of(MAX_LINES + 1).is_none());
}

#[test]
fn only_the_file_name_gives_the_query() {
    let of = |key: &str| {
        let uri = S3Uri::new("b", &key.replace('#', ID));
        (keys::query_id(&uri).is_some(), keys::table_folder(&uri).map(|it| it.key().replace(ID, "#")))
    };
    assert_eq!(of("#-manifest.csv"), (true, None));
    assert_eq!(of("p/tables/#-manifest.csv"), (true, Some("p/tables/#/".into())));
    assert_eq!(of("#/x-manifest.csv"), (false, None));
    assert_eq!(of("x#-manifest.csv"), (false, None));
}

#[test]
fn a_key_is_decoded_once() {
    assert_eq!(decode_key("a+b%2Bc%2525/f%C3%BCr%0A"), "a b+c%25/für\n");
}

#[test]
fn a_target_is_taken_as_people_paste_it() {
    for text in [format!(" {ID}\r"), format!("\"{ID}\""), ID.to_uppercase(), format!("\u{feff}{ID}")] {
        assert_eq!(text.parse::<Target>().unwrap().to_string(), ID);
    }
    assert!(matches!("s3://b/x-manifest.csv".parse(), Ok(Target::Result(_))));
    assert!(["", "None", &ID[1..], "s3://b/data.parquet"].iter().all(|text| text.parse::<Target>().is_err()));
}
