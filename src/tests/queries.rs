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
        (StatementKind::NoManifest, "t".into())
    );
    assert_eq!(of("CREATE TABLE \"s3tablescatalog/b\".d.t AS SELECT 1", None).0, StatementKind::NoManifest);
    assert_eq!(of("INSERT INTO d.t (a) SELECT 1", None), (StatementKind::Insert, "d.t".into()));
    assert_eq!(of("EXECUTE p", Some("UNLOAD")).0, StatementKind::Unload);
    assert_eq!(of("EXECUTE p", None).0, StatementKind::Unknown);
    assert_eq!(of("MERGE INTO t USING s ON true", Some("MERGE")).0, StatementKind::NoManifest);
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
