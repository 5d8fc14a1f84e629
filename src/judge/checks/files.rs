//! Are the data files as the query left them, and are they all listed?

use std::collections::HashMap;

use super::contents::omission;
use crate::judge::{Facts, Sealed};
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::query::Query;

pub(crate) fn of_files(facts: &Facts, query: &Query) -> Findings {
    let mut findings = Findings::default();
    if let Some(engine) = facts.touched {
        let engine = engine.as_str();
        findings.add(
            Check::ChangedFile,
            format!("an unlisted principal wrote a file with this query's engine id {engine}"),
        );
    }
    let (Some(survey), Some(manifest), Some(object)) = (&facts.survey, &facts.manifest, facts.object.known()) else {
        return findings;
    };
    let found = || survey.found(manifest).filter_map(|(uri, file)| Some((uri, file?)));
    findings.add_tally(Check::OmittedFile, &survey.omitted, |files| match survey.has_seen_enough() {
        true => format!("at least {} of the query's files are not listed", files.count),
        false => omission(files, files.count + found().count()),
    });
    findings.add_tally(Check::StrayFile, &survey.stray, |files| {
        format!("{} beside the query's, and not of its writing", files.files_are())
    });
    if survey.is_whole() {
        let gone = survey.found(manifest).filter(|(uri, file)| file.is_none() && query.may_have_written(uri));
        let gone: Tally = gone.map(|(uri, _)| uri).collect();
        findings.add_tally(Check::MissingFile, &gone, |files| format!("{} listed but gone", files.files_are()));
    }
    let (changed, how): (Tally, _) = match &facts.sealed {
        Some(Sealed::Same { files: None }) => return findings,
        Some(Sealed::Same { files: Some(sealed) }) => {
            let sealed: HashMap<_, _> = sealed.iter().map(|file| (&*file.uri, (&file.etag, file.size))).collect();
            let differs = found().filter(|(uri, file)| sealed.get(uri) != Some(&(&file.etag, file.size)));
            (differs.map(|(uri, _)| uri).collect(), "not as when the manifest was sealed")
        }
        _ => {
            let run = query.earliest()..=query.latest().min(object.modified);
            let outside = found().filter(|(_, file)| !run.contains(&file.modified));
            (outside.map(|(uri, _)| uri).collect(), "dated outside the query's run, or after the manifest")
        }
    };
    findings.add_tally(Check::ChangedFile, &changed, |files| format!("{} {how}", files.files_are()));
    findings
}
