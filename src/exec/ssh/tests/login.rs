use std::process::{Command, Stdio};

use super::{assert_says, ssh_keygen};
use crate::exec::testing::{Rig, settings_for, until};
use crate::machines::{self, PASSWORD};
use crate::parts::{free_port, require};
use crate::protocol::prompt::Reply;
use crate::sshd::{Sshd, append, keygen, user};

fn typed(text: &str) -> Reply {
    Reply::Typed(text.into())
}

fn authorise(server: &Sshd, name: &str, options: &[&str]) {
    append(&server.dir().join("authorized_keys"), &keygen(&server.dir().join(name), options));
}

fn by_config(server: &Sshd, target: &str, config: &str) -> Rig {
    let mut settings = settings_for(server, target, config);
    settings.target.identity = None;
    Rig::new(settings)
}

#[tokio::test]
async fn keys_of_each_kind_and_certificates_work() {
    require!("sshd");
    let server = Sshd::with_config("TrustedUserCAKeys DIR/ca.pub");
    authorise(&server, "rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"]);
    authorise(&server, "ecdsa", &["-t", "ecdsa"]);
    let pasted = std::fs::read_to_string(server.identity()).unwrap().replace('\n', " \r\n");
    std::fs::write(server.dir().join("pasted"), pasted).unwrap();
    for name in ["ca", "signed", "stranger"] {
        keygen(&server.dir().join(name), &[]);
    }
    ssh_keygen(server.dir(), &["-s", "ca", "-I", "test", "-n", &user(), "signed.pub"]);
    let with = |name| by_config(&server, &server.target(), &format!("IdentityFile DIR/{name}"));
    for name in ["rsa", "ecdsa", "pasted", "signed"] {
        assert_eq!(with(name).sh("echo in").await, "in\n", "{name}");
    }
    assert_says(
        &with("stranger").refusal().await,
        &["refused the login", "stranger is not accepted", "--identity"],
    );
    assert_says(&with("sshd_config").refusal().await, &["it is not a private key"]);
}

#[tokio::test]
async fn a_passphrase_is_asked_for_only_if_the_key_would_do() {
    require!("sshd");
    let server = Sshd::start();
    keygen(&server.dir().join("stranger"), &["-N", "another one", "-a", "1"]);
    authorise(&server, "locked", &["-N", "a passphrase", "-a", "1"]);
    let rig = by_config(&server, &server.target(), "IdentityFile DIR/stranger\nIdentityFile DIR/locked");
    assert_says(&rig.refusal().await, &["locked needs its passphrase", "ssh-add"]);
    rig.person.will([typed("wrong"), typed("a passphrase")]);
    assert_eq!(rig.sh("echo in").await, "in\n");
    assert!(rig.person.asked().iter().all(|prompt| prompt.title.ends_with("/locked")));
}

#[tokio::test]
async fn the_agent_signs() {
    require!("sshd", "ssh-agent");
    let server = Sshd::start();
    authorise(&server, "rsa", &["-t", "rsa", "-b", "2048"]);
    let socket = server.dir().join("agent");
    let mut agent = tokio::process::Command::new("ssh-agent");
    let _agent = agent.arg("-Da").arg(&socket).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut add = Command::new("ssh-add");
    add.env("SSH_AUTH_SOCK", &socket).arg(server.dir().join("rsa"));
    until("the agent", || add.output().unwrap().status.success().then_some(())).await;
    assert_eq!(by_config(&server, &server.target(), "IdentityAgent DIR/agent").sh("echo in").await, "in\n");
    let only = by_config(&server, &server.target(), "IdentityAgent DIR/agent\nIdentitiesOnly yes");
    assert_says(&only.refusal().await, &["refused the login"]);
}

#[tokio::test]
async fn the_agent_signs_for_a_hardware_key_and_for_a_certificate_that_it_lacks() {
    require!("sshd", "ssh-agent", "gcc");
    let server = Sshd::with_config("TrustedUserCAKeys DIR/ca.pub");
    let token = crate::parts::compile("security_key.c", server.dir(), &["-shared", "-fPIC", "-lcrypto"]);
    let token = token.to_str().unwrap();
    authorise(&server, "hardware", &["-t", "ed25519-sk", "-w", token]);
    for name in ["ca", "signed"] {
        keygen(&server.dir().join(name), &[]);
    }
    let with =
        |config: &str| by_config(&server, &server.target(), &format!("IdentityAgent DIR/agent\n{config}"));
    assert_says(&with("IdentityFile DIR/hardware").refusal().await, &["hardware key", "ssh-add"]);

    let socket = server.dir().join("agent");
    let mut agent = tokio::process::Command::new("ssh-agent");
    agent.args(["-P", token, "-Da"]).arg(&socket);
    let _agent = agent.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut add = Command::new("ssh-add");
    add.env("SSH_AUTH_SOCK", &socket).current_dir(server.dir()).args(["-S", token, "hardware", "signed"]);
    until("the agent", || add.output().unwrap().status.success().then_some(())).await;
    ssh_keygen(server.dir(), &["-s", "ca", "-I", "test", "-n", &user(), "signed.pub"]);
    std::fs::remove_file(server.dir().join("signed")).unwrap();
    assert_eq!(with("IdentityFile DIR/hardware\nIdentitiesOnly yes").sh("echo in").await, "in\n");

    std::fs::write(server.dir().join("authorized_keys"), "").unwrap();
    for config in ["CertificateFile DIR/signed-cert.pub", "IdentityFile DIR/signed.pub\nIdentitiesOnly yes"] {
        assert_eq!(with(config).sh("echo in").await, "in\n", "{config}");
    }
}

#[tokio::test]
async fn a_password_is_asked_for_once_and_serves_reconnects_and_sudo() {
    for config in [
        "PasswordAuthentication yes\nPubkeyAuthentication no",
        "UsePAM yes\nKbdInteractiveAuthentication yes\nPubkeyAuthentication no",
        "UsePAM yes\nKbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive",
    ] {
        let Some(server) = machines::with_accounts(config) else { return };
        let cable = server.cable();
        let rig = Rig::new(settings_for(&server, &format!("ann@127.0.0.1:{}", cable.port), ""));
        assert_says(&rig.refusal().await, &["no terminal", "BACKTRAIL_SSH_PASSWORD"]);
        rig.person.will([typed("wrong"), typed(PASSWORD)]);
        assert_eq!(rig.sh("id -un").await, "ann\n", "{config}");
        cable.cut();
        until("the reconnect", || (rig.target.link().borrow().generation == 2).then_some(())).await;
        assert_eq!(rig.run(crate::exec::Command::shell("id -u").sudo(true)).await.stdout, b"0\n");
        assert_eq!(rig.person.asked().len(), 3);
        assert!(!rig.recording().await.contains("sesame"));
    }
}

#[tokio::test]
async fn an_alias_leads_through_jump_hosts_and_proxy_commands() {
    require!("sshd", "busybox");
    let (gate, inner) = (Sshd::start(), Sshd::with_config("SetEnv WHERE=inner HOME=DIR/home"));
    append(&inner.known_hosts(), &std::fs::read_to_string(gate.known_hosts()).unwrap());
    let config = format!(
        "Host gate\n Port {}\n IdentityFile {}\nHost jumped\n ProxyJump gate,gate\n\
         Host piped\n ProxyCommand sh -c 'seq 50000 >&2; exec busybox nc %h %p'\nHost broken\n ProxyCommand no-such-proxy\n\
         Host *\n HostName 127.0.0.1\n Port {}\n IdentityFile DIR/id",
        gate.port,
        gate.identity().display(),
        inner.port
    );
    for alias in ["jumped", "piped"] {
        assert_eq!(by_config(&inner, alias, &config).sh("echo $WHERE").await, "inner\n");
    }
    assert_eq!(gate.log().matches("Accepted publickey").count(), 2);
    assert_says(
        &by_config(&inner, "broken", &config).refusal().await,
        &["ProxyCommand failed", "no-such-proxy"],
    );
}

#[tokio::test]
async fn a_dead_or_silent_server_is_named() {
    require!("sshd");
    let server = Sshd::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (port, why) in [(free_port(), "refused"), (silent.local_addr().unwrap().port(), "no answer in 1 s")] {
        let rig = by_config(&server, &format!("127.0.0.1:{port}"), "ConnectTimeout 1");
        assert_says(&rig.refusal().await, &[why, "Check the address"]);
    }
    let closed = Sshd::with_config("ForceCommand echo This account is not available");
    assert_says(&Rig::over(&closed).refusal().await, &["shell ended at once", "account is not available"]);
}
