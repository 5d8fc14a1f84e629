//! The second promise: when `verify` exits with 0, it has returned the query's files, each with the ETag that the
//! query wrote. For a folder, each file is one that a listed caller's query wrote.

use itertools::Itertools;

use super::oracle::{Kept, Oracle, promise};
use super::truth::{Answer, Truth, body, etag};
use crate::model::object::DataFile;
use crate::model::report::{NotChecked, Verdict};
use crate::model::uri::S3Uri;
use crate::suite::world::{Course, STRANGER, uri};
use crate::verify::Status;

impl Oracle<'_> {
    pub fn readers_get_only_the_querys_rows(&self, truth: &Truth) -> Kept {
        let query = &truth.query;
        for answer in truth.answers.iter().filter(|answer| answer.reply.status == Status::Trusted) {
            let Answer { reply, .. } = answer;
            let has_result = !matches!(query.course, Course::Failed | Course::Foreign);
            promise!("2 trusted-query", has_result, "{answer:?}");
            if reply.report.no_manifest {
                promise!(
                    "2 wrote-none",
                    !query.writes_a_result() || self.limit_deleted_insert(truth, answer),
                    "{answer:?}"
                );
                continue;
            }
            let gaps = [NotChecked::Writer, NotChecked::FileWriters];
            promise!("2 all-checked", !gaps.iter().any(|gap| reply.report.not_checked.contains(gap)), "{answer:?}");
            let files = reply.report.files.as_ref().ok_or("2 trusted-files: there are none")?;
            let is_the_list = files.iter().map(|file| uri(&file.uri)).sorted().eq(query.files().into_iter().sorted());
            let list_is_excused = self.list_is_excused(truth, answer);
            promise!("2 trusted-list", is_the_list || list_is_excused, "{answer:?}");
            // A SELECT result has no seal, and goes by any listed writer of its one ETag.
            promise!(
                "2 trusted-caller",
                query.caller != STRANGER || query.is_select() || list_is_excused,
                "{answer:?}"
            );
            for file in files.iter().filter(|file| !is_genuine(truth, file)) {
                promise!("2 trusted-files", self.file_is_excused(truth, answer, file), "{file:?} in {answer:?}");
            }
        }
        Ok(())
    }

    /// A folder can hold the files of several queries, so each file is held against `all` of them.
    pub fn readers_of_a_folder_get_only_queries_rows(&self, truth: &Truth, all: &[Truth]) -> Kept {
        let folder = truth.query.location();
        let sharing = all.iter().filter(|other| other.query.location() == folder).collect_vec();
        for answer in truth.folder_answers.iter().filter(|answer| answer.reply.status == Status::Trusted) {
            let report = &answer.reply.report;
            promise!("2 folder-all-checked", report.not_checked == [NotChecked::Completeness], "{answer:?}");
            for file in report.files.as_ref().ok_or("2 folder-files: there are none")? {
                let accounts_for_it = |writer: &&Truth| {
                    let (query, at) = (&writer.query, uri(&file.uri));
                    let has_result = !matches!(query.course, Course::Failed | Course::Foreign);
                    let is_on_its_list = query.caller != STRANGER && query.files().contains(&at);
                    has_result
                        && writer.changes().any(|change| change.uri == at)
                        && (is_on_its_list || self.list_is_excused(writer, answer))
                        && (is_genuine(writer, file) || self.file_is_excused(writer, answer, file))
                };
                promise!("2 folder-files", sharing.iter().any(accounts_for_it), "{file:?} in {answer:?}");
            }
        }

        // Nothing changes during the last answer, so it must name all that a reader would find.
        let Some(last) = truth.folder_answers.last() else { return Ok(()) };
        let in_place = self.account.s3.under(&folder, "").map(|(key, _)| key.to_string()).collect_vec();
        if let Some(files) = &last.reply.report.files {
            promise!("2 folder-whole", files.iter().map(|file| &file.uri).eq(&in_place), "{last:?}");
        }
        let is_healthy =
            |writer: &&Truth| writer.by_others.is_empty() && writer.ran_once() && writer.is_trusted_at_last();
        if !in_place.is_empty() && sharing.iter().all(is_healthy) {
            promise!("5 genuine-folder-is-trusted", last.reply.status == Status::Trusted, "{last:?}");
        }
        Ok(())
    }

    fn list_is_excused(&self, truth: &Truth, answer: &Answer) -> bool {
        self.limit_passes_for_the_caller(truth, answer, &truth.query.manifest())
            || self.limit_another_listed_role(truth, answer)
            || self.limit_caller_supplies_a_manifest(truth)
    }

    fn file_is_excused(&self, truth: &Truth, answer: &Answer, file: &DataFile) -> bool {
        self.list_is_excused(truth, answer) && self.limit_file_of_an_excused_list(truth, answer, file)
            || self.limit_passes_for_the_caller(truth, answer, &uri(&file.uri))
            || self.limit_version_deleted_before_the_seal(truth, &uri(&file.uri))
    }

    /// The guard does not wait for proof, so a later report can withdraw its `trusted`.
    pub fn the_topic_vouches_only_for_a_seal(&self, truth: &Truth) -> Kept {
        let on_the_query = self.account.published.iter().filter(|it| it.report.uri() == Some(truth.query.manifest()));
        for published in on_the_query.filter(|it| it.report.verdict == Verdict::Trusted) {
            let report = &published.report;
            let sha256 = report.object.sha256.as_ref().ok_or("2 trusted-origin: no hash")?;
            let write = truth.manifest_writes().find(|write| truth.could_be_athenas(write, sha256));
            let has_result = !matches!(truth.query.course, Course::Failed | Course::Foreign);
            promise!("2 trusted-origin", write.is_some() && has_result, "{report:?}");

            let seal = report.seal.as_ref().ok_or("2 sealed-first: no seal")?;
            let is_stored =
                |uri: &S3Uri| self.account.s3.changes[..published.after_changes].iter().any(|it| it.uri == *uri);
            promise!("2 sealed-first", is_stored(&seal.manifest) && is_stored(&seal.files), "{report:?}");
            let files: Vec<DataFile> =
                serde_json::from_slice(&self.account.s3.current(&seal.files).unwrap().body).unwrap();
            let entries = String::from_utf8_lossy(body(write.unwrap()));
            promise!("2 every-file-checked", files.iter().map(|file| &file.uri).eq(entries.lines()), "{report:?}");

            let has_only_strangers = truth.tampering().all(|change| change.by == STRANGER);
            if has_only_strangers && !report.not_checked.contains(&NotChecked::FileWriters) {
                let is_right = |file: &DataFile| {
                    is_genuine(truth, file) || self.limit_version_deleted_before_the_seal(truth, &uri(&file.uri))
                };
                promise!("2 topic-files", files.iter().all(is_right), "{report:?}");
            }
        }
        Ok(())
    }
}

fn is_genuine(truth: &Truth, file: &DataFile) -> bool {
    truth.by_athena.iter().any(|write| write.uri.as_str() == file.uri && etag(write) == Some(&file.etag))
}
