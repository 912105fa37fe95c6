//! Learns the secrets of a process that backtrail did not start, before gdb can show them.

use super::{Command, Executor};
use crate::bus::Scope;
use crate::program::segments::{Segment, segments};

/// Of a core's program headers, and of the arguments and variables.
const MAX_BYTES: u64 = 512 * 1024;

impl Executor {
    pub async fn learn_process_secrets(&self, pid: u32, sudo: bool, scope: &Scope) {
        let read = Command::shell(format!("cat /proc/{pid}/cmdline /proc/{pid}/environ")).sudo(sudo);
        let bytes = self.read_quietly(read, scope).await;
        scope.bus.secrets().learn(&Vec::from_iter(String::from_utf8_lossy(&bytes).split('\0')));
    }

    /// The kernel puts a program's arguments and variables at the top of its stack.
    pub async fn learn_core_secrets(&self, core: &str, scope: &Scope) {
        let read = async |start: u64, length: u64| {
            let (first, length) = (start.saturating_add(1).to_string(), length.to_string());
            let script = r#"tail -c "+$2" "$1" | head -c "$3""#;
            self.read_quietly(Command::script(script, &[core, &first, &length]), scope).await
        };
        let writable = segments(&read(0, MAX_BYTES).await).into_iter().flatten().filter(|it| it.is_writable);
        let Some(Segment { offset, size, .. }) = writable.max_by_key(|it| it.address) else { return };
        let top = read(offset.saturating_add(size.saturating_sub(MAX_BYTES)), size.min(MAX_BYTES)).await;
        let strings = top.rsplit(|&byte| byte == 0).map(String::from_utf8_lossy).filter(|it| !it.is_empty());
        // The name of the platform lies below them.
        let is_given =
            |text: &std::borrow::Cow<str>| !["x86_64", "i686", "aarch64", "v7l"].contains(&&**text);
        let mut words: Vec<_> = strings.take_while(is_given).collect();
        words.reverse();
        scope.bus.secrets().learn(&words);
    }

    /// What cannot be read here, gdb cannot read either, and it will say why.
    async fn read_quietly(&self, command: Command, scope: &Scope) -> Vec<u8> {
        let output = self.run(command.quiet().max_output(MAX_BYTES as usize), scope).await;
        output.map(|output| output.stdout).unwrap_or_default()
    }
}
