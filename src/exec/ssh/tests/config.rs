use std::path::Path;

use super::super::Route;
use super::assert_says;
use crate::config::Settings;
use crate::parts::require;

const CONFIG: &str = r#"# Boards
Include DIR/parts/*.conf DIR/absent
Host board b? !b9
    HostName=10.0.0.5
	user "pi"   # the usual one
    IdentityFile "/keys/my key"
Host *.lab
    Hostname %h.example.org
    Include DIR/lab
Match host 10.0.0.* !user root
    Port 2200
    ConnectTimeout 1m5s
Match originalhost b9,other
    Port 9
Match exec "false"
    User nobody
Match final host *.example.org
    HostKeyAlias lab
Host *
    User fallback
    IdentityFile /keys/last
"#;

fn resolve(dir: &Path, config: impl AsRef<[u8]>, target: &str) -> anyhow::Result<Route> {
    let mut settings = Settings::default();
    std::fs::write(settings.target.ssh_config.insert(dir.join("config")), config).unwrap();
    settings.dirs.home = dir.into();
    Route::resolve(&target.parse().unwrap(), &settings, None)
}

#[test]
fn a_config_reads_as_openssh_reads_it() {
    require!("ssh");
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("parts")).unwrap();
    std::fs::write(dir.path().join("parts/a.conf"), "Host b1\n Port 1\nHost never\n").unwrap();
    std::fs::write(dir.path().join("lab"), "Port 7\n").unwrap();
    let config = CONFIG.replace("DIR", dir.path().to_str().unwrap());
    for target in ["board", "root@board", "b1", "b2", "b9", "x.lab", "other", "plain"] {
        let hop = resolve(dir.path(), &config, target).unwrap().target;
        let mut ssh = std::process::Command::new("ssh");
        let theirs =
            ssh.args(["-G", "-F", "config", target]).current_dir(dir.path()).output().unwrap().stdout;
        let theirs = String::from_utf8(theirs).unwrap();
        let all =
            |key: &str| theirs.lines().filter_map(|it| it.strip_prefix(key)).collect::<Vec<_>>().join("|");
        let keys: Vec<_> = hop.identities.iter().map(|path| path.to_str().unwrap()).collect();
        assert_eq!(
            [hop.host, hop.user, hop.port.to_string(), keys.join("|")],
            ["hostname ", "user ", "port ", "identityfile "].map(all),
            "{target}"
        );
        assert_eq!(hop.connect_timeout.as_secs(), all("connecttimeout ").parse().unwrap_or(15));
        assert_eq!(hop.key_name == "lab", all("hostkeyalias ") == "lab");
    }
}

#[test]
fn a_config_from_any_editor_reads_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let text = "\u{feff}HOST board\r\n\tPort = 7 \r\n\r\nIdentityFile ~/.ssh/%r_%h";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let hop = resolve(dir.path(), bytes, "pi@board").unwrap().target;
        assert_eq!((hop.port, hop.identities), (7, vec![dir.path().join(".ssh/pi_board")]));
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let dir = tempfile::tempdir().unwrap();
    for (config, complaint) in [
        ("\nPort ssh", "config:2: \"ssh\" is not a number"),
        ("User \"pi", "config:1: a quote is not closed"),
        ("HostName", "config:1: HostName needs a value"),
        ("Include ~/config", "nests over 16 deep"),
        ("ProxyJump board", "jump to itself"),
    ] {
        assert_says(&format!("{:#}", resolve(dir.path(), config, "board").unwrap_err()), &[complaint]);
    }
}
