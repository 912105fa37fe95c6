//! The grammar of a typed line, which the IDE and `repl` share: a question, `/command`, `>gdb command`
//! or `!shell command`.

use serde_json::{Map, Value, json};

use super::command::Completion;
use super::tool::ToolSpec;
use crate::text::did_you_mean;

pub const GDB_TOOL: &str = "gdb_send_command";
pub const SHELL_TOOL: &str = "linux_run_command";

#[derive(Debug, PartialEq)]
pub enum Line {
    Empty,
    Question(String),
    /// `/TOOL_NAME`, `>` and `!` all come to this.
    Tool {
        name: String,
        arguments: Value,
    },
    /// With the rest of the line.
    Slash(Slash, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slash {
    Help,
    Tools,
    Note,
    Clear,
    Model,
    Role,
    Layout,
    Theme,
    Quit,
}

pub struct SlashCommand {
    pub slash: Slash,
    pub name: &'static str,
    /// What must follow the name, or may if it is in brackets.
    pub argument: &'static str,
    pub about: &'static str,
}

const fn command(slash: Slash, [name, argument, about]: [&'static str; 3]) -> SlashCommand {
    SlashCommand { slash, name, argument, about }
}

pub const COMMANDS: &[SlashCommand] = &[
    command(Slash::Help, ["help", "", "Show the keys and commands"]),
    command(Slash::Tools, ["tools", "", "List the tools that /TOOL_NAME calls"]),
    command(Slash::Note, ["note", "TEXT", "Put a note in the recording"]),
    command(Slash::Clear, ["clear", "", "Make the model forget the conversation"]),
    command(Slash::Model, ["model", "[NAME]", "Switch to a profile, a model or a URL, or list them"]),
    command(Slash::Role, ["role", "[NAME]", "Give the agent a role, or list them"]),
    command(Slash::Layout, ["layout", "NAME", "Switch the IDE's layout"]),
    command(Slash::Theme, ["theme", "NAME", "Switch the IDE's theme"]),
    command(Slash::Quit, ["quit", "", "Quit"]),
];

/// An error says how to mend the line. A leading space makes any line a question.
pub fn parse(line: &str, tools: &[ToolSpec]) -> Result<Line, String> {
    let tool = |name: &str, command: &str, example: &str| match command.trim() {
        "" => Err(format!("A command must follow, as in `{example}`.")),
        command => Ok(Line::Tool { name: name.into(), arguments: json!({ "command": command }) }),
    };
    if let Some(command) = line.strip_prefix('>') {
        tool(GDB_TOOL, command, ">info frame")
    } else if let Some(command) = line.strip_prefix('!') {
        tool(SHELL_TOOL, command, "!uname -a")
    } else if let Some((name, rest)) = slash_parts(line) {
        parse_slash(name, rest.trim(), tools)
    } else if line.trim().is_empty() {
        Ok(Line::Empty)
    } else {
        Ok(Line::Question(line.trim().into()))
    }
}

/// A line that begins with a path, such as `/usr/bin/app hangs`, is no command.
fn slash_parts(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    (!name.contains('/')).then_some((name, rest))
}

fn parse_slash(name: &str, rest: &str, tools: &[ToolSpec]) -> Result<Line, String> {
    if let Some(command) = COMMANDS.iter().find(|command| command.name == name) {
        if rest.is_empty() != command.argument.is_empty() && !command.argument.starts_with('[') {
            return Err(format!("Usage: /{name} {}", command.argument).trim_end().into());
        }
        return Ok(Line::Slash(command.slash, rest.into()));
    }
    let Some(tool) = tools.iter().find(|tool| tool.name == name) else {
        let names = COMMANDS.iter().map(|command| command.name).chain(tools.iter().map(|tool| &*tool.name));
        return Err(format!("There is no /{name}.{} /help lists the commands.", did_you_mean(name, names)));
    };
    let arguments = arguments(tool, rest).map_err(|cause| format!("{cause} Usage: {}", usage(tool)))?;
    Ok(Line::Tool { name: name.into(), arguments })
}

/// A tool's parameters, the required ones first, each with whether it is required.
fn parameters(tool: &ToolSpec) -> Vec<(&str, bool)> {
    let required = tool.parameters["required"].as_array().map_or(&[][..], Vec::as_slice);
    let names = tool.parameters["properties"].as_object().into_iter().flat_map(Map::keys);
    let mut all: Vec<_> = names.map(|name| (&**name, required.iter().any(|known| known == name))).collect();
    all.sort_by_key(|(_, required)| !required);
    all
}

/// Such as `/linux_read_file path [max_bytes]`.
pub fn usage(tool: &ToolSpec) -> String {
    let word = |(name, required)| if required { format!(" {name}") } else { format!(" [{name}]") };
    format!("/{}{}", tool.name, parameters(tool).into_iter().map(word).collect::<String>())
}

/// Takes a JSON object, or words that are `name=value` or fill the parameters in order.
fn arguments(tool: &ToolSpec, text: &str) -> Result<Value, String> {
    if text.starts_with('{') {
        return serde_json::from_str(text).map_err(|error| format!("The JSON is not valid: {error}."));
    }
    let parameters = parameters(tool);
    let named = |word: &str| {
        let (name, value) = word.split_once('=')?;
        let is_known = parameters.iter().any(|(known, _)| *known == name);
        is_known.then(|| (name.to_owned(), value.to_owned()))
    };
    let words = match parameters[..] {
        // An expression or a command keeps its own spaces and quotes.
        [_] if !text.is_empty() && named(text).is_none() => vec![text.to_owned()],
        _ => shell_words::split(text).map_err(|_| "A quote is not closed.")?,
    };
    let mut given: Vec<_> = words.iter().filter_map(|word| named(word)).collect();
    for word in words.iter().filter(|word| named(word).is_none()) {
        let free = parameters.iter().find(|(name, _)| given.iter().all(|(taken, _)| taken != name));
        let (name, _) =
            free.ok_or(format!("`{word}` is one argument too many. Quote a value with spaces."))?;
        given.push(((*name).into(), word.clone()));
    }
    let typed = |(name, word): (String, String)| {
        let value = typed_value(&tool.parameters["properties"][&name], word);
        (name, value)
    };
    Ok(Value::Object(given.into_iter().map(typed).collect()))
}

fn typed_value(schema: &Value, word: String) -> Value {
    let allows = |kind: &str| {
        schema["type"] == kind
            || schema["type"].as_array().is_some_and(|kinds| kinds.iter().any(|k| k == kind))
    };
    match serde_json::from_str(&word) {
        _ if allows("string") => word.into(),
        Ok(Value::Array(items)) => items.into(),
        _ if allows("array") => shell_words::split(&word).unwrap_or_else(|_| vec![word]).into(),
        Ok(value) => value,
        Err(_) => word.into(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The whole line, completed.
    pub line: String,
    pub about: String,
}

/// The slash commands, tools or parameter names that could complete `line`.
pub fn complete_slash(line: &str, tools: &[ToolSpec]) -> Vec<Candidate> {
    let Some((name, rest)) = slash_parts(line) else { return Vec::new() };
    if rest.is_empty() {
        let commands = COMMANDS.iter().map(|command| (command.name, command.about));
        let all = commands.chain(tools.iter().map(|tool| (&*tool.name, &*tool.description)));
        let mut found: Vec<_> = all.filter(|(known, _)| known.contains(name)).collect();
        found.sort_by_key(|(known, _)| !known.starts_with(name));
        let candidate =
            |(name, about): (&str, &str)| Candidate { line: format!("/{name} "), about: about.into() };
        return found.into_iter().map(candidate).collect();
    }
    let Some(tool) = tools.iter().find(|tool| tool.name == name) else { return Vec::new() };
    let word = rest.rsplit(char::is_whitespace).next().unwrap_or_default();
    let head = &line[..line.len() - word.len()];
    let open = |name: &&str| name.starts_with(word) && !rest.contains(&format!(" {name}="));
    let candidate = |name: &str| Candidate {
        line: format!("{head}{name}="),
        about: tool.parameters["properties"][name]["description"].as_str().unwrap_or_default().into(),
    };
    parameters(tool).into_iter().map(|(name, _)| name).filter(open).map(candidate).collect()
}

/// What to ask the host in order to complete a `>` or `!` line. Each of its answers goes after the
/// text returned here.
pub fn completion_request(line: &str) -> Option<(&str, Completion)> {
    if let Some(command) = line.strip_prefix('>') {
        let command = command.trim_start();
        return Some((&line[..line.len() - command.len()], Completion::Gdb(command.into())));
    }
    let word = line.strip_prefix('!')?.rsplit([' ', '\t', '\n', ';', '|', '&', '<', '>', '(']).next()?;
    let head = &line[..line.len() - word.len()];
    let before = head[1..].trim_end();
    let begins_command = before.is_empty() || before.ends_with([';', '|', '&', '(']);
    let kind = if begins_command && !word.contains('/') { Completion::Program } else { Completion::Path };
    Some((head, kind(word.into())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::tool::Class;

    fn tools() -> Vec<ToolSpec> {
        let tool = |name: &str, parameters| ToolSpec {
            name: name.into(),
            description: String::new(),
            class: Class::Read,
            parameters,
        };
        let grep = json!({"required": ["pattern", "path"], "properties": {
            "recursive": {"type": "boolean"}, "pattern": {"type": "string"}, "path": {"type": "string"}}});
        let print = json!({"required": ["expr"], "properties": {"expr": {"type": "string"}}});
        vec![tool("linux_grep", grep), tool("gdb_print", print)]
    }

    fn arguments_of(line: &str) -> Value {
        match parse(line, &tools()) {
            Ok(Line::Tool { arguments, .. }) => arguments,
            other => panic!("{line}: {other:?}"),
        }
    }

    #[test]
    fn the_first_character_picks_the_kind() {
        assert_eq!(parse("why?", &[]), Ok(Line::Question("why?".into())));
        assert_eq!(parse("/usr/bin/app hangs", &[]), Ok(Line::Question("/usr/bin/app hangs".into())));
        assert_eq!(parse(" !ok is true", &[]), Ok(Line::Question("!ok is true".into())));
        assert_eq!(parse("/note a b", &[]), Ok(Line::Slash(Slash::Note, "a b".into())));
        let arguments = json!({"command": "p 'a'"});
        assert_eq!(parse("> p 'a'", &[]), Ok(Line::Tool { name: GDB_TOOL.into(), arguments }));
    }

    #[test]
    fn tool_arguments_come_by_position_by_name_or_as_json() {
        let expected = json!({"pattern": "42", "path": "my dir", "recursive": true});
        assert_eq!(arguments_of("/linux_grep 42 'my dir' true"), expected);
        assert_eq!(arguments_of("/linux_grep path='my dir' recursive=true 42"), expected);
        assert_eq!(arguments_of(&format!("/linux_grep {expected}")), expected);
        assert_eq!(arguments_of("/gdb_print c == 'x'"), json!({"expr": "c == 'x'"}));
    }

    #[test]
    fn a_mistake_says_how_to_mend_it() {
        let error = |line| parse(line, &tools()).unwrap_err();
        assert!(error("/gdb_prnt x").contains("Did you mean `gdb_print`?"));
        assert!(error("/linux_grep a b true d").ends_with("Usage: /linux_grep pattern path [recursive]"));
        assert_eq!(error("/note"), "Usage: /note TEXT");
    }

    #[test]
    fn completion_knows_what_the_last_word_is() {
        let lines = |line| complete_slash(line, &tools()).into_iter().map(|c| c.line).collect::<Vec<_>>();
        assert_eq!(lines("/print"), ["/gdb_print "]);
        assert_eq!(lines("/linux_grep path=x pa"), ["/linux_grep path=x pattern="]);
        assert_eq!(completion_request("> info fr"), Some(("> ", Completion::Gdb("info fr".into()))));
        assert_eq!(completion_request("!ls | gr"), Some(("!ls | ", Completion::Program("gr".into()))));
        assert_eq!(completion_request("!cat /et"), Some(("!cat ", Completion::Path("/et".into()))));
    }
}
