//! Recognises commands that reboot, shut down or flash a machine. It catches slips, not disguises.

const POWER: &str = "it reboots or shuts down the target";
const FLASH: &str = "it writes to flash or to a raw disk";
const MAX_NESTING: usize = 8;

/// These run a command that follows somewhere among their arguments.
const WRAPPERS: &str = "! { ash bash builtin busybox chroot chrt command dash do doas elif else env eval exec flock \
    if ionice nice nohup nsenter pkexec python python3 runuser setsid sh she shel shell ssh stdbuf strace su sudo \
    systemd-run taskset then time timeout toybox until watch while xargs zsh";
const FLASHERS: &str = "avrdude blkdiscard bmaptool dfu-util fw_setenv flash_erase flash_eraseall flash-erase flashcp \
    flashrom mkfs mke2fs nandwrite rkdeveloptool st-flash stm32flash swupdate sysupgrade ubiformat ubiupdatevol uuu \
    wipefs";
/// These flash when one of their arguments says so.
const MAY_FLASH: &str = "adb cargo esptool fastboot fwupdmgr idf make mender mmc mon monitor mtd mtd_debug ninja \
    nrfjprog openocd picotool probe-rs pyocd rauc west";

/// Why a shell command or a gdb command is drastic, if it is.
pub fn command(text: &str) -> Option<&'static str> {
    script(text, MAX_NESTING)
}

/// Why writing to `path` is drastic, if it is.
pub fn destination(path: &str) -> Option<&'static str> {
    let disks = ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "mtd", "ubi", "disk/", "mapper/"];
    match path.strip_prefix("/dev/") {
        Some(device) => disks.iter().any(|disk| device.starts_with(disk)).then_some(FLASH),
        None => matches!(path, "/proc/sysrq-trigger" | "/sys/power/state").then_some(POWER),
    }
}

/// Why starting this systemd unit, or giving systemctl this verb, is drastic, if it is.
pub fn unit(name: &str) -> Option<&'static str> {
    let name = name.trim_start_matches("systemd-").split('.').next()?;
    let verbs =
        "ctrl-alt-del halt hibernate kexec poweroff reboot runlevel0 runlevel6 shutdown soft-reboot suspend";
    is_among(name, verbs).then_some(POWER)
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn script(text: &str, nesting: usize) -> Option<&'static str> {
    let mut redirections = text.split('>').skip(1).filter_map(|rest| rest.split_whitespace().next());
    redirections.find_map(|path| destination(path.trim_matches(['"', '\'', ';', ')']))).or_else(|| {
        simple_commands(text).into_iter().find_map(|part| {
            let unbalanced = || part.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
            words(&shell_words::split(part).unwrap_or_else(|_| unbalanced()), nesting)
        })
    })
}

/// Splits at the shell's operators, but not at quoted ones. A substitution counts even in double quotes.
fn simple_commands(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut quote, mut previous) = (Vec::new(), 0, None, ' ');
    for (at, c) in text.char_indices() {
        let substitutes = quote != Some('\'') && (c == '`' || (c == '(' && previous == '$'));
        if substitutes || (quote.is_none() && ";&|()\n".contains(c)) {
            parts.push(&text[start..at]);
            (start, quote) = (at + 1, None);
        } else if quote == Some(c) {
            quote = None;
        } else if quote.is_none() && "\"'".contains(c) {
            quote = Some(c);
        }
        previous = c;
    }
    parts.push(&text[start..]);
    parts
}

fn words(words: &[String], nesting: usize) -> Option<&'static str> {
    let start = words.iter().position(|word| !word.contains('='))?;
    let (program, arguments) = words[start..].split_first()?;
    if !is_among(base_name(program), WRAPPERS) {
        return program_with(program, arguments);
    }
    // The first argument that is no option names the command, unless it may be an option's value or a number.
    for (at, word) in arguments.iter().enumerate() {
        let is_script = word.contains([' ', ';', '&', '|', '>']);
        let found = match nesting.checked_sub(1) {
            Some(nesting) if is_script => script(word, nesting),
            _ => program_with(word, &arguments[at + 1..]),
        };
        let previous = if at == 0 { program } else { &arguments[at - 1] };
        let follows_option =
            previous.starts_with('-') || is_among(base_name(previous), "chroot flock ssh su");
        let is_filler = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        if found.is_some() || !(follows_option || is_filler || is_among(base_name(word), WRAPPERS)) {
            return found;
        }
    }
    None
}

fn base_name(program: &str) -> &str {
    let name = program.trim_start_matches('!').rsplit('/').next().unwrap_or(program);
    name.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or(program)
}

fn program_with(program: &str, arguments: &[String]) -> Option<&'static str> {
    let mut terms = arguments.iter().flat_map(|argument| argument.split([' ', ';', '_', '-']));
    match base_name(program) {
        "reboot" | "shutdown" | "poweroff" | "halt" | "kexec" => Some(POWER),
        "init" | "telinit" => arguments.iter().any(|level| level == "0" || level == "6").then_some(POWER),
        "systemctl" | "loginctl" => arguments.iter().find_map(|argument| unit(argument)),
        "dd" => arguments.iter().find_map(|argument| destination(argument.strip_prefix("of=")?)),
        "tee" | "shred" => arguments.iter().find_map(|argument| destination(argument)),
        "cp" | "mv" => destination(arguments.last()?),
        // gdb's command that downloads an image.
        "load" if program == "load" => Some(FLASH),
        name if is_among(name, FLASHERS) => Some(FLASH),
        name if is_among(name, MAY_FLASH) => terms.find_map(|term| match term {
            "reboot" | "reset" => Some(POWER),
            "flash" | "flashall" | "program" | "erase" | "write" | "load" | "download" => Some(FLASH),
            "install" | "update" => is_among(name, "fwupdmgr mender rauc").then_some(FLASH),
            _ => None,
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reboots_and_flashing_are_found_in_any_position() {
        for (text, why) in [
            ("reboot", POWER),
            ("sync && sudo -u root /sbin/shutdown -r now", POWER),
            ("sudo sh -c 'sleep 1; reboot'", POWER),
            ("FORCE=1 timeout 5 busybox poweroff -f", POWER),
            ("echo \"$(reboot)\"", POWER),
            ("if true; then systemctl --force reboot; fi", POWER),
            ("systemctl isolate poweroff.target", POWER),
            ("init 6", POWER),
            ("echo b >/proc/sysrq-trigger", POWER),
            ("shell reboot", POWER),
            ("!reboot", POWER),
            ("monitor reset halt", POWER),
            ("dd if=a.img of=/dev/mmcblk0", FLASH),
            ("xzcat a.xz | sudo tee /dev/sda", FLASH),
            ("mkfs.ext4 /dev/sdb1", FLASH),
            ("python3 esptool.py write_flash 0 fw.bin", FLASH),
            ("openocd -c 'program fw.elf verify'", FLASH),
            ("make -j2 flash", FLASH),
        ] {
            assert_eq!(command(text), Some(why), "{text}");
        }
    }

    #[test]
    fn talk_of_a_reboot_is_none() {
        let harmless = [
            "grep -E 'reboot|shutdown' /var/log/syslog",
            "sudo grep reboot log",
            "last reboot",
            "dd if=/dev/sda of=/dev/null count=1",
            "make install",
            "./load",
            "echo 'unbalanced",
        ];
        for text in harmless {
            assert_eq!(command(text), None, "{text}");
        }
    }
}
