//! What the arguments of `verify` ask about.

use std::io;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context as _, bail};
use itertools::Itertools;

use crate::model::table::TableName;
use crate::model::uri::S3Uri;
use crate::verify::{FolderTarget, Target};

/// Neighbours of one kind, which are verified together. Answers come in the order of the arguments.
pub(super) enum Group {
    Results(Vec<Target>),
    Folders(Vec<FolderTarget>),
}

struct Argument(Group);

impl FromStr for Argument {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if let Some(folder) = FolderTarget::folder(text) {
            return Ok(Self(Group::Folders(vec![folder])));
        }
        match text.parse() {
            Ok(target) => Ok(Self(Group::Results(vec![target]))),
            Err(error) if S3Uri::folder(text.trim()).is_some() && text.contains("://") => {
                bail!("{error}; a folder starts with s3:// and ends in /")
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn groups(arguments: &[String], tables: &[String], dbt: Option<&Path>) -> anyhow::Result<Vec<Group>> {
    if arguments.iter().chain(tables).filter(|argument| *argument == "-").count() > 1 {
        bail!("- is given twice, and standard input can be read only once");
    }
    let mut tables: Vec<TableName> = parse_all(tables, "table")?;
    if let Some(path) = dbt {
        tables.extend(super::dbt::tables_built(path)?);
    }
    let tables = tables.into_iter().unique().map(|name| Group::Folders(vec![FolderTarget::Table(name)]));
    let mut groups = Vec::new();
    for next in parse_all(arguments, "query")?.into_iter().map(|Argument(group)| group).chain(tables) {
        match (groups.last_mut(), next) {
            (Some(Group::Results(results)), Group::Results(more)) => results.extend(more),
            (Some(Group::Folders(folders)), Group::Folders(more)) => folders.extend(more),
            (_, next) => groups.push(next),
        }
    }
    Ok(groups)
}

/// `-` stands for the lines of standard input.
fn parse_all<T: FromStr<Err: Into<anyhow::Error>>>(arguments: &[String], what: &str) -> anyhow::Result<Vec<T>> {
    let parse = |text: &str| -> anyhow::Result<T> { text.parse::<T>().map_err(Into::into) };
    let mut parsed = Vec::new();
    for argument in arguments {
        if argument != "-" {
            parsed.push(parse(argument)?);
            continue;
        }
        let input = io::read_to_string(io::stdin()).context("standard input is not UTF-8 text")?;
        // The AWS CLI's `--output text` puts tabs between ids.
        for (number, line) in (1..).zip(input.trim_start_matches('\u{feff}').lines()) {
            for item in line.split(['\t', '\r']).filter(|item| !item.trim().is_empty()) {
                parsed.push(parse(item).with_context(|| format!("line {number} of standard input"))?);
            }
        }
    }
    // Success with nothing verified would let a pipeline go on after the step that lists the ids has failed.
    if parsed.is_empty() && !arguments.is_empty() {
        bail!("standard input names no {what}");
    }
    Ok(parsed)
}
