//! The lines of `perf script`. Which fields they have depends on perf's version and on `-F`.

use memchr::memmem;

use super::line::number;

/// perf pads these fields, and nothing else tells them from other numbers. Each has a space before it.
const ADDRESS_COLUMNS: usize = 17;
const PERIOD_COLUMNS: usize = 10;
/// The registers and the instruction, which follow the frames.
const TRAILING_FIELDS: [&[u8]; 3] = [b" ABI:", b" ilen: ", b" insn: "];

/// `[COMM] [[PID/]TID] [[CPU]] [MISC] [DATE] [TIME:] [PERIOD] [EVENT:] REST`
#[derive(Debug, Default, PartialEq)]
pub(super) struct Header<'a> {
    /// All that names the thread. `thread` takes it apart.
    pub who: &'a [u8],
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// A frame when there is no call graph, or the fields of a tracepoint.
    pub rest: &'a [u8],
    /// No line of another format looks like this. Any other line is a header only if frames follow.
    pub is_certain: bool,
}

/// `ADDRESS SYMBOL[+0xOFFSET] [(LIBRARY)]`
#[derive(Debug, PartialEq)]
pub(super) struct Frame<'a> {
    pub address: u64,
    pub symbol: &'a [u8],
    pub into_symbol: Option<u64>,
    pub library: Option<&'a [u8]>,
}

pub(super) fn header(line: &[u8]) -> Header<'_> {
    let line = line.trim_ascii_end();
    let start = if line.ends_with(b":") { None } else { own_frame_start(line) };
    let (head, own_frame) = line.split_at(start.unwrap_or(line.len()));
    let mut header = with_time(head).unwrap_or_else(|| without_time(head));
    if start.is_some() {
        header.rest = without_trailing_fields(own_frame.trim_ascii_start());
        let (address, symbol) = first_word(header.rest);
        let is_as_padded =
            own_frame.len() - own_frame.trim_ascii_start().len() + address.len() <= ADDRESS_COLUMNS + 1;
        header.is_certain |= is_as_padded && address.len() > 3 && (head.is_empty() || !symbol.is_empty());
    }
    header
}

/// The words that end in a colon, each with what is before and after it.
fn anchors(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    let ends_word = |&colon: &usize| line.get(colon + 1).is_none_or(u8::is_ascii_whitespace);
    memchr::memchr_iter(b':', line).filter(ends_word).map(|colon| {
        let (before, word) = last_word(&line[..colon]);
        (before, word, line[colon + 1..].trim_ascii_start())
    })
}

/// A thread's name may hold spaces, digits and colons, so the anchor is the time where there is one.
fn with_time(line: &[u8]) -> Option<Header<'_>> {
    let (before, _, after) = anchors(line).take(3).find(|(_, word, _)| is_time(word))?;
    let (word, behind) = first_word(after);
    let period = number(word);
    let after = if period.is_some() { behind } else { after };
    let (word, behind) = first_word(after);
    let (event, rest) = word.strip_suffix(b":").map_or((&[][..], after), |event| (event, behind));
    let is_certain = !line.contains(&b';') || !rest.is_empty();
    Some(Header { who: who(before), period, event, rest, is_certain })
}

fn without_time(line: &[u8]) -> Header<'_> {
    let event = match line.ends_with(b":") {
        true => anchors(line).last(),
        false => anchors(line).find(|(before, ..)| ends_in_number(who(before))),
    };
    let (before, event, rest) = event.unwrap_or((line, &[], &[]));
    let (earlier, last) = last_word(before);
    let period =
        number(last).filter(|_| before.len() - earlier.len() >= PERIOD_COLUMNS || earlier.ends_with(b"]"));
    let who = who(if period.is_some() { earlier } else { before });
    let has_library = frame(rest).is_some_and(|frame| frame.library.is_some());
    let is_certain = !event.is_empty() && ends_in_number(who) && (rest.is_empty() || has_library);
    Header { who, period, event, rest, is_certain }
}

/// Where the padding of the sampled address begins. A data address comes before it, and a physical one at the end.
fn own_frame_start(line: &[u8]) -> Option<usize> {
    let (mut rest, mut at_the_end) = (line, None);
    while !rest.is_empty() {
        let (before, word) = last_word(rest);
        if rest.len() - before.len() >= ADDRESS_COLUMNS && hex(word).is_some() {
            if rest.len() < at_the_end.unwrap_or(line.len()) {
                return Some(before.len());
            } else if at_the_end.is_some() {
                break;
            }
            at_the_end = Some(before.len());
        }
        rest = before;
    }
    at_the_end
}

fn without_trailing_fields(text: &[u8]) -> &[u8] {
    if text.ends_with(b")") {
        return text;
    }
    let library = memmem::find(text, b" (/").or_else(|| memmem::find(text, b" (["));
    let after_library = library.and_then(|open| Some(open + memmem::rfind(&text[open..], b") ")? + 1));
    let field = || TRAILING_FIELDS.iter().filter_map(|field| memmem::find(text, field)).min();
    &text[..after_library.or_else(field).unwrap_or(text.len())]
}

pub(super) fn is_trailing_field(line: &[u8]) -> bool {
    TRAILING_FIELDS.iter().any(|field| line.starts_with(field))
}

/// A line that is nothing but a frame of a stack. One that is a whole sample has less before it.
pub(super) fn is_stack_frame(line: &[u8]) -> bool {
    let (address, _) = first_word(line.trim_ascii_start());
    let columns = line.len() - line.trim_ascii_start().len() + address.len();
    hex(address).is_some() && columns + usize::from(line.starts_with(b"\t")) > ADDRESS_COLUMNS
}

/// A record that is no sample, such as `PERF_RECORD_COMM`, without the fields before it.
pub(super) fn side_record(line: &[u8]) -> Option<&[u8]> {
    let mut starts = memchr::memchr_iter(b'P', line).filter(|&at| at == 0 || line[at - 1] == b' ');
    starts.find(|&at| line[at..].starts_with(b"PERF_RECORD_")).map(|at| line[at..].trim_ascii_end())
}

/// The name and the id.
pub(super) fn thread(who: &[u8]) -> (&[u8], Option<u32>) {
    let (name, ids) = last_word(who);
    let tid = ids.rsplit(|&byte| byte == b'/').next().unwrap_or(ids);
    match number(tid) {
        Some(tid) if name.is_empty() => (who, u32::try_from(tid).ok()),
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
    let plus = memchr::memrchr(b'+', symbol).filter(|&plus| symbol[plus..].starts_with(b"+0x"));
    let into_symbol = plus.and_then(|plus| hex(&symbol[plus + 1..]));
    Some(Frame { address, symbol: &symbol[..plus.unwrap_or(symbol.len())], into_symbol, library })
}

/// `PERF_RECORD_MMAP2 PID/TID: [0xSTART(0xLENGTH) @ OFFSET …]: r-xp PATH` gives start, length, offset, path.
pub(super) fn mapping(record: &[u8]) -> Option<(u64, u64, u64, &[u8])> {
    let after = |text: &'_ [u8], mark: &[u8]| memmem::find(text, mark).map(|at| at + mark.len());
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
    let of_path = || memmem::rfind(text, b" (/").map(|space| space + 1);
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

/// The name and the ids, without the date, the mode and the CPU that may follow them.
fn who(fields: &[u8]) -> &[u8] {
    let mut text = fields.trim_ascii_start();
    let (before, word) = last_word(text);
    if word.get(2) == Some(&b':')
        && let (earlier, [_, _, _, _, b'-', _, _, b'-', _, _]) = last_word(before)
    {
        text = earlier;
    }
    let (before, word) = last_word(text);
    let is_mode = word.len() <= 2 && word.iter().all(|letter| b"KUHGg".contains(letter));
    if is_mode && (before.ends_with(b"]") || ends_in_number(before)) {
        text = before;
    }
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
