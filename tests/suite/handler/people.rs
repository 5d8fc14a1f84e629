//! Who wrote, as IAM tells it, and how often people hear of it.

use crate::config::WRITERS;
use crate::guard::Handled;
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
    for (mishap, reports, failed) in [(Mishap::Outage, &[][..], 1), (Mishap::Denial, &["untrusted cannot-verify"], 0)] {
        let world = World::new();
        world.aws.fail(mishap, |call| call.op == Op::Iam);
        let handled = world.handle([&world.ctas().await.1]).await;
        assert_eq!(gist(&handled.reports), reports);
        assert_eq!(handled.failed.len(), failed);
    }
}

#[tokio::test(start_paused = true)]
async fn iams_failure_does_not_stop_a_writer_who_is_listed_by_id() {
    for mishap in [Mishap::Outage, Mishap::Denial] {
        let world = World::new().with(WRITERS, "AROAPIPELINEEXAMPLE");
        world.aws.fail(mishap, |call| call.op == Op::Iam);
        assert_eq!(gist(&world.handle([&world.ctas().await.1]).await.reports), ["trusted"]);
    }
}

#[tokio::test(start_paused = true)]
async fn five_alike_alerts_go_out_in_five_minutes_whatever_the_session_name() {
    let world = World::new();
    let sessions = || (0..12).map(|number| format!("{STRANGER}{number}"));
    let held_back = || Vec::from_iter(world.published(ALERTS).iter().map(|alert| alert.more_held_back));
    write_as(&world, sessions()).await;
    assert_eq!(held_back(), [false, false, false, false, true]);
    assert_eq!(world.published(VERDICTS).len(), 12);
    assert!(world.aws.account().published.iter().all(|it| it.has_email == (it.topic == ALERTS)));

    write_as(&world, [new_role(0)]).await;
    assert_eq!(held_back().len(), 6, "another principal is another group");
    sleep(seconds(300)).await;
    write_as(&world, sessions()).await;
    assert_eq!(held_back().len(), 11);
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_was_not_sent_does_not_count() {
    let world = World::new();
    world.aws.fail(Mishap::Outage, |call| call.target == ALERTS);
    assert_eq!(write_as(&world, [STRANGER; 5]).await.failed.len(), 5);
    world.aws.recover();
    world.drain().await;
    assert_eq!(world.published(ALERTS).len(), 5);
}
