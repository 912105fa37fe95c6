//! Requests about frames and their variables.

use std::ops::Range;

use super::error::Refusal;
use super::record::Value;
use super::request::{Command, request};
use crate::protocol::debug::Frame;

/// The frames at these levels, or as many of them as there are. gdb refuses if there is none.
pub struct ListFrames(pub Range<u32>);

request!(
    ListFrames => Vec<Frame>,
    |Self(levels)| Command::new("-stack-list-frames").word(levels.start).word(last(levels)),
    |done| done.fields["stack"].items().iter().map(read_frame).collect()
);

pub struct FrameInfo;

request!(FrameInfo => Frame, |_| Command::new("-stack-info-frame"), |done| read_frame(&done.fields["frame"]));

/// The number of frames. It takes long in a runaway recursion, unless it is counted only `up_to` some number.
pub struct StackDepth {
    pub up_to: Option<u32>,
}

request!(
    StackDepth => u32,
    |it| it.up_to.into_iter().fold(Command::new("-stack-info-depth"), Command::word),
    |done| done.fields["depth"].number().ok_or_else(|| Refusal::lacking("depth"))?
);

pub struct SelectFrame(pub u32);

request!(SelectFrame, |it| Command::new("-stack-select-frame").hex(it.0));

/// An argument or a local variable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Local {
    pub name: String,
    pub is_argument: bool,
    pub type_name: Option<String>,
    pub value: Option<String>,
}

/// The arguments and locals of a frame, innermost block first.
pub enum ListVariables {
    /// Each has its type, and its value unless it is an array, a structure or a union.
    Simple,
    /// Each has its value, and none its type.
    Values,
}

request!(
    ListVariables => Vec<Local>,
    |it| {
        let detail = if matches!(it, Self::Simple) { "--simple-values" } else { "--all-values" };
        Command::new("-stack-list-variables").word(detail).with_expression()
    },
    |done| read_locals(&done.fields["variables"])
);

/// The arguments of each frame at these levels, as `ListVariables::Simple` gives them.
pub struct ListArguments(pub Range<u32>);

request!(
    ListArguments => Vec<Vec<Local>>,
    |Self(levels)| {
        Command::new("-stack-list-arguments").word("--simple-values").word(levels.start).word(last(levels)).with_expression()
    },
    |done| done.fields["stack-args"].items().iter().map(|frame| read_locals(&frame["args"])).collect()
);

fn last(levels: &Range<u32>) -> u32 {
    levels.end.saturating_sub(1).max(levels.start)
}

fn read_locals(list: &Value) -> Vec<Local> {
    let local = |it: &Value| Local {
        name: it["name"].str().into(),
        is_argument: it["arg"].is_present(),
        type_name: it["type"].owned(),
        value: it["value"].owned(),
    };
    list.items().iter().map(local).filter(|local| !local.name.ends_with("@entry")).collect()
}

pub fn read_frame(frame: &Value) -> Frame {
    Frame {
        level: frame["level"].number().unwrap_or(0),
        address: frame["addr"].address().unwrap_or(0),
        function: frame["func"].text().unwrap_or("??").into(),
        file: frame["fullname"].owned().or(frame["file"].owned()),
        line: frame["line"].number(),
        library: frame["from"].owned(),
    }
}
