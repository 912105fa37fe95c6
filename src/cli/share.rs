//! `--share [HOST:PORT]`, whose value is optional.

use std::ffi::OsString;

/// The process's arguments, with an address joined to its `--share`. A question or a command is left apart.
pub fn arguments() -> Vec<OsString> {
    joined(std::env::args_os())
}

fn joined(given: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_address = |text: &str| {
        let port = text.rsplit(':').next().unwrap_or(text);
        !text.contains(' ')
            && (text.contains(':') || port.parse::<u64>().is_ok() || text.parse::<std::net::IpAddr>().is_ok())
    };
    let mut arguments: Vec<OsString> = Vec::new();
    for argument in given {
        let is_ours = !arguments.iter().any(|earlier| earlier == "--");
        match arguments.last_mut() {
            Some(flag) if is_ours && flag == "--share" && argument.to_str().is_some_and(is_address) => {
                flag.extend([std::ffi::OsStr::new("="), &argument]);
            }
            _ => arguments.push(argument),
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_address_is_taken_as_the_value() {
        let joined = |line: &str| super::joined(line.split('|').map(Into::into)).join("|".as_ref());
        assert_eq!(joined("--share|[::1]:0|ask"), "--share=[::1]:0|ask");
        assert_eq!(joined("--share|7700"), "--share=7700");
        for kept in ["--share|ask", "ask|--share|why at a.c:12", "--|./server|--share|80"] {
            assert_eq!(joined(kept), kept);
        }
    }
}
