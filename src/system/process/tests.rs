use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

fn shell(script: &str) -> Spawned {
    let args = ["-c".into(), script.into()];
    spawn(
        "test",
        "sh",
        &args,
        Path::new("/"),
        [("GIVEN", "yes")],
        false,
    )
    .unwrap()
}

async fn rest_of(mut stdout: ChildStdout) -> String {
    let mut output = String::new();
    stdout.read_to_string(&mut output).await.unwrap();
    output
}

#[tokio::test]
async fn a_child_sees_only_the_safe_list_and_what_it_is_given() {
    let child = shell("env");
    let output = rest_of(child.stdout).await;
    let set_by_sh = ["PWD", "OLDPWD", "SHLVL", "_"];
    let others = output.lines().filter(|line| {
        let name = line.split('=').next().unwrap();
        !is_inherited(name.as_ref()) && !set_by_sh.contains(&name)
    });
    assert_eq!(others.collect::<Vec<_>>(), ["GIVEN=yes"]);
}

#[tokio::test]
async fn an_exit_names_the_status_and_the_last_line_after_a_flood() {
    crate::redact::learn("child", "a-child-secret");
    let child = shell(
        "head -c 1048576 /dev/zero >&2; printf '\\nbad a-child-secret\\n\\n' >&2; echo out; exit 7",
    );
    assert_eq!(
        *child.process.exited().await,
        "exited with status 7; its last line on stderr: bad [REDACTED:postern:child]"
    );
    assert_eq!(rest_of(child.stdout).await, "out\n");
}

#[tokio::test]
async fn stopping_first_closes_stdin() {
    let mut child = shell("cat");
    child.stdin.write_all(b"echo").await.unwrap();
    child.stdout.read_exact(&mut [0; 4]).await.unwrap();
    child.process.stop().await;
    assert_eq!(*child.process.exited().await, "exited with status 0");
    assert!(child.stdin.write_all(b"more").await.is_err());
}

#[tokio::test]
async fn stopping_kills_a_grandchild_that_ignores_term_and_frees_a_blocked_writer() {
    let mut child = shell("trap '' TERM; sleep 600 & echo; wait");
    child.stdout.read_u8().await.unwrap();
    let flood = vec![0; 1 << 20];
    let (written, ()) = tokio::join!(child.stdin.write_all(&flood), child.process.stop());
    assert!(written.is_err());
    assert_eq!(*child.process.exited().await, "was ended by signal 9");
    // The grandchild shares stdout, so its end shows that both are gone.
    assert_eq!(rest_of(child.stdout).await, "");
}

#[tokio::test]
async fn an_exit_takes_the_rest_of_the_group_with_it() {
    let child = shell("sleep 600 & echo left");
    assert_eq!(rest_of(child.stdout).await, "left\n");
}

#[tokio::test]
async fn a_failed_start_names_its_cause() {
    let error = |program, cwd| spawn("test", program, &[], Path::new(cwd), [], false).err();
    let no_program = error("postern-no-such-program", "/");
    assert!(matches!(no_program, Some(SpawnError::NoProgram(_))));
    let no_folder = error("sh", "/postern-no-such-folder");
    assert!(matches!(no_folder, Some(SpawnError::NoFolder(..))));
}
