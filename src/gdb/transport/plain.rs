//! gdb on a bare channel, speaking MI on its standard streams.

use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};

use super::link::{
    Attached, HEARTBEAT, Incoming, LET_GO, Launch, Outgoing, QUEUE_CHUNKS, READ_BYTES, Transport, heartbeat,
    read_line,
};
use crate::bus::Scope;
use crate::exec::{Command, Control, Executor, Process};
use crate::gdb::system_calls::restart_command;
use crate::protocol::wire::Status;
use crate::text;

const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads the attached process's id until backtrail is lost, then frees that process from its tracer, `$1`. A gdb
/// would detach at the end of its input, so its pipes are held open until it has been given the command `$3`.
const WATCHDOG: &str = r#"trap '' HUP PIPE
pipes=/proc/$1/fd restart=$3
{ [ "$restart" ] && [ -p "$pipes/0" ] && [ -p "$pipes/1" ] && command exec 7>"$pipes/0" 8<"$pipes/1"; } || restart=
if [ "$2" = remote ] && command -v timeout >/dev/null; then next() { line=$(timeout 3 head -n 1); [ -n "$line" ]; }
else next() { read -r line; }; fi
attached=0
while next; do heed "$line"; done
[ "$attached" != 0 ] || exit 0
if [ "$restart" ]; then
    cat <&8 >/dev/null 2>&1 7>&- &
    pause "$attached"
    printf '\n%s\n-target-detach\n' "$restart" >&7
    exec 7>&-
fi
let_go "$attached" "$1""#;

/// `scope` must outlive the start: the watchdog is started in it later.
pub async fn start(launch: &Launch, options: &str, scope: &Scope) -> Result<Transport> {
    // Under sudo the process that was spawned is not gdb, so the script tells its id.
    let script = format!("echo $$\n{}", launch.script(&format!("--interpreter=mi3 {options}")));
    let command = Command::shell(script).sudo(launch.sudo).quiet();
    let Process { mut stdin, mut stdout, control } = Box::pin(launch.machine.spawn(command, scope)).await?;
    let Some(pid) = read_line(&mut stdout).await.parse().ok() else {
        anyhow::bail!("gdb did not start: {}", why_ended(&control).await);
    };
    let (outgoing, mut requests) = mpsc::unbounded_channel();
    let (sender, incoming) = mpsc::channel(QUEUE_CHUNKS);
    let attached = watch::Sender::new(None);
    tokio::spawn(guard(
        launch.machine.clone(),
        launch.sudo,
        Tracer::Gdb(pid),
        attached.subscribe(),
        scope.clone(),
    ));

    let process = control.clone();
    tokio::spawn(async move {
        let mut signals = vec!["TERM", "KILL"];
        while let Some(request) = requests.recv().await {
            match request {
                Outgoing::Mi(lines) => drop(stdin.write_all(lines.as_bytes()).await),
                Outgoing::Attached(pid) => drop(attached.send_replace(pid)),
                Outgoing::Console(_) => {}
                // gdb has had its time, and backtrail will not wait for two more time-outs.
                Outgoing::Terminate => {
                    let _ = process.signal(signals.remove(0)).await;
                    break;
                }
            }
        }
        let _ = stdin.shutdown().await;
        drop((stdin, attached));
        for signal in signals {
            if tokio::time::timeout(EXIT_TIMEOUT, process.wait()).await.is_err() {
                let _ = process.signal(signal).await;
            }
        }
    });
    tokio::spawn(async move {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
            let _ = sender.send(Incoming::Mi(buffer[..count].to_vec())).await;
        }
        let _ = sender.send(Incoming::Ended(why_ended(&control).await)).await;
    });
    Ok(Transport { pid, has_console: false, folder: None, outgoing, incoming })
}

async fn why_ended(control: &Control) -> String {
    let status = tokio::time::timeout(EXIT_TIMEOUT, control.wait()).await.unwrap_or(Status::Lost);
    match (status, text::printable(control.stderr_tail().trim())) {
        (Status::Exited(0), _) => "it quit.".into(),
        (Status::Lost, _) => "the link dropped. With tmux on the target, gdb outlives that.".into(),
        (status, words) => format!("{status}. {words}").trim().into(),
    }
}

/// The process that a watchdog ends to free an attached one.
pub enum Tracer {
    Gdb(u32),
    /// What feeds gdbserver's input.
    Feeder(u32),
}

/// From the first attach on, keeps a watchdog on `machine` told which process `tracer` holds.
pub async fn guard(
    machine: Executor,
    sudo: bool,
    tracer: Tracer,
    mut attached: watch::Receiver<Option<Attached>>,
    scope: Scope,
) {
    if attached.wait_for(Option::is_some).await.is_err() {
        return;
    }
    let link = if machine.is_local() { "local" } else { "remote" };
    let (tracer, restart) = match tracer {
        Tracer::Gdb(pid) => (pid, restart_command()),
        Tracer::Feeder(pid) => (pid, String::new()),
    };
    let command = Command::script(&format!("{LET_GO}{WATCHDOG}"), &[&tracer.to_string(), link, &restart]);
    let Ok(mut watchdog) = Box::pin(machine.spawn(command.sudo(sudo).quiet(), &scope)).await else { return };
    loop {
        let line = heartbeat(*attached.borrow_and_update());
        let is_told = watchdog.stdin.write_all(line.as_bytes()).await.is_ok();
        if !is_told || matches!(tokio::time::timeout(HEARTBEAT, attached.changed()).await, Ok(Err(_))) {
            let _ = watchdog.stdin.shutdown().await;
            return;
        }
    }
}
