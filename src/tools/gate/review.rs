//! The dangers that any tool's call can have, found from its arguments, so that no tool can forget them.

use serde_json::Value;

use crate::protocol::tool::Class;
use crate::secrets;
use crate::tools::{Effect, drastic};

pub struct Request<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub effect: Effect,
}

pub(super) fn review(request: &mut Request) {
    let Request { tool, arguments, effect } = request;
    let text = |name: &str| arguments[name].as_str();
    if effect.class != Class::Write {
        if let Some(path) = text("path").filter(|path| secrets::is_secret_file(path)) {
            effect.class = Class::Write;
            effect.action = format!("read {path}, which may hold a key or a password");
        }
        return;
    }
    let with_arguments = |program| format!("{} {}", shell_words::quote(program), words(&arguments["args"]));
    let make_target = text("target").filter(|_| tool.starts_with("compiler_"));
    let drastic = [
        text("command").and_then(drastic::command),
        text("binary").and_then(|program| drastic::command(&with_arguments(program))),
        make_target.and_then(|target| drastic::command(&format!("make {target}"))),
        text("service_name").and_then(drastic::unit),
        effect.paths.iter().find_map(|path| drastic::destination(path)),
    ];
    if let Some(why) = drastic.into_iter().flatten().next() {
        effect.needs_person.get_or_insert_with(|| why.into());
    }
}

fn words(arguments: &serde_json::Value) -> String {
    match arguments.as_array() {
        Some(list) => shell_words::join(list.iter().filter_map(|word| word.as_str())),
        None => arguments.as_str().unwrap_or_default().into(),
    }
}
