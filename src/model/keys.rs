//! The keys that Athena writes. No other module knows how they are named.
//!
//! | key, under the result location          | holds                                            |
//! |-----------------------------------------|--------------------------------------------------|
//! | `<query id>.csv`, `<query id>.txt`      | the rows of a SELECT, or the output of DDL       |
//! | the same with `.metadata` added         | the types of its columns                         |
//! | `[tables/]<query id>-manifest.csv`      | the manifest; that of a CTAS is under `tables/`  |
//! | `[tables/]<query id>.metadata`          | the metadata of a statement that names a manifest |
//! | `tables/<query id>/…<engine id>…`       | the data files of a CTAS with no other location  |

use super::query::{EngineId, QueryId};
use super::uri::{S3Uri, file_name};

pub(crate) const MANIFEST_SUFFIX: &str = "-manifest.csv";
const METADATA_SUFFIX: &str = ".metadata";
const SELECT_RESULT_SUFFIXES: [&str; 2] = [".csv", ".txt"];
const CTAS_FOLDER: &str = "/tables/";

/// What an object is, going by its key alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum KeyType {
    /// Any `*-manifest.csv`, even one whose name is no query id.
    Manifest,
    SelectResult(QueryId),
    /// The `.metadata` beside a result. Athena writes one even when an INSERT writes no manifest.
    Metadata(QueryId),
    /// A file with an engine id in its name.
    DataFile,
    Other,
}

impl KeyType {
    pub(crate) fn of(uri: &S3Uri) -> Self {
        if is_manifest(uri) {
            return Self::Manifest;
        }
        // Inside the folder of a CTAS, a reader of the table takes any file for data.
        if let Some(named) = Self::named_after_a_query(uri.file_name())
            && table_folder_name(uri.as_str()).is_none()
        {
            return named;
        }
        if EngineId::of(uri.as_str()).is_some() { Self::DataFile } else { Self::Other }
    }

    fn named_after_a_query(name: &str) -> Option<Self> {
        let (stem, suffix) = name.split_at(name.find('.')?);
        let id = QueryId::parse(stem)?;
        match suffix.strip_suffix(METADATA_SUFFIX) {
            Some(rest) => (rest.is_empty() || SELECT_RESULT_SUFFIXES.contains(&rest)).then_some(Self::Metadata(id)),
            None => SELECT_RESULT_SUFFIXES.contains(&suffix).then_some(Self::SelectResult(id)),
        }
    }
}

pub(crate) fn is_manifest(uri: &S3Uri) -> bool {
    uri.as_str().ends_with(MANIFEST_SUFFIX)
}

pub(crate) fn is_select_result(uri: &S3Uri) -> bool {
    matches!(KeyType::of(uri), KeyType::SelectResult(_))
}

/// The query that a manifest or a SELECT result is named after. Only the file name counts: a prefix can hold a UUID too.
pub(crate) fn query_id(uri: &S3Uri) -> Option<QueryId> {
    let name = uri.file_name();
    let mut suffixes = [MANIFEST_SUFFIX].into_iter().chain(SELECT_RESULT_SUFFIXES);
    QueryId::parse(suffixes.find_map(|suffix| name.strip_suffix(suffix))?)
}

/// The `.metadata` object beside a manifest or a SELECT result.
pub(crate) fn metadata_of(result: &S3Uri) -> Option<S3Uri> {
    let stem = result.as_str().strip_suffix(MANIFEST_SUFFIX).unwrap_or(result.as_str());
    S3Uri::parse(&[stem, METADATA_SUFFIX].concat())
}

/// `<OutputLocation>/`, where a CTAS writes by default, if the key has the shape of a CTAS's manifest.
pub(crate) fn table_folder(manifest: &S3Uri) -> Option<S3Uri> {
    S3Uri::folder(manifest.as_str().strip_suffix(MANIFEST_SUFFIX)?).filter(is_table_folder)
}

/// Whether this is `…/tables/<query id>/`.
pub(crate) fn is_table_folder(folder: &S3Uri) -> bool {
    table_folder_name(folder.as_str()).is_some_and(|name| folder.as_str().ends_with(&format!("/{name}/")))
}

/// The query id in `…/tables/<query id>/…`, if `uri` is in such a folder.
fn table_folder_name(uri: &str) -> Option<&str> {
    let after_each = uri.rmatch_indices(CTAS_FOLDER).map(|(start, _)| &uri[start + CTAS_FOLDER.len()..]);
    after_each.filter_map(|rest| Some(rest.split_once('/')?.0)).find(|name| QueryId::is_valid(name))
}

/// The id that a data file's key shares with the keys of its query's other files. In the folder of a CTAS that is the
/// query id, which is known before the manifest is read. Elsewhere it is the engine id.
pub(crate) fn id_shared_by_files(file: &str) -> Option<&str> {
    let engine_id = EngineId::find_in(file)?;
    Some(table_folder_name(file).unwrap_or(engine_id))
}

/// `<folder><engine id>`, which all of a query's files in that folder start with. The files of a bucketed table have
/// the id at their end, and for them this is the whole folder.
pub(crate) fn prefix_of_its_query(file: &str) -> &str {
    let name = file_name(file);
    let folder_length = file.len() - name.len();
    match EngineId::of(name) {
        Some(id) if name.starts_with(id.as_str()) => &file[..folder_length + id.as_str().len()],
        _ => &file[..folder_length],
    }
}

/// Whether Athena passes over a file or folder of this name when it reads a table. An empty name is a folder's marker.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.is_empty() || starts_as_hidden(name) || name.ends_with("$folder$")
}

pub(crate) fn starts_as_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Whether a file of this name is hidden, or is one that Athena puts in a result location for another purpose.
pub(crate) fn is_no_data_file(name: &str) -> bool {
    is_hidden(name)
        || name.ends_with(METADATA_SUFFIX)
        || name.ends_with(MANIFEST_SUFFIX)
        || KeyType::named_after_a_query(name).is_some()
}

/// Athena's names as the patterns of an IAM policy, in which `?` is any one character. Each goes after a location.
pub(crate) mod patterns {
    use super::{MANIFEST_SUFFIX, METADATA_SUFFIX, SELECT_RESULT_SUFFIXES};

    /// The folder in which Athena puts what a CTAS writes.
    pub(crate) const TABLES: &str = "tables/";
    const QUERY_ID: &str = "????????-????-????-????-????????????";
    /// Without the century this would match names such as `country_region_codes_large.csv`.
    const ENGINE_ID: &str = "20??????_??????_?????_?????";

    pub(crate) fn manifests() -> Vec<String> {
        vec![format!("*{MANIFEST_SUFFIX}")]
    }

    pub(crate) fn data_files() -> Vec<String> {
        vec![format!("*{ENGINE_ID}*")]
    }

    /// SELECT results and every `.metadata`. The query id must start the name, so `export-<uuid>.csv` is no match.
    pub(crate) fn results_and_metadata() -> Vec<String> {
        let any_metadata = METADATA_SUFFIX.replace('.', ".*");
        let suffixes = SELECT_RESULT_SUFFIXES.into_iter().chain([any_metadata.as_str()]);
        suffixes.flat_map(|suffix| [format!("{QUERY_ID}{suffix}"), format!("*/{QUERY_ID}{suffix}")]).collect()
    }

    /// A manifest in this very folder, and not in one below it.
    pub(crate) fn manifest_here() -> String {
        format!("{QUERY_ID}{MANIFEST_SUFFIX}")
    }

    /// After `TABLES`: the files of any CTAS.
    pub(crate) fn ctas_files() -> String {
        format!("{QUERY_ID}/*")
    }
}

/// Keys that a made-up query could write under its result location, to try against a policy.
pub(crate) mod examples {
    use super::MANIFEST_SUFFIX;
    use super::patterns::TABLES;

    const QUERY_ID: &str = "0a1b2c3d-0000-4000-8000-000000000000";
    const ENGINE_ID: &str = "20270101_080000_00001_abcde";
    /// The console adds such a folder to the result location.
    const CONSOLE_FOLDER: &str = "Unsaved/2027/01/01/";

    pub(crate) fn ctas_manifest() -> String {
        format!("{TABLES}{QUERY_ID}{MANIFEST_SUFFIX}")
    }

    pub(crate) fn insert_manifest() -> String {
        format!("{QUERY_ID}{MANIFEST_SUFFIX}")
    }

    pub(crate) fn console_manifest() -> String {
        format!("{CONSOLE_FOLDER}{QUERY_ID}{MANIFEST_SUFFIX}")
    }

    pub(crate) fn data_file() -> String {
        format!("{TABLES}{QUERY_ID}/{ENGINE_ID}_{QUERY_ID}")
    }

    /// One key of each shape but a manifest's.
    pub(crate) fn other_keys() -> Vec<String> {
        let mut keys = vec![data_file(), format!("exports/000000_0_{QUERY_ID}_{ENGINE_ID}.gz")];
        keys.extend([".csv", ".txt", ".csv.metadata", ".metadata"].map(|suffix| format!("{QUERY_ID}{suffix}")));
        keys.push(format!("{CONSOLE_FOLDER}{QUERY_ID}.csv"));
        keys
    }
}
