//! The records of gdb's machine interface, and the quoting of its commands.

use std::fmt::Write;
use std::ops::Index;
use std::str::FromStr;

/// gdb's own records nest a handful of levels.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// `^done`, `^running`, `^error` and the like.
    Result {
        token: Option<u64>,
        class: String,
        fields: Value,
    },
    /// `*stopped`, `=breakpoint-created` and the like.
    Async {
        class: String,
        fields: Value,
    },
    Stream {
        kind: StreamKind,
        text: String,
    },
    Prompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    Console,
    /// Warnings and errors.
    Log,
    /// What a remote stub prints.
    Target,
}

/// Indexing by a name that is not there gives `Missing`, so lookups chain: `stop["frame"]["line"].number()`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Missing,
    Text(String),
    Tuple(Vec<(String, Value)>),
    /// The names in a list such as `[frame={…},frame={…}]` are dropped.
    List(Vec<Value>),
}

impl Value {
    pub fn is_present(&self) -> bool {
        *self != Self::Missing
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Empty when it is not text.
    pub fn str(&self) -> &str {
        self.text().unwrap_or_default()
    }

    pub fn owned(&self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    pub fn number<T: FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    pub fn address(&self) -> Option<u64> {
        u64::from_str_radix(self.text()?.strip_prefix("0x")?, 16).ok()
    }

    /// Of a tuple, which may give one name many times.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let fields = if let Self::Tuple(fields) = self { &fields[..] } else { &[] };
        fields.iter().map(|(_, value)| value)
    }

    /// Empty when it is not a list.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }
}

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        static MISSING: Value = Value::Missing;
        let Self::Tuple(fields) = self else { return &MISSING };
        fields.iter().find(|(key, _)| key == name).map_or(&MISSING, |(_, value)| value)
    }
}

/// `None` for a line that is not MI, such as the output of a `shell` command.
pub fn parse(line: &[u8]) -> Option<Record> {
    let line = line.trim_ascii_end();
    if line == b"(gdb)" {
        return Some(Record::Prompt);
    }
    let mut input = Input(line);
    let token = input.word(|byte| byte.is_ascii_digit()).parse().ok();
    let stream = |kind, input: &mut Input| Some(Record::Stream { kind, text: input.string()? });
    let record = match input.next()? {
        b'~' => stream(StreamKind::Console, &mut input)?,
        b'&' => stream(StreamKind::Log, &mut input)?,
        b'@' => stream(StreamKind::Target, &mut input)?,
        b'^' => Record::Result { token, class: input.name()?, fields: input.fields()? },
        b'*' | b'=' | b'+' => Record::Async { class: input.name()?, fields: input.fields()? },
        _ => return None,
    };
    input.0.is_empty().then_some(record)
}

/// `text` as one argument of an MI command, on one line and free of control characters.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            c if c.is_ascii_control() => drop(write!(quoted, "\\{:03o}", u32::from(c))),
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn word(&mut self, belongs: impl Fn(u8) -> bool) -> String {
        let (word, rest) = self.0.split_at(self.0.iter().take_while(|&&byte| belongs(byte)).count());
        self.0 = rest;
        String::from_utf8_lossy(word).into_owned()
    }

    fn name(&mut self) -> Option<String> {
        Some(self.word(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)))
            .filter(|it| !it.is_empty())
    }

    fn fields(&mut self) -> Option<Value> {
        let mut fields = Vec::new();
        while self.eat(b',') {
            fields.push(self.field(0)?);
        }
        Some(Value::Tuple(fields))
    }

    /// The name is optional: gdb breaks its own grammar with `script={"a","b"}`.
    fn field(&mut self, depth: usize) -> Option<(String, Value)> {
        let name = match self.name() {
            Some(name) => self.eat(b'=').then_some(name)?,
            None => String::new(),
        };
        Some((name, self.value(depth)?))
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let close = match self.0.first()? {
            b'"' => return self.string().map(Value::Text),
            b'{' if depth < MAX_DEPTH => b'}',
            b'[' if depth < MAX_DEPTH => b']',
            _ => return None,
        };
        self.next();
        let mut fields = Vec::new();
        while !self.eat(close) {
            if !fields.is_empty() && !self.eat(b',') {
                return None;
            }
            fields.push(self.field(depth + 1)?);
        }
        let is_list = close == b']' || fields.first().is_some_and(|(name, _)| name.is_empty());
        Some(match is_list {
            true => Value::List(fields.into_iter().map(|(_, value)| value).collect()),
            false => Value::Tuple(fields),
        })
    }

    fn string(&mut self) -> Option<String> {
        self.eat(b'"').then_some(())?;
        let mut bytes = Vec::new();
        loop {
            let (plain, rest) = self.0.split_at(memchr::memchr2(b'"', b'\\', self.0)?);
            bytes.extend_from_slice(plain);
            self.0 = rest;
            if self.next()? == b'"' {
                return Some(
                    String::from_utf8(bytes)
                        .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into()),
                );
            }
            bytes.push(self.escaped()?);
        }
    }

    fn escaped(&mut self) -> Option<u8> {
        Some(match self.next()? {
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'a' => 0x07,
            b'b' => 0x08,
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'e' => 0x1b,
            first @ b'0'..=b'7' => {
                let mut byte = first - b'0';
                for _ in 0..2 {
                    let Some(digit @ b'0'..=b'7') = self.0.first() else { break };
                    byte = byte << 3 | (digit - b'0');
                    self.next();
                }
                byte
            }
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn fields(line: &str) -> Value {
        match parse(line.as_bytes()) {
            Some(Record::Result { fields, .. } | Record::Async { fields, .. }) => fields,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn octal_bytes_make_utf8() {
        let text = "caf\u{e9} \"x\"\\\n\u{fffd}".into();
        let record = parse(br#"~"caf\303\251 \"x\"\\\n\377""#);
        assert_eq!(record, Some(Record::Stream { kind: StreamKind::Console, text }));
    }

    #[test]
    fn tuples_and_both_kinds_of_list_nest() {
        let done = fields(r#"7^done,stack=[frame={addr="0x1f",args=[]},frame={line="12"}],ids=["a","b"]"#);
        assert_eq!(done["stack"].items()[0]["addr"].address(), Some(0x1f));
        assert_eq!(done["stack"].items()[1]["line"].number(), Some(12));
        assert_eq!(done["ids"].items()[1].str(), "b");
        assert!(!done["no"]["such"].is_present());
    }

    #[test]
    fn a_script_in_braces_is_a_list() {
        let modified = fields(r#"=breakpoint-modified,bkpt={script={"silent","bt"},times="1"}"#);
        assert_eq!(modified["bkpt"]["script"].items().len(), 2);
    }

    #[test]
    fn other_text_is_no_record() {
        let deep = format!("^done,a={}{}", "[".repeat(100_000), "]".repeat(100_000));
        for line in ["", "hello", "* item one", "^done,a=\"cut", "~\"a\" more", "=====", &deep] {
            assert_eq!(parse(line.as_bytes()), None);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn quoting_is_undone_by_parsing(text in any::<Vec<char>>().prop_map(String::from_iter)) {
            let quoted = quote(&text);
            prop_assert!(!quoted.contains(|c: char| c.is_ascii_control()));
            let done = fields(&format!("^done,value={quoted}"));
            prop_assert_eq!(done["value"].str(), text);
        }
    }
}
