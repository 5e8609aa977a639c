//! The clock is paused, so these count the watch's own time and not the machine's.

use std::fs::rename;
use std::os::unix::fs::symlink;

use tokio::time::{sleep, timeout};

use super::*;

fn text(server: &str) -> String {
    format!("version: 1\nservers: {{{server}: {{command: x, tools: []}}}}\n")
}

/// The last server's name, or the error, if either comes within half a second.
async fn next(watch: &mut Watch) -> Option<String> {
    Some(
        match timeout(Duration::from_millis(500), watch.changed())
            .await
            .ok()?
        {
            Ok(policy) => policy.servers().last().unwrap().name.clone(),
            Err(error) => error.to_string(),
        },
    )
}

#[tokio::test(start_paused = true)]
async fn each_way_of_replacing_the_file_is_seen_once() {
    let desk = Desk::new(SERVER);
    let mut watch = watch(&desk.policy());
    assert_eq!(next(&mut watch).await, None);

    desk.write("conf/policy.yaml", &text("rewritten"));
    assert_eq!(next(&mut watch).await.unwrap(), "rewritten");
    desk.write("conf/new", &text("renamed"));
    rename(desk.path("conf/new"), desk.path("conf/policy.yaml")).unwrap();
    assert_eq!(next(&mut watch).await.unwrap(), "renamed");

    std::fs::remove_file(desk.path("conf/policy.yaml")).unwrap();
    assert!(next(&mut watch).await.unwrap().starts_with("cannot read"));
    symlink("..data/policy.yaml", desk.path("conf/policy.yaml")).unwrap();
    for swap in ["first", "again"] {
        desk.write(&format!("conf/..{swap}/policy.yaml"), &text(swap));
        symlink(format!("..{swap}"), desk.path("conf/..data_tmp")).unwrap();
        rename(desk.path("conf/..data_tmp"), desk.path("conf/..data")).unwrap();
        assert_eq!(next(&mut watch).await.unwrap(), swap);
    }
    assert_eq!(next(&mut watch).await, None);
    watch.force();
    assert_eq!(next(&mut watch).await.unwrap(), "again");
}

#[tokio::test(start_paused = true)]
async fn includes_and_the_lock_file_are_followed_even_after_an_error() {
    let desk = Desk::new(SERVER);
    let mut watch = watch(&desk.policy());
    desk.write("conf/policy.yaml", "version: 1\ninclude: ['teams/*.yaml']");
    assert!(next(&mut watch).await.unwrap().contains("cannot list"));
    desk.write("conf/teams/a.yaml", &text("added"));
    assert_eq!(next(&mut watch).await.unwrap(), "added");
    desk.write("conf/policy.lock", "{");
    assert!(
        next(&mut watch)
            .await
            .unwrap()
            .contains("not a valid lock file")
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_is_loaded_only_once_it_stops_changing() {
    let desk = Desk::new(SERVER);
    let mut watch = watch(&desk.policy());
    let slowly = async {
        let text = text("whole");
        for length in 0..=text.len() {
            desk.write("conf/policy.yaml", &text[..length]);
            sleep(Duration::from_millis(150)).await;
        }
    };
    let (policy, ()) = tokio::join!(watch.changed(), slowly);
    assert!(policy.unwrap().server("whole").is_some());
}
