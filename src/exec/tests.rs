use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::bus::testing::TestBus;
use crate::protocol::ports::Nobody;
use crate::protocol::wire::Status;

#[tokio::test]
async fn commands_files_and_processes_work_locally() {
    let test = TestBus::start();
    let (scope, target) = (test.scope(), Targets::new(&test.bus, Arc::default(), Arc::new(Nobody)).unwrap());
    let target = target.current();
    let output = target.run(Command::shell("printf a; echo b >&2; exit 3").cwd("/"), &scope).await.unwrap();
    assert_eq!(
        (output.status, output.stdout, output.stderr),
        (Status::Exited(3), b"a".into(), b"b\n".into())
    );
    let slow = Command::shell("sleep 100").timeout(Duration::from_millis(50));
    assert_eq!(target.run(slow, &scope).await.unwrap().status, Status::TimedOut);
    let path = format!("{}/it's", test.dir.path().display());
    target.write_file(&path, b"\0\xff", &scope).await.unwrap();
    assert_eq!(target.read_file(&path, 9, &scope).await.unwrap(), b"\0\xff");
    assert!(target.which("sh", &scope).await.unwrap().is_some());
    let mut cat = target.spawn(Command::program(["cat"]), &scope).await.unwrap();
    cat.stdin.write_all(b"\x01").await.unwrap();
    assert_eq!(cat.stdout.read_u8().await.unwrap(), 1);
    cat.signal("TERM").await.unwrap();
    assert_eq!(cat.wait().await, Status::Killed("SIGTERM".into()));
}
