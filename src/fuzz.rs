//! What `scripts/fuzz` runs: each parser of foreign bytes, with what must hold of its result.
//! The tests run the same on `tests/fuzz/NAME/*`, which holds the seeds and all that the fuzzer has found.

use std::hint::black_box;
use std::io::Write;
use std::sync::LazyLock;

use crate::gdb::mi::record as mi;
use crate::gdb::transport::tmux_control as tmux;
use crate::journal::Recording;
use crate::profile::read::Reader;
use crate::profile::tree::CallTree;
use crate::profile::{folded, table};
use crate::program::{kernel, last_words, maps, sanitizer};
use crate::state::{Host, State};
use crate::text;
use crate::tools::diagnostics;
use crate::{llm, ui};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 6] = [
    ("mi", gdb_mi),
    ("tmux", tmux_control),
    ("perf", perf_text),
    ("reports", fault_reports),
    ("journal", journal),
    ("model", model_stream),
];

fn gdb_mi(bytes: &[u8]) {
    bytes.split_inclusive(|&byte| byte == b'\n').for_each(|line| drop(black_box(mi::parse(line))));
    let text = String::from_utf8_lossy(bytes);
    let record = mi::parse(format!("~{}\n", mi::quote(&text)).as_bytes());
    assert!(matches!(record, Some(mi::Record::Stream { text: read, .. }) if read == text));
}

fn tmux_control(bytes: &[u8]) {
    bytes.split(|&byte| byte == b'\n').for_each(|line| drop(black_box(tmux::parse(line))));
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
    let line = tmux::parse(format!("%output %1 {escaped}").as_bytes());
    assert!(matches!(line, tmux::Line::Output { bytes: read, .. } if read == bytes));
}

fn perf_text(bytes: &[u8]) {
    let fold = |piece: usize| {
        let mut reader = Reader::default();
        bytes.chunks(piece).try_for_each(|piece| reader.feed(piece)).ok()?;
        let profile = reader.finish().ok()?.profile;
        black_box(table::rows(&profile, &CallTree::top_down(&profile, None)));
        black_box(CallTree::inverted(&profile, None));
        black_box(profile.summary(profile.total()));
        profile.functions.iter().for_each(|function| drop(black_box(function.short_name())));
        let mut text = Vec::new();
        folded::write(&profile, &mut text).ok().map(|()| text)
    };
    assert_eq!(fold(7), fold(usize::MAX), "the pieces in which it came made a difference");
}

fn fault_reports(bytes: &[u8]) {
    let text = text::decode(bytes);
    for finding in sanitizer::parse(&text) {
        black_box(finding.kind());
        finding.stacks.iter().flat_map(|it| &it.frames).for_each(|it| drop(black_box(it.site.to_string())));
    }
    black_box((last_words::parse(&text), last_words::panics(&text), kernel::oom_kills(&text)));
    black_box((maps::Maps::parse(&text).region(0x5555), diagnostics::parse("", &text, "/")));
    assert!(!text::printable(&text).contains('\x1b'));
}

fn journal(bytes: &[u8]) {
    let Ok((recording, mut file)) = Recording::scratch() else { return };
    let (Ok(()), Ok(events)) = (file.write_all(bytes), recording.events()) else { return };
    let mut state = State::default();
    for event in events {
        assert!(event.seq > state.seq && event.t >= state.t);
        state.apply(&event);
    }
    let checkpoint = rmp_serde::to_vec_named(&state).unwrap_or_default();
    assert!(rmp_serde::from_slice::<State>(&checkpoint).is_ok());
    static SETTINGS: LazyLock<crate::config::Settings> = LazyLock::new(Default::default);
    if let Ok(look) = ui::Look::load(&SETTINGS) {
        assert!(!ui::screen(look, &state, &NoHost, 120, 36).contains('\x1b'));
    }
}

fn model_stream(bytes: &[u8]) {
    let words = |piece| {
        let reply = llm::fuzz::assemble(bytes, piece);
        (reply.text, reply.calls.into_iter().map(|call| call.name).collect::<Vec<_>>())
    };
    assert_eq!(words(5), words(usize::MAX), "the pieces in which it came made a difference");
}

struct NoHost;

impl Host for NoHost {}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_and_every_find_passes() {
        for (name, target) in super::TARGETS {
            let folder = format!("{}/tests/fuzz/{name}", env!("CARGO_MANIFEST_DIR"));
            let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
            assert!(!files.is_empty());
            for file in files {
                eprintln!("{}", file.display());
                target(&std::fs::read(file).unwrap());
            }
        }
    }
}
