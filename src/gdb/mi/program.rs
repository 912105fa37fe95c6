//! Requests about gdb's settings, and about the files of the program.

use std::ops::Range;

use super::record::Value;
use super::request::{Command, request};
use crate::protocol::debug::CodeLocation;

/// Such as `print elements`.
pub struct ShowSetting(pub &'static str);

request!(ShowSetting => String, |it| Command::new("-gdb-show").word(it.0), |done| done.fields["value"].str().into());

/// The value is taken as it is, to the end of the line.
pub struct SetSetting(pub &'static str, pub String);

request!(SetSetting, |Self(name, value)| {
    let command = Command::new("-gdb-set").word(name);
    // These take text. Others read a number as an expression, in the person's radix.
    let is_text = ["args", "cwd"].contains(name);
    match value.parse::<u32>() {
        Ok(number @ 2..) if !is_text => command.hex(number),
        _ => command.word(value),
    }
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Library {
    /// On the target.
    pub path: String,
    pub has_symbols_loaded: bool,
    /// Where its code is. There is none when gdb could not find the file.
    pub code: Vec<Range<u64>>,
}

pub struct ListLibraries;

request!(ListLibraries => Vec<Library>, |_| Command::new("-file-list-shared-libraries"), |done| {
    let range = |it: &Value| Some(it["from"].address()?..it["to"].address()?);
    let library = |it: &Value| Library {
        path: it["target-name"].str().into(),
        has_symbols_loaded: it["symbols-loaded"].str() == "1",
        code: it["ranges"].items().iter().filter_map(range).collect(),
    };
    done.fields["shared-libraries"].items().iter().map(library).collect()
});

/// The full path of each source file of the program and its libraries. One may come several times.
pub struct ListSourceFiles;

request!(ListSourceFiles => Vec<String>, |_| Command::new("-file-list-exec-source-files"), |done| {
    done.fields["files"].items().iter().filter_map(|file| file["fullname"].owned()).collect()
});

/// The functions that have debug info, up to this many.
pub struct ListFunctions(pub usize);

request!(
    ListFunctions => Vec<CodeLocation>,
    |it| Command::new("-symbol-info-functions").word("--max-results").word(it.0),
    |done| {
        let files = done.fields["symbols"]["debug"].items().iter();
        let symbols = files.flat_map(|file| file["symbols"].items().iter().map(move |it| (file, it)));
        let place = |(file, it): (&Value, &Value)| {
            Some(CodeLocation { file: file["fullname"].owned()?, line: it["line"].number()?, function: it["name"].owned()? })
        };
        symbols.filter_map(place).collect()
    }
);

/// The console lines that start with this text.
pub struct Complete(pub String);

request!(Complete => Vec<String>, |it| Command::new("-complete").text(&it.0), |done| {
    done.fields["matches"].items().iter().filter_map(Value::owned).collect()
});

/// It does nothing, so its reply shows that gdb listens.
pub struct Ping;

request!(Ping, |_| Command::new("-list-features"));

pub struct EnablePrettyPrinting;

request!(EnablePrettyPrinting, |_| Command::new("-enable-pretty-printing"));
