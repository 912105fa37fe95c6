use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::assert_says;
use crate::exec::Command;
use crate::exec::testing::{Rig, settings_for, until};
use crate::parts::{free_port, require};
use crate::protocol::event::Body;
use crate::protocol::run::{LinkState, RunEvent};
use crate::protocol::wire::Status;
use crate::sshd::Sshd;

async fn links(rig: &Rig) -> Vec<(String, LinkState)> {
    let link = |body| match body {
        Body::Run(RunEvent::Link { name, state }) => Some((name, state)),
        _ => None,
    };
    rig.test.events().await.into_iter().filter_map(|event| link(event.body)).collect()
}

#[tokio::test]
async fn a_cut_loses_the_command_without_repeating_it_and_the_link_comes_back() {
    require!("sshd");
    let server = Sshd::start();
    let cable = server.cable();
    let rig = Rig::new(settings_for(&server, &cable.target(), ""));
    let mut cat = rig.target.spawn(Command::program(["cat"]), &rig.scope).await.unwrap();
    let count = || std::fs::read_to_string(rig.path("count")).unwrap_or_default();
    let once = Command::shell("echo x >>count; while echo; do sleep 0.1; done").cwd("~");
    let (output, ()) = tokio::join!(rig.run(once), async {
        until("the command", || (!count().is_empty()).then_some(())).await;
        cable.unplug();
    });
    assert_eq!((output.status, cat.control.wait().await), (Status::Lost, Status::Lost));
    assert_eq!(cat.stdout.read(&mut [0]).await.unwrap(), 0);
    rig.target.link().wait_for(|link| link.state == LinkState::Down).await.unwrap();
    assert_says(&rig.refusal().await, &["Cannot connect"]);
    cable.plug();
    until("the reconnect", || (rig.target.link().borrow().generation == 2).then_some(())).await;
    assert_eq!(rig.sh("cat ~/count").await, "x\n");
    let states: Vec<_> = links(&rig).await.into_iter().map(|(_, state)| state).collect();
    assert!(states.ends_with(&[LinkState::Down, LinkState::Up]), "{states:?}");
}

#[tokio::test]
async fn keepalive_notices_a_link_that_went_silent() {
    require!("sshd");
    let server = Sshd::start();
    let cable = server.cable();
    let rig =
        Rig::new(settings_for(&server, &cable.target(), "ServerAliveInterval 1\nServerAliveCountMax 2"));
    // A command that was not yet sent would rightly run after the reconnect, so this one is under way first.
    let started = server.dir().join("started");
    let command = Command::script(r#"touch "$1"; sleep 30"#, &[started.to_str().unwrap()]);
    let mute = async {
        until("the command", || started.exists().then_some(())).await;
        cable.mute();
    };
    assert_eq!(tokio::join!(rig.run(command), mute).0.status, Status::Lost);
    assert_eq!(rig.sh("echo back").await, "back\n");
}

#[tokio::test]
async fn start_up_files_run_once_and_channels_are_given_back() {
    require!("sshd");
    let server =
        Sshd::with_config("ForceCommand echo >>~/starts; echo hello; eval \"$SSH_ORIGINAL_COMMAND\"");
    let rig = Rig::over(&server);
    for _ in 0..30 {
        assert_eq!(rig.sh("echo $DISPLAY").await, ":0\n");
    }
    assert!(std::fs::read(rig.path("starts")).unwrap().len() < 10);
    for _ in 0..15 {
        rig.run(Command::program(["cat"]).stdin("x")).await.checked().unwrap();
        rig.sh("sleep 5 >/dev/null 2>&1 &").await;
    }
    assert_eq!(server.log().matches("Accepted publickey").count(), 1);
}

#[tokio::test]
async fn more_processes_than_the_server_has_channels() {
    require!("sshd");
    let server = Sshd::with_config("MaxSessions 2");
    let (rig, mut running) = (Rig::over(&server), Vec::new());
    for _ in 0..5 {
        running.push(rig.target.spawn(Command::program(["cat"]), &rig.scope).await.unwrap());
    }
    assert_eq!(rig.sh("echo room").await, "room\n");
    assert!(running.iter().all(|process| process.control.status().is_none()));
}

#[tokio::test]
async fn a_terminal_and_a_tunnel() {
    require!("sshd");
    let server = Sshd::start();
    let rig = Rig::over(&server);
    let (mut said, command) = (String::new(), Command::shell("tty; stty size").pty());
    rig.target.spawn(command, &rig.scope).await.unwrap().stdout.read_to_string(&mut said).await.unwrap();
    assert!(said.starts_with("/dev/pts/") && said.ends_with("24 80\r\n"), "{said:?}");

    let stub = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tunnel = rig.target.tunnel("127.0.0.1", stub.local_addr().unwrap().port(), &rig.scope).await.unwrap();
    let mut near = tokio::net::TcpStream::connect(&tunnel.address).await.unwrap();
    let mut far = stub.accept().await.unwrap().0;
    near.write_u8(1).await.unwrap();
    far.write_u8(2).await.unwrap();
    assert_eq!((far.read_u8().await.unwrap(), near.read_u8().await.unwrap()), (1, 2));
    drop(tunnel);
    assert_eq!(far.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_switch_takes_effect_only_when_it_works() {
    require!("sshd");
    let server = Sshd::start();
    let rig = Rig::new(settings_for(&server, "local", ""));
    assert!(rig.targets.switch(&format!("127.0.0.1:{}", free_port()), None, &rig.scope).await.is_err());
    assert!(rig.targets.current().is_local());
    let remote = rig.targets.switch(&server.target(), None, &rig.scope).await.unwrap();
    assert_eq!(rig.targets.current().name(), server.target());
    rig.targets.switch("local", None, &rig.scope).await.unwrap();
    assert!(remote.run(Command::shell("test -n \"$SSH_CONNECTION\""), &rig.scope).await.unwrap().success());
    let names: Vec<_> = links(&rig).await.into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["local", &server.target(), "local"]);
}
