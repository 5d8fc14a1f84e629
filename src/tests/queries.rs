use itertools::Itertools;

use crate::Time;
use crate::model::query::QueryState;
use crate::model::query::{EngineId, Execution, Query, QueryId, QueryStatus, StatementKind};

fn execution(sql: &str) -> Execution {
    Execution {
        id: QueryId::parse("c964e7a2-1111-4222-8333-444455556666").unwrap(),
        sql: sql.into(),
        catalog: None,
        substatement: None,
        workgroup: "primary".into(),
        state: QueryState::Succeeded,
        submitted: Time::UNIX_EPOCH,
        completed: Some(Time::UNIX_EPOCH),
        output_location: Some("s3://r/out".into()),
        manifest: Some("s3://r/out-manifest.csv".into()),
        encryption: None,
        kms_key: None,
        engine_version: None,
    }
}

pub(super) fn query(sql: &str) -> Query {
    ended(execution(sql))
}

fn ended(execution: Execution) -> Query {
    let QueryStatus::Ended(query) = execution.into() else { panic!("still running") };
    query
}

#[test]
#[rustfmt::skip]
fn output_locations() {
    let rows = [
        ("CREATE TABLE t AS SELECT 1", "s3://r/out/"),
        ("create table\"t\"with(external_location='s3://l/a')as select 1", "s3://l/a/ s3://r/out/"),
        ("CREATE TABLE IF NOT EXISTS d.t (a, b) COMMENT 'x' WITH (\"Location\" = 'S3A://l/a/') AS SELECT 1", "s3://l/a/ s3://r/out/"),
        ("CREATE TABLE t WITH (partitioned_by = ARRAY['a', 'location'], external_location = 's3://l/it''s/') AS SELECT 1", "s3://l/it's/ s3://r/out/"),
        ("CREATE TABLE t WITH (external_location = 's3://l//a/') AS SELECT 1", "s3://l/a/ s3://l//a/ s3://r/out/"),
        ("/* a /* b */ CREATE -- WITH (location = 's3://x/')\r TABLE t AS SELECT '\\', 1", "s3://r/out/"),
        ("CREATE TABLE t AS WITH location AS (SELECT 1) SELECT * FROM x WHERE external_location = 's3://x/'", "s3://r/out/"),
        ("CREATE TABLE t WITH (comment = 'external_location = ''s3://x/''') AS SELECT 1", "s3://r/out/"),
        ("CREATE TABLE t WITH (external_location = 's3://l/' || 'a/') AS SELECT 1", "shared"),
        ("CREATE TABLE t WITH (external_location = ?) AS SELECT 1", "shared"),
        ("UNLOAD (SELECT ') TO ''s3://x/''', INTERVAL '1' DAY TO SECOND) TO 's3://l/u' WITH (format = 'JSON');", "s3://l/u/"),
        ("UNLOAD (SELECT 1) TO 's3://l/u/' WITH (format = 'JSON', Partitioned_By = ARRAY['a'])", "s3://l/u/ shared"),
        ("UNLOAD (SELECT 1) TO ? WITH (format = 'JSON')", "shared"),
        ("INSERT INTO t SELECT 's3://x/'", "shared"),
        ("EXECUTE prepared USING 's3://x/'", "shared"),
        ("CREATE TABLE t AS SELECT 'unclosed", "shared"),
    ];
    for (sql, expected) in rows {
        let query = query(sql);
        let shared = (!query.exclusive).then_some("shared");
        assert_eq!(query.locations.iter().map(|it| it.as_str()).chain(shared).join(" "), expected, "{sql}");
    }
}

#[test]
fn kinds_and_tables() {
    let of = |sql, substatement: Option<&str>| {
        let query = ended(Execution { substatement: substatement.map(Into::into), ..execution(sql) });
        (query.kind, query.table.unwrap_or_default())
    };
    assert_eq!(of("CREATE TABLE IF NOT EXISTS d.\"a b\" AS SELECT 1", None), (StatementKind::Ctas, "d.a b".into()));
    assert_eq!(
        of("CREATE TABLE t WITH (table_type = 'iceberg') AS SELECT 1", None),
        (StatementKind::NoResult, "t".into())
    );
    assert_eq!(of("CREATE TABLE \"s3tablescatalog/b\".d.t AS SELECT 1", None).0, StatementKind::NoResult);
    assert_eq!(of("INSERT INTO d.t (a) SELECT 1", None), (StatementKind::Insert, "d.t".into()));
    assert_eq!(of("EXECUTE p", Some("UNLOAD")).0, StatementKind::Unload);
    assert_eq!(of("EXECUTE p", None).0, StatementKind::Unknown);
    assert_eq!(of("MERGE INTO t USING s ON true", Some("MERGE")).0, StatementKind::NoResult);
}

#[test]
fn the_sql_is_believed_before_the_substatement_type() {
    let kind = |sql| ended(Execution { substatement: Some("CREATE_TABLE_AS_SELECT".into()), ..execution(sql) }).kind;
    for sql in [
        "OPTIMIZE t REWRITE DATA USING BIN_PACK",
        "/* x */ vacuum t",
        "COPY (SELECT 1) TO 's3://l/x.parquet'",
        "CREATE TABLE t WITH (type = 'ICEBERG') AS SELECT 1",
    ] {
        assert_eq!(kind(sql), StatementKind::NoResult, "{sql}");
    }
    assert_eq!(kind("INSERT INTO t SELECT 1"), StatementKind::Insert);
}

#[test]
fn a_statement_with_no_manifest_has_a_result_only_if_it_writes_one() {
    let (own, other) = (execution("").id, "00000000-1111-4222-8333-444455556666");
    let of = |sql, substatement: &str, name: Option<String>| {
        let output_location = name.map(|name| format!("s3://r/{name}"));
        let query = ended(Execution {
            manifest: None,
            output_location,
            substatement: Some(substatement.into()),
            ..execution(sql)
        });
        (query.kind, query.reused_a_result())
    };
    assert_eq!(of("SELECT 1", "SELECT", Some(format!("{own}.csv"))), (StatementKind::Select, false));
    assert_eq!(of("SELECT 1", "SELECT", Some(format!("{other}.csv"))), (StatementKind::Select, true));
    assert_eq!(of("SHOW TABLES", "SHOW_TABLES", Some(format!("{own}.txt"))), (StatementKind::Select, false));
    assert_eq!(of("UPDATE t SET a = 1", "SELECT", Some(format!("{own}.csv"))), (StatementKind::NoResult, false));
    assert_eq!(of("EXECUTE p", "DELETE", Some(format!("{own}.csv"))), (StatementKind::NoResult, false));
    assert_eq!(of("SELECT 1", "SELECT", None), (StatementKind::NoResult, false));
    assert_eq!(of("SELECT 1", "SELECT", Some("rows.csv".into())), (StatementKind::Unknown, false));
}

#[test]
fn a_query_that_is_queued_again_has_not_ended() {
    let progress = QueryStatus::from(Execution { state: QueryState::Queued, ..execution("SELECT 1") });
    assert!(matches!(progress, QueryStatus::Running(_)));
}

#[test]
fn an_engine_id_is_read_from_the_file_name() {
    let id = "20261014_161839_00466_btbdp";
    for name in ["#_7e6b24d8.gz", "000000_0_7e6b24d8_#", "#_bucket-00000"] {
        let found = EngineId::of(&format!("s3://b/t/{}", name.replace('#', id))).unwrap();
        assert_eq!((found.as_str(), found.started().to_rfc3339().as_str()), (id, "2026-10-14T16:18:39+00:00"));
    }
    assert_eq!(EngineId::of(&format!("s3://b/{id}/data")), None);
}
