use super::{assert_says, ssh_keygen};
use crate::exec::testing::{Rig, settings_for};
use crate::parts::require;
use crate::protocol::prompt::Reply;
use crate::sshd::{Sshd, keygen};

fn knowing(server: &Sshd, lines: &str) -> Rig {
    std::fs::write(server.known_hosts(), lines).unwrap();
    Rig::over(server)
}

#[tokio::test]
async fn an_unknown_key_is_shown_and_remembered_only_if_accepted() {
    require!("sshd");
    let server = Sshd::start();
    std::fs::write(server.known_hosts(), "# no newline").unwrap();
    let rig = Rig::new(settings_for(&server, &server.target(), "HashKnownHosts yes"));
    assert_says(&rig.refusal().await, &["is unknown: ssh-ed25519 SHA256:", "ssh-keyscan -p"]);
    rig.person.will([Reply::Chose('n'), Reply::Chose('y')]);
    assert_says(&rig.refusal().await, &["did not trust"]);
    assert!(!server.log().contains("Accepted"));
    assert_eq!(rig.sh("echo in").await, "in\n");
    assert_says(&rig.person.asked()[2].detail, &["SHA256:"]);
    assert_says(&std::fs::read_to_string(server.known_hosts()).unwrap(), &["# no newline\n|1|"]);
    ssh_keygen(server.dir(), &["-f", "known_hosts", "-F", &format!("[127.0.0.1]:{}", server.port)]);
    assert_eq!(Rig::over(&server).sh("echo again").await, "again\n");
}

#[tokio::test]
async fn hashed_wildcard_changed_and_revoked_lines() {
    require!("sshd");
    let server = Sshd::start();
    let (name, key) = (format!("[127.0.0.1]:{}", server.port), server.host_key());
    ssh_keygen(server.dir(), &["-H", "-f", "known_hosts"]);
    Rig::over(&server).sh("true").await;
    knowing(&server, &format!("\u{feff}damaged line\r\n  other,[127.0.?.*]:*\t{}\r\n", key.trim()))
        .sh("true")
        .await;
    // A line without a port counts only where none has the port, and says nothing against another key.
    knowing(&server, &format!("127.0.0.1 {key}")).sh("true").await;
    let other = keygen(&server.dir().join("other"), &[]);
    assert_says(&knowing(&server, &format!("127.0.0.1 {other}")).refusal().await, &["is unknown"]);
    assert_says(
        &knowing(&server, &format!("127.0.0.1 {key}{name} {other}")).refusal().await,
        &["has changed"],
    );
    assert_says(&knowing(&server, &format!("*,!{name},!127.0.0.1 {key}")).refusal().await, &["is unknown"]);
    assert_says(
        &knowing(&server, &format!("{name} {key}@revoked * {key}")).refusal().await,
        &["is revoked", ":2"],
    );
    for kind in ["ed25519", "ecdsa"] {
        let rig = knowing(&server, &format!("{name} {}", keygen(&server.dir().join(kind), &["-t", kind])));
        assert_says(&rig.refusal().await, &["has changed", "known_hosts:1", "ssh-keygen -f"]);
        assert!(rig.person.asked().is_empty());
    }
}

#[tokio::test]
async fn a_second_key_or_an_authority_on_file_is_enough() {
    require!("sshd");
    let keys = tempfile::tempdir().unwrap();
    let second = keygen(&keys.path().join("second"), &["-t", "ecdsa"]);
    let [authority, stranger] = ["ca", "stranger"].map(|name| keygen(&keys.path().join(name), &[]));
    ssh_keygen(keys.path(), &["-s", "ca", "-I", "test", "-h", "-n", "127.0.0.1", "second.pub"]);
    let server = Sshd::with_config(&format!(
        "HostKey {0}/second\nHostCertificate {0}/second-cert.pub",
        keys.path().display()
    ));
    knowing(&server, &format!("[127.0.0.1]:{} {second}", server.port)).sh("true").await;
    knowing(&server, &format!("@cert-authority * {authority}")).sh("true").await;
    assert_says(&knowing(&server, &format!("@cert-authority * {stranger}")).refusal().await, &["is unknown"]);
}
