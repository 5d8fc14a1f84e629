//! A table in the Glue Data Catalog.

use std::fmt;
use std::str::FromStr;

use super::text::clip;
use super::uri::S3Uri;

/// Athena's name for the account's own Glue Data Catalog.
const DEFAULT_CATALOG: &str = "awsdatacatalog";
const MAX_NAME_BYTES: usize = 255;

/// In lower case, as Glue keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableName {
    /// There is none for the account's own Glue Data Catalog.
    pub catalog: Option<String>,
    pub database: String,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a table's name of the form database.table")]
pub(crate) struct NotATableName(String);

/// What the catalog says of where a table's rows are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// A Hive table is all the files in these folders. The first is the table's own, and the rest its partitions'.
    Folders(Vec<S3Uri>),
    /// Its rows are not simply the files in some folders. This says why.
    NotCovered(String),
    NoSuchTable,
}

impl FromStr for TableName {
    type Err = NotATableName;

    /// Takes a name as SQL, dbt or `jq` writes it: `db.t`, `"awsdatacatalog"."db"."t"` or `"db.t"`.
    fn from_str(text: &str) -> Result<Self, NotATableName> {
        let bare = text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}').to_lowercase();
        // Athena allows no dot in the name of a catalog, a database or a table, so quotes never protect one.
        let parts: Vec<&str> = bare.split('.').map(|part| part.trim_matches(['"', '`', '\\'])).collect();
        let is_a_name = |part: &&str| {
            (1..=MAX_NAME_BYTES).contains(&part.len())
                && !part.contains(|it: char| it.is_control() || ",:".contains(it))
        };
        let (catalog, database, name) = match parts[..] {
            [database, name] | [DEFAULT_CATALOG, database, name] if parts.iter().all(is_a_name) => {
                (None, database, name)
            }
            [catalog, database, name] if parts.iter().all(is_a_name) => (Some(catalog.to_owned()), database, name),
            _ => return Err(NotATableName(clip(text, 200))),
        };
        Ok(Self { catalog, database: database.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(catalog) = &self.catalog {
            write!(out, "{catalog}.")?;
        }
        write!(out, "{}.{}", self.database, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_taken_as_people_and_tools_write_it() {
        let forms =
            ["db.t", " DB.T\r", "\u{feff}\"db.t\"", "`db`.`t`", r#""AwsDataCatalog"."db"."t""#, r#""\"db\".\"t\"""#];
        for form in forms {
            assert_eq!(form.parse::<TableName>().unwrap().to_string(), "db.t", "{form}");
        }
        let elsewhere: TableName = r#""s3tablescatalog/b"."db"."t""#.parse().unwrap();
        assert_eq!(elsewhere.catalog.as_deref(), Some("s3tablescatalog/b"));
        for bad in ["", "t", "db.", ".t", "a.b.c.d", "db.a,db.b", "s3://lake.example/t/"] {
            assert!(bad.parse::<TableName>().is_err(), "{bad}");
        }
    }
}
