use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use super::frame;
use crate::parts::require;
use crate::support::run::{Owned, Sandbox};
use crate::support::terminal::Terminal;

/// A link to `address`, and the connections on it, which a test may cut.
fn relay(address: String) -> (String, Arc<Mutex<Vec<TcpStream>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (own, open) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
    let kept = open.clone();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&address) else { continue };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
            kept.lock().unwrap().extend([near, far]);
        }
    });
    (own, open)
}

#[test]
fn a_late_viewer_catches_up_and_a_dropped_one_resumes() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    let mut command = sandbox.command(&["--share", "repl", "--session-dir", "run", "--", &program]);
    let mut host =
        Owned(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let (mut input, mut told) =
        (host.0.stdin.take().unwrap(), BufReader::new(host.0.stderr.take().unwrap()).lines());
    let url = told.find_map(|line| Some(format!("ws://{}", line.unwrap().split_once("ws://")?.1))).unwrap();
    std::thread::spawn(move || told.count());
    let (address, token) = url.strip_prefix("ws://").unwrap().split_once("/?token=").unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{url}");
    frame(&sandbox, &url.replace(token, "wrong"), "end").expect(2).says(&["refused the token"]);

    writeln!(input, "/note before").unwrap();
    let (relayed, connections) = relay(address.into());
    let viewer = Terminal::start(&sandbox, &["replay", &url.replace(address, &relayed)], (120, 40));
    viewer.wait_for("READ-ONLY").wait_for("▎ before");
    connections.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    writeln!(input, "/note during\n> run").unwrap();
    let screen = viewer.wait_until("the note", |screen| screen.contains("▎ during"));
    assert_eq!(screen.matches("▎ before").count(), 1);
    viewer.keys("M-2").wait_for("total += item->price");
    frame(&sandbox, &url, "end").expect(0).says(&["▎ during", "SIGSEGV"]);

    drop(input);
    viewer.wait_for("ended").quit();
    assert!(!std::fs::read_to_string(sandbox.path("run/events.jsonl")).unwrap().contains(token));
}
