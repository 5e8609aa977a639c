use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::policy::{CredentialSource, Setting};
use crate::redact::Redact;

fn defined(source: CredentialSource) -> Credential {
    Credential {
        name: "key".into(),
        source,
        redact: true,
    }
}

fn script(folder: &Path, script: &str) -> Credential {
    defined(CredentialSource::Command {
        argv: vec!["sh".into(), "-c".into(), script.into()],
        cwd: folder.into(),
        ttl: Duration::from_secs(300),
    })
}

async fn pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_file_is_tidied_and_followed_as_it_rotates() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("token");
    let setting = Setting::Secret {
        prefix: "Bearer ".into(),
        credential: defined(CredentialSource::File(path.clone())),
    };
    let settings = Settings::new(&[("Authorization".into(), setting)]);

    fs::write(&path, "\u{feff}file-value-one\r\n").unwrap();
    let headers = settings.headers().await.unwrap();
    let environment = settings.environment().await.unwrap();
    assert_eq!(headers["authorization"], "Bearer file-value-one");
    assert!(!format!("{headers:?} {environment:?}").contains("file-value"));
    pass(Duration::from_secs(1)).await;
    assert!(Arc::ptr_eq(&headers, &settings.headers().await.unwrap()));

    fs::write(&path, "file-value-two").unwrap();
    pass(Duration::from_secs(1)).await;
    let headers = settings.headers().await.unwrap();
    assert_eq!(headers["authorization"], "Bearer file-value-two");
    assert_ne!(environment, settings.environment().await.unwrap());
    let echo = "file-value-one file-value-two".to_owned().redact();
    assert_eq!(*echo, "[REDACTED:postern:key] [REDACTED:postern:key]");
}

#[tokio::test]
async fn an_unusable_value_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("token");
    let mut definition = defined(CredentialSource::File(path.clone()));
    let cases: [(&[u8], _); 4] = [
        (b"\n", "empty"),
        (b"\xff\xfet\0o\0", "not UTF-8"),
        (&[b'x'; 70_000], "larger than 64 KiB"),
        (b"short", "redact: false"),
    ];
    for (content, cause) in cases {
        fs::write(&path, content).unwrap();
        let error = Secret::new(&definition).get().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    definition.redact = false;
    let value = Secret::new(&definition).get().await.unwrap();
    assert_eq!(value.expose(), "short");
}

#[tokio::test]
async fn a_command_runs_once_for_all_until_its_value_expires_or_is_rejected() {
    let folder = tempfile::tempdir().unwrap();
    let counting = "echo >> runs; echo command-value-$(grep -c '' runs)";
    let secrets = [(); 20].map(|()| Secret::new(&script(folder.path(), counting)));
    let all_get = async |expected: &str| {
        for value in join_all(secrets.iter().map(Secret::get)).await {
            assert_eq!(value.unwrap().expose(), expected);
        }
    };
    all_get("command-value-1").await;
    all_get("command-value-1").await;
    pass(Duration::from_secs(301)).await;
    all_get("command-value-2").await;
    secrets[0].invalidate();
    all_get("command-value-3").await;
}

#[tokio::test]
async fn a_failing_command_reports_its_status_and_none_of_its_output() {
    let failing = script(Path::new("/"), "echo leaked; echo leaked >&2; exit 3");
    let error = Secret::new(&failing).get().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "credential `key`: `sh` exited with status 3"
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_that_hangs_is_given_up() {
    let hanging = Secret::new(&script(Path::new("/"), "sleep 600"));
    let error = hanging.get().await.unwrap_err();
    assert!(error.to_string().contains("did not finish"), "{error}");
}

#[test]
fn preloading_learns_what_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("token");
    fs::write(&path, "preloaded-value\n").unwrap();
    let unset = CredentialSource::Env("POSTERN_TEST_UNSET".into());
    preload(&[defined(unset), defined(CredentialSource::File(path))]);
    let echo = "preloaded-value".to_owned().redact();
    assert_eq!(*echo, "[REDACTED:postern:key]");
}
