//! Who wrote, as IAM tells it.

use crate::config::WRITERS;
use crate::guard::Handled;
use crate::model::check::Check;
use tokio::time::sleep;

use crate::suite::fake::{Mishap, Op};
use crate::suite::world::*;

async fn write_as(world: &World, principals: impl IntoIterator<Item = impl AsRef<str>>) -> Handled {
    let file = uri("s3://results/athena/notes.txt");
    world.handle(&Vec::from_iter(principals.into_iter().map(|who| world.put(who.as_ref(), &file, "")))).await
}

fn refreshes(world: &World) -> usize {
    world.aws.account().calls.iter().filter(|call| call.op == Op::Iam).count()
}

fn new_role(number: usize) -> String {
    format!("AWS:AROANEW{number:08}:session")
}

#[tokio::test(start_paused = true)]
async fn a_recreated_role_is_no_stranger() {
    let world = World::new().warm().await;
    world.aws.account().principals[0].0 = "AROANEW00000000".into();
    assert_eq!(write_as(&world, [&new_role(0), PIPELINE]).await.reports, []);
    assert_eq!(refreshes(&world), 2);
}

#[tokio::test(start_paused = true)]
async fn one_refresh_serves_a_batch_of_strangers_for_five_minutes() {
    let world = World::new().warm().await;
    for (pause, expected) in [(0, 2), (200, 2), (200, 3)] {
        sleep(seconds(pause)).await;
        assert_eq!(gist(&write_as(&world, (0..10).map(new_role)).await.reports), ["untrusted unlisted-writer"; 10]);
        assert_eq!(refreshes(&world), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_new_ids_is_put_off_and_a_known_writer_is_not() {
    let world = World::new().warm().await;
    let mut put_off = 0;
    for number in 0..60 {
        let handled = write_as(&world, [new_role(number)]).await;
        assert_eq!(handled.reports.len() + handled.failed.len(), 1, "what is put off is not called unlisted");
        put_off += handled.failed.len();
    }
    assert!((30..=33).contains(&refreshes(&world)), "{} refreshes", refreshes(&world));
    assert!(put_off > 20);
    let handled = write_as(&world, [PIPELINE]).await;
    assert_eq!((handled.reports.len(), handled.failed.len()), (0, 0));

    world.drain().await;
    assert_eq!(gist(&world.published(VERDICTS)), ["untrusted unlisted-writer"; 60]);
}

#[tokio::test(start_paused = true)]
async fn iams_failure_never_makes_a_writer_unlisted() {
    for mishap in [Mishap::Outage, Mishap::Denial] {
        let world = World::new();
        world.aws.fail(mishap, |call| call.op == Op::Iam);
        let handled = world.third_delivery(&world.ctas().await.1).await;
        assert_eq!((gist(&handled.reports), handled.failed.len()), (vec!["untrusted cannot-verify".into()], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_new_ids_does_not_hold_up_a_restore() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    for number in 0..60 {
        write_as(&world, [new_role(number)]).await;
    }
    world.handle([&world.put(&new_role(60), &query.manifest(), FORGERY)]).await;
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
}

#[tokio::test(start_paused = true)]
async fn planted_manifests_cannot_spend_athenas_quota() {
    let world = World::new().warm().await;
    let plant = |serial| Query { serial, ..Query::new(&world, Statement::Ctas, 0) }.manifest();
    let mut writes = Vec::from_iter((1000..1300).map(|serial| world.put(STRANGER, &plant(serial), FORGERY)));
    writes.push(world.ctas().await.1);
    let calls = world.aws.calls_of(world.handle(&writes)).await;
    assert!(calls.iter().filter(|call| call.op == Op::Athena).count() < 100);
    let delays = std::collections::BTreeSet::from_iter(world.aws.account().queue.retry_delays.clone());
    assert!(delays.len() > 10, "the rest do not all come back at once");
    assert!(gist(&world.published(VERDICTS)).contains(&"trusted".into()));

    world.drain().await;
    let unknown = world.published(VERDICTS).into_iter().filter(|report| report.has(Check::UnknownQuery));
    assert_eq!(unknown.count(), 300);
}

#[tokio::test(start_paused = true)]
async fn iams_failure_does_not_stop_a_writer_who_is_listed_by_id() {
    for mishap in [Mishap::Outage, Mishap::Denial] {
        let world = World::new().with(WRITERS, "AROAPIPELINEEXAMPLE");
        world.aws.fail(mishap, |call| call.op == Op::Iam);
        assert_eq!(gist(&world.handle([&world.ctas().await.1]).await.reports), ["trusted"]);
    }
}
