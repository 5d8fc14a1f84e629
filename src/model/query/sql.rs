//! Where a statement writes, read from its tokens so that comments and literals cannot mislead.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::model::uri::S3Uri;

const WRITE_NO_RESULT: [&str; 6] = ["UPDATE", "DELETE", "MERGE", "OPTIMIZE", "VACUUM", "COPY"];

/// What a statement's text says of its output.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Statement {
    Ctas {
        table: String,
        /// The locations in its `WITH` clause, or `None` if one is more than a literal.
        locations: Option<Vec<S3Uri>>,
        iceberg: bool,
    },
    Unload {
        location: Option<S3Uri>,
        partitioned: bool,
    },
    Insert {
        table: String,
    },
    /// It changes an Iceberg table, or is DuckDB's `COPY`. Athena may name a result for it, and writes none.
    WritesNoResult,
    Other,
}

/// Trino's lexical rules. Unlike those of sqlparser's generic dialect, its comments do not nest.
#[derive(Debug)]
struct Trino;

impl Dialect for Trino {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }
}

impl Statement {
    pub(crate) fn read(sql: &str) -> Self {
        // Trino ends a `--` comment at a lone CR too.
        let Ok(mut tokens) = Tokenizer::new(&Trino, &sql.replace('\r', "\n")).tokenize() else { return Self::Other };
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        let parts = parts(&tokens);
        let after = |keyword| parts.iter().position(|part| is(part, keyword)).map(|at| &parts[at + 1..]);
        match parts.first() {
            Some(first) if is(first, "CREATE") => after("TABLE").and_then(ctas),
            Some(first) if is(first, "UNLOAD") => after("TO").map(unload),
            Some(first) if is(first, "INSERT") => after("INTO").map(|rest| Self::Insert { table: name(rest) }),
            Some(first) if WRITE_NO_RESULT.iter().any(|keyword| is(first, keyword)) => Some(Self::WritesNoResult),
            _ => None,
        }
        .unwrap_or(Self::Other)
    }
}

/// One token, or a whole bracketed group.
type Part<'a> = &'a [Token];

fn parts(tokens: &[Token]) -> Vec<Part<'_>> {
    let mut depth = 0_usize;
    let ends_a_part = |token: &Token| {
        match token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    };
    tokens.split_inclusive(ends_a_part).collect()
}

fn is(part: Part, keyword: &str) -> bool {
    matches!(part, [Token::Word(word)] if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

fn ctas(rest: &[Part]) -> Option<Statement> {
    let head = &rest[..rest.iter().position(|part| is(part, "AS"))?];
    let table = name(if head.first().is_some_and(|part| is(part, "IF")) { head.get(3..)? } else { head });
    let properties = properties(head);
    let named = |names: &'static [&str]| properties.iter().filter(|(name, _)| names.contains(&name.as_str()));
    Some(Statement::Ctas {
        locations: named(&["external_location", "location"]).map(|(_, value)| S3Uri::folder((*value)?)).collect(),
        iceberg: named(&["table_type", "type"])
            .any(|(_, value)| value.is_some_and(|text| text.eq_ignore_ascii_case("iceberg"))),
        table,
    })
}

fn unload(rest: &[Part]) -> Statement {
    let target = rest.split(|part| is(part, "WITH") || matches!(part, [Token::SemiColon])).next().unwrap_or_default();
    Statement::Unload {
        location: literal(target).and_then(S3Uri::folder),
        partitioned: properties(rest).iter().any(|(name, _)| name == "partitioned_by"),
    }
}

/// The properties of the first `WITH (…)`: each name in lower case, and its value if that is a plain string.
fn properties<'a>(clauses: &[Part<'a>]) -> Vec<(String, Option<&'a str>)> {
    let list = clauses.iter().skip_while(|part| !is(part, "WITH")).nth(1);
    let Some([Token::LParen, inner @ .., Token::RParen]) = list.copied() else { return Vec::new() };
    let property = |property: &[Part<'a>]| match property {
        [[Token::Word(name)], _equals, value @ ..] => Some((name.value.to_lowercase(), literal(value))),
        [[Token::SingleQuotedString(name)], _equals, value @ ..] => Some((name.to_lowercase(), literal(value))),
        _ => None,
    };
    parts(inner).split(|part| matches!(part, [Token::Comma])).filter_map(property).collect()
}

fn literal<'a>(value: &[Part<'a>]) -> Option<&'a str> {
    match value {
        [[Token::SingleQuotedString(text)]] => Some(text),
        _ => None,
    }
}

/// The dotted name that `parts` starts with.
fn name(mut parts: &[Part]) -> String {
    let mut name = String::new();
    while let [[Token::Word(word)], rest @ ..] = parts {
        name += &word.value;
        let [[Token::Period], rest @ ..] = rest else { break };
        name.push('.');
        parts = rest;
    }
    name
}
