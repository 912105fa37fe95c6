//! The lines of `perf script`. Which fields they have depends on perf's version and on `-F`.

use super::line::number;

/// `COMM [PID/]TID [[CPU]] [TIME:] [PERIOD] [EVENT:] REST`
#[derive(Debug, Default, PartialEq)]
pub(super) struct Header<'a> {
    /// All that names the thread. `thread` takes it apart.
    pub who: &'a [u8],
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// A frame when there is no call graph, or the fields of a tracepoint.
    pub rest: &'a [u8],
    /// No line of another format looks like this.
    pub is_certain: bool,
}

/// `ADDRESS SYMBOL[+0xOFFSET] [(LIBRARY)]`
#[derive(Debug, PartialEq)]
pub(super) struct Frame<'a> {
    pub address: u64,
    pub symbol: &'a [u8],
    pub library: Option<&'a [u8]>,
}

pub(super) fn header(line: &[u8]) -> Option<Header<'_>> {
    let line = line.trim_ascii();
    // A thread's name may hold spaces, digits and colons, so the anchor is the time where there is one.
    let ends_word = |&colon: &usize| line.get(colon + 1).is_none_or(u8::is_ascii_whitespace);
    let mut anchors = memchr::memchr_iter(b':', line).filter(ends_word).map(|colon| {
        let (before, word) = last_word(&line[..colon]);
        (before, word, line[colon + 1..].trim_ascii_start())
    });
    if let Some((before, _, after)) = anchors.clone().take(3).find(|(_, word, _)| is_time(word)) {
        let (word, behind) = first_word(after);
        let period = number(word);
        let after = if period.is_some() { behind } else { after };
        let (word, behind) = first_word(after);
        let (event, rest) = word.strip_suffix(b":").map_or((&[][..], after), |event| (event, behind));
        let who = without_cpu(before);
        return Some(Header {
            who,
            period,
            event,
            rest,
            is_certain: !line.contains(&b';') || !rest.is_empty(),
        });
    }
    let (before, event, rest) = anchors.find(|(before, ..)| ends_in_number(without_cpu(before)))?;
    let (earlier, last) = last_word(before);
    let period = number(last).filter(|_| ends_in_number(without_cpu(earlier)));
    let who = without_cpu(if period.is_some() { earlier } else { before });
    let is_certain = rest.is_empty() || frame(rest).is_some_and(|frame| frame.library.is_some());
    Some(Header { who, period, event, rest, is_certain })
}

/// The name and the id.
pub(super) fn thread(who: &[u8]) -> (&[u8], Option<u32>) {
    let (name, ids) = last_word(who);
    let tid = ids.rsplit(|&byte| byte == b'/').next().unwrap_or(ids);
    match number(tid) {
        Some(tid) => (name, u32::try_from(tid).ok()),
        None if tid == b"-1" => (name, None),
        None => (who, None),
    }
}

pub(super) fn frame(line: &[u8]) -> Option<Frame<'_>> {
    let (address, rest) = first_word(line.trim_ascii());
    let address = hex(address)?;
    let (symbol, library) = match library_start(rest) {
        Some(open) => (rest[..open].trim_ascii_end(), Some(&rest[open + 1..rest.len() - 1])),
        None => (rest, None),
    };
    let offset = memchr::memrchr(b'+', symbol).filter(|&plus| symbol[plus..].starts_with(b"+0x"));
    Some(Frame { address, symbol: &symbol[..offset.unwrap_or(symbol.len())], library })
}

/// `PERF_RECORD_MMAP2 PID/TID: [0xSTART(0xLENGTH) @ OFFSET …]: r-xp PATH` gives start, length, offset, path.
pub(super) fn mapping(record: &[u8]) -> Option<(u64, u64, u64, &[u8])> {
    let after = |text: &'_ [u8], mark: &[u8]| memchr::memmem::find(text, mark).map(|at| at + mark.len());
    let inside = &record[after(record, b"[")?..];
    let (_permissions, path) = first_word(&inside[after(inside, b"]: ")?..]);
    let mut numbers = inside.split(|byte| b"() @]".contains(byte)).filter(|word| !word.is_empty()).map(hex);
    Some((numbers.next()??, numbers.next()??, numbers.next()??, path))
}

/// Both the symbol and the path may hold spaces and brackets: `f(int) (/opt/a (1)/lib.so (deleted))`.
fn library_start(text: &[u8]) -> Option<usize> {
    if !text.ends_with(b")") {
        return None;
    }
    let mut depth = 0;
    let balanced = text.iter().rposition(|&byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let starts_word = |&open: &usize| open == 0 || text[open - 1] == b' ';
    let of_path = || memchr::memmem::rfind(text, b" (/").map(|space| space + 1);
    match balanced.filter(starts_word) {
        Some(open) if text[open + 1] == b'/' => Some(open),
        other => of_path().or(other),
    }
}

fn hex(word: &[u8]) -> Option<u64> {
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    let push = |value: u64, &digit: &u8| Some(value << 4 | u64::from(char::from(digit).to_digit(16)?));
    if (1..=16).contains(&digits.len()) { digits.iter().try_fold(0, push) } else { None }
}

fn is_time(word: &[u8]) -> bool {
    word.len() > 2 && word.contains(&b'.') && word.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.')
}

fn ends_in_number(text: &[u8]) -> bool {
    let (before, word) = last_word(text);
    !before.is_empty() && word.iter().all(|&byte| byte.is_ascii_digit() || byte == b'/')
}

fn without_cpu(text: &[u8]) -> &[u8] {
    match last_word(text) {
        (before, [b'[', digits @ .., b']']) if number(digits).is_some() || digits == b"-01" => before,
        _ => text,
    }
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let end = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    (text[..start].trim_ascii_end(), &text[start..])
}
