//! What the flows rely on `Store` to do. The fake and the SDK adapter take the same cases, so neither can drift.

use std::sync::Arc;

use crate::aws::{Clock, Cloud, Cursor, Depth, Outcome, Page, Pin, Put, Store};
use crate::model::object::{Digest, ETag, Encryption, Object};
use crate::model::uri::S3Uri;
use chrono::{SubsecRound, TimeDelta};
use itertools::Itertools;

use crate::suite::fake::{Aws, Process};
use crate::suite::world::{GUARD, KMS_KEY};

/// `tests/conformance/serve.py` makes both buckets on the other server. Only the first is versioned.
const BUCKETS: [&str; 2] = ["results", "vault"];

macro_rules! cases {
    ($($case:ident),*) => {
        mod fake {
            $(#[tokio::test(start_paused = true)]
            async fn $case() {
                super::$case(super::Bench::on_the_fake(stringify!($case))).await;
            })*
        }

        #[cfg(feature = "aws")]
        mod sdk {
            $(#[tokio::test]
            #[ignore = "needs an S3 server: make test-conformance"]
            async fn $case() {
                super::$case(super::Bench::on_a_server(stringify!($case)).await).await;
            })*
        }
    };
}

cases!(
    reads_what_was_written,
    lists_what_it_reads,
    puts_only_on_a_free_key,
    replaces_only_the_etag_given,
    replaces_no_missing_object,
    deletes_only_the_etag_given,
    deletes_no_missing_object,
    copies_a_version,
    copies_only_the_etag_given,
    copies_only_to_a_free_key,
    copies_no_delete_marker,
    keeps_the_encryption,
    takes_any_key_literally,
    lists_in_pages,
    lists_folders,
    lists_versions,
    lists_versions_in_pages,
    encodes_the_keys_of_versions,
    marks_a_restore,
    names_the_owner
);

struct Bench {
    store: Arc<dyn Store>,
    clock: Clock,
    /// The case's own folder in each bucket.
    folder: S3Uri,
    vault: S3Uri,
}

impl Bench {
    fn new(Cloud { store, clock, .. }: Cloud, case: &str) -> Self {
        let [folder, vault] = BUCKETS.map(|bucket| S3Uri::new(bucket, &format!("{case}/")));
        Self { store, clock, folder, vault }
    }

    fn on_the_fake(case: &str) -> Self {
        let aws = Aws::new();
        aws.account().s3.is_versioned = true;
        aws.account().s3.has_acls = true;
        Self::new(Process::new(&aws, GUARD).cloud(), case)
    }

    #[cfg(feature = "aws")]
    async fn on_a_server(case: &str) -> Self {
        let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
        assert!(endpoint.starts_with("http://127.0.0.1:"), "these cases write, so they run only on loopback");
        Self::new(crate::aws::sdk::Session::of_function().await.cloud("123456789012"), case)
    }

    async fn put(&self, uri: &S3Uri, body: &'static str, replaces: Option<&ETag>) -> Outcome {
        self.store.put(uri, Put { replaces, ..Put::new(body) }).await.unwrap()
    }

    async fn create(&self, name: &str, body: &'static str) -> (S3Uri, Object) {
        let uri = self.folder.join(name);
        assert_eq!(self.put(&uri, body, None).await, Outcome::Done, "{uri}");
        let object = self.store.get(&uri, u64::MAX).await.unwrap().unwrap();
        (uri, object)
    }

    async fn text(&self, uri: &S3Uri) -> Option<String> {
        Some(String::from_utf8(self.store.get(uri, u64::MAX).await.unwrap()?.body.unwrap().into()).unwrap())
    }

    async fn list(&self, from: Cursor, depth: Depth) -> (Vec<String>, Page) {
        let page = self.store.list(&self.folder, &from, depth).await.unwrap();
        (page.files.iter().map(|file| file.uri.as_str()[self.folder.as_str().len()..].to_owned()).collect(), page)
    }
}

fn other_etag() -> ETag {
    ETag::new("0123456789abcdef0123456789abcdef")
}

async fn reads_what_was_written(it: Bench) {
    let (uri, began) = (it.folder.join("a"), (it.clock)());
    assert_eq!((it.text(&uri).await, it.store.exists(&uri).await), (None, Ok(false)));
    let put = Put { sha256: Some(&Digest::of("four")), ..Put::new("four") };
    assert_eq!(it.store.put(&uri, put).await, Ok(Outcome::Done));
    assert_eq!(it.store.exists(&uri).await, Ok(true));

    let (object, too_large) =
        (it.store.get(&uri, 4).await.unwrap().unwrap(), it.store.get(&uri, 3).await.unwrap().unwrap());
    assert_eq!((object.body, too_large.body, too_large.size), (Some("four".into()), None, 4));
    assert_eq!(object.modified, object.modified.trunc_subsecs(0));
    assert!((began - TimeDelta::seconds(1)..=(it.clock)() + TimeDelta::seconds(1)).contains(&object.modified));
}

async fn lists_what_it_reads(it: Bench) {
    let (uri, object) = it.create("a", "four").await;
    let listed = it.list(Cursor::Start, Depth::All).await.1.files.remove(0);
    assert_eq!((listed.uri, listed.etag, listed.size, listed.modified), (uri, object.etag, 4, object.modified));
}

async fn puts_only_on_a_free_key(it: Bench) {
    let (uri, first) = it.create("a", "first").await;
    assert_eq!(it.put(&uri, "second", None).await, Outcome::Unmet);
    assert_eq!(it.text(&uri).await.unwrap(), "first");

    it.store.delete(&uri, &first.etag).await.unwrap();
    let (_, again) = it.create("a", "first").await;
    assert_eq!(again.etag, first.etag, "equal bytes share an ETag");
    assert_ne!(again.version, first.version);
}

async fn replaces_only_the_etag_given(it: Bench) {
    let (uri, first) = it.create("a", "first").await;
    assert_eq!(it.put(&uri, "second", Some(&first.etag)).await, Outcome::Done);
    assert_eq!(it.put(&uri, "third", Some(&first.etag)).await, Outcome::Unmet);
    assert_eq!(it.text(&uri).await.unwrap(), "second");
}

async fn replaces_no_missing_object(it: Bench) {
    let (uri, first) = it.create("a", "first").await;
    it.store.delete(&uri, &first.etag).await.unwrap();
    for uri in [uri, it.folder.join("never")] {
        assert_eq!(it.put(&uri, "second", Some(&first.etag)).await, Outcome::Gone, "{uri}");
        assert_eq!(it.text(&uri).await, None);
    }
}

async fn deletes_only_the_etag_given(it: Bench) {
    let (uri, object) = it.create("a", "first").await;
    assert_eq!(it.store.delete(&uri, &other_etag()).await, Ok(Outcome::Unmet));
    assert_eq!(it.store.delete(&uri, &object.etag).await, Ok(Outcome::Done));
    assert_eq!((it.text(&uri).await, it.store.exists(&uri).await), (None, Ok(false)));
    assert_eq!(it.list(Cursor::Start, Depth::All).await.0, [""; 0]);
}

async fn deletes_no_missing_object(it: Bench) {
    assert_eq!(it.store.delete(&it.folder.join("never"), &other_etag()).await, Ok(Outcome::Gone));
}

async fn copies_a_version(it: Bench) {
    let ((uri, first), copy) = (it.create("a", "first").await, it.vault.join("a"));
    it.put(&uri, "second", Some(&first.etag)).await;
    assert_eq!(it.store.copy(&uri, Pin::Version(&first.version.unwrap()), &copy).await, Ok(Outcome::Done));
    assert_eq!(it.text(&copy).await.unwrap(), "first");

    let of_another_key = it.create("b", "other").await.1.version.unwrap();
    assert_eq!(it.store.copy(&uri, Pin::Version(&of_another_key), &it.vault.join("b")).await, Ok(Outcome::Gone));
}

async fn copies_only_the_etag_given(it: Bench) {
    let ((uri, object), copy) = (it.create("a", "first").await, it.vault.join("a"));
    assert_eq!(it.store.copy(&uri, Pin::ETag(&other_etag()), &copy).await, Ok(Outcome::Gone));
    assert_eq!(it.text(&copy).await, None);
    assert_eq!(it.store.copy(&uri, Pin::ETag(&object.etag), &copy).await, Ok(Outcome::Done));
}

async fn copies_only_to_a_free_key(it: Bench) {
    let ((uri, object), taken) = (it.create("a", "first").await, it.vault.join("a"));
    it.put(&taken, "earlier", None).await;
    assert_eq!(it.store.copy(&uri, Pin::ETag(&object.etag), &taken).await, Ok(Outcome::Unmet));
    assert_eq!(it.text(&taken).await.unwrap(), "earlier");
}

async fn copies_no_delete_marker(it: Bench) {
    let (uri, object) = it.create("a", "first").await;
    it.store.delete(&uri, &object.etag).await.unwrap();
    assert_eq!(it.store.copy(&uri, Pin::ETag(&object.etag), &it.vault.join("a")).await, Ok(Outcome::Gone));
}

async fn keeps_the_encryption(it: Bench) {
    let (uri, kms) =
        (it.folder.join("a"), Encryption { algorithm: Some("aws:kms".into()), kms_key: Some(KMS_KEY.into()) });
    assert_eq!(it.store.put(&uri, Put { encryption: Some(&kms), ..Put::new("first") }).await, Ok(Outcome::Done));
    assert_eq!(it.store.get(&uri, 0).await.unwrap().unwrap().encryption, kms);
}

async fn takes_any_key_literally(it: Bench) {
    // In UTF-8 byte order, where the last two would change places in UTF-16.
    let names = ["%2F", "A", "a b", "a&<b>", "a+b", "a//b", "a?b#c", "p=a%3Db/é", "tab\t", "\u{ff5e}", "\u{1f600}"];
    for name in names.iter().rev() {
        let (uri, object) = it.create(name, "rows").await;
        assert_eq!(
            it.store.copy(&uri, Pin::ETag(&object.etag), &it.vault.join(name)).await,
            Ok(Outcome::Done),
            "{name}"
        );
    }
    assert_eq!(it.list(Cursor::Start, Depth::All).await.0, names);
    assert_eq!(it.list(Cursor::After(it.folder.join("a+b").key().into()), Depth::All).await.0, names[5..]);
}

async fn lists_in_pages(it: Bench) {
    let names = Vec::from_iter((0..1003).map(|number| format!("{number:04}")));
    for name in &names {
        it.put(&it.folder.join(name), "", None).await;
    }
    let (first, page) = it.list(Cursor::Start, Depth::All).await;
    let (rest, last) = it.list(page.next.unwrap(), Depth::All).await;
    assert_eq!((&first[..], &rest[..], last.next), (&names[..1000], &names[1000..], None));

    let (few, page) = it.list(Cursor::Few(it.folder.key().into(), 2), Depth::All).await;
    assert_eq!((few.len(), page.next.is_some()), (2, true));
    let (between, page) = it.list(Cursor::After(it.folder.join("0002-missing").key().into()), Depth::All).await;
    assert_eq!((&between[..], page.next), (&names[3..], None));
}

async fn lists_folders(it: Bench) {
    for name in ["a", "b +/1", "b +/2/3", "c/1", "d"] {
        it.create(name, "").await;
    }
    let (files, page) = it.list(Cursor::Start, Depth::Folder).await;
    assert_eq!(files, ["a", "d"]);
    assert_eq!(page.folders, ["b +/", "c/"].iter().map(|name| it.folder.join(name)).collect_vec());
}

async fn lists_versions(it: Bench) {
    let (uri, first) = it.create("a", "first").await;
    it.put(&uri, "second", Some(&first.etag)).await;
    let (deleted, object) = it.create("b", "first").await;
    it.store.delete(&deleted, &object.etag).await.unwrap();

    let (names, page) = it.list(Cursor::Start, Depth::Versions).await;
    assert_eq!(names, ["a", "a", "b"]);
    let is_latest = Vec::from_iter(page.files.iter().map(|file| file.version.as_ref().unwrap().is_latest));
    assert_eq!((is_latest, page.delete_markers), (vec![true, false, false], vec![deleted]));
    assert_eq!(page.files[1].etag, first.etag);
    assert_eq!(page.files[1].version.as_ref().map(|version| &version.id), first.version.as_ref());

    it.put(&it.vault.join("a"), "", None).await;
    let unversioned = it.store.list(&it.vault, &Cursor::Start, Depth::Versions).await.unwrap();
    assert!(!unversioned.files[0].is_versioned());

    it.store.delete(&it.vault.join("a"), &unversioned.files[0].etag).await.unwrap();
    let emptied = it.store.list(&it.vault, &Cursor::Start, Depth::Versions).await.unwrap();
    assert_eq!((emptied.files, emptied.delete_markers), (vec![], vec![]));
}

async fn lists_versions_in_pages(it: Bench) {
    let (uri, object) = it.create("a", "same").await;
    for _ in 0..2 {
        it.put(&uri, "same", Some(&object.etag)).await;
    }
    it.create("b", "").await;
    let (first, page) = it.list(Cursor::Few(it.folder.key().into(), 2), Depth::Versions).await;
    let (rest, last) = it.list(page.next.unwrap(), Depth::Versions).await;
    assert_eq!(([first, rest].concat(), last.next), (["a", "a", "a", "b"].map(String::from).into(), None));
    assert_eq!(it.list(Cursor::After(uri.key().into()), Depth::Versions).await.0, ["b"]);
}

async fn encodes_the_keys_of_versions(it: Bench) {
    it.create("a +é%2F", "").await;
    assert_eq!(it.list(Cursor::Start, Depth::Versions).await.0, ["a +é%2F"]);
}

async fn marks_a_restore(it: Bench) {
    let (uri, forgery) = it.create("a", "forged").await;
    let fingerprint = forgery.fingerprint();
    let put = Put { replaces: Some(&forgery.etag), restores_over: Some(&fingerprint), ..Put::new("genuine") };
    assert_eq!(it.store.put(&uri, put).await, Ok(Outcome::Done));
    let restored = it.store.get(&uri, 0).await.unwrap().unwrap();
    assert_eq!((forgery.restored_over, restored.restored_over), (None, Some(fingerprint)));
}

async fn names_the_owner(it: Bench) {
    let (uri, object) = it.create("ab", "first").await;
    let owner = it.store.acl_owner(uri.bucket()).await.unwrap().unwrap();
    assert_eq!(it.store.owner(&uri).await, Ok(Some((object.etag, owner))));
    assert_eq!(it.store.owner(&it.folder.join("a")).await, Ok(None), "a longer key is another object");
}
