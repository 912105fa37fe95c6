//! A report apart from its form. All text in it is foreign, and each form escapes it in its own way.

use pulldown_cmark::{Event as Markup, Parser, Tag};

use crate::protocol::event::Seq;
use crate::text::printable;

pub struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
    /// Whether the events that it cites are in it.
    pub(super) has_anchors: bool,
}

pub(super) enum Block {
    Section(&'static str),
    Fields(Vec<(&'static str, String)>),
    /// A line in bold, such as a question or a claim.
    Lead(String),
    Text(String),
    /// What a model wrote.
    Markdown(String),
    Code(String),
    /// Each with the event that it points to.
    List(Vec<(Option<Seq>, String)>),
    Moment(Moment),
}

/// One step of the story.
pub(super) struct Moment {
    /// Its first event, and any others that a citation may name.
    pub seqs: Vec<Seq>,
    pub when: String,
    pub kind: &'static str,
    pub title: String,
    pub body: Vec<Block>,
    pub folded: bool,
}

impl Document {
    /// For a terminal or a model.
    pub fn plain(&self) -> String {
        let mut text = format!("{}\n", self.title);
        self.blocks.iter().for_each(|block| text += &plain(block));
        printable(text.trim_end()).into_owned()
    }

    pub fn markdown(&self) -> String {
        let blocks = self.blocks.iter().map(|block| self.block_as_markdown(block));
        printable(&format!("# {}\n{}", escape(&self.title), blocks.collect::<String>())).into_owned()
    }

    fn block_as_markdown(&self, block: &Block) -> String {
        let body = match block {
            Block::Section(title) => format!("## {title}\n"),
            Block::Fields(fields) => {
                fields.iter().map(|(name, value)| format!("- **{name}:** {}\n", escape(value))).collect()
            }
            Block::Lead(text) => format!("**{}**\n", escape(text)),
            Block::Text(text) => format!("{}\n", escape(text)),
            // Behind the quote's mark a tab is narrower, and indented code would turn into live HTML.
            Block::Markdown(text) => prefixed("> ", &defuse(&printable(text).replace('\t', "    "))),
            Block::Code(text) => {
                let text = printable(text);
                let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let fence = "`".repeat(longest.max(2) + 1);
                format!("{fence}\n{}\n{fence}\n", text.trim_end())
            }
            Block::List(items) => {
                let item = |(seq, text): &(Option<Seq>, String)| match seq {
                    Some(seq) if self.has_anchors => format!("- [#{seq}](#e{seq}) {}\n", escape(text)),
                    Some(seq) => format!("- #{seq} {}\n", escape(text)),
                    None => format!("- {}\n", escape(text)),
                };
                items.iter().map(item).collect()
            }
            Block::Moment(Moment { seqs, when, kind, title, body, .. }) => {
                let anchors: String = seqs.iter().map(|seq| format!("<a id=\"e{seq}\"></a>")).collect();
                let body: String = body.iter().map(|block| self.block_as_markdown(block)).collect();
                let first = seqs.first().unwrap_or(&0);
                format!("### {anchors}#{first} {when} {kind} {}\n{body}", escape(title))
            }
        };
        format!("\n{body}")
    }
}

fn plain(block: &Block) -> String {
    match block {
        Block::Section(title) => format!("\n{title}\n"),
        Block::Fields(fields) => {
            let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
            fields.iter().map(|(name, value)| format!("  {name:width$}  {value}\n")).collect()
        }
        Block::Lead(text) | Block::Text(text) => prefixed("  ", text),
        Block::Markdown(text) | Block::Code(text) => prefixed("    ", text),
        Block::List(items) => {
            let item = |(seq, text): &(Option<Seq>, String)| match seq {
                Some(seq) => format!("    #{seq} {text}\n"),
                None => format!("  - {text}\n"),
            };
            items.iter().map(item).collect()
        }
        Block::Moment(Moment { seqs, when, kind, title, body, .. }) => {
            let body: String = body.iter().map(plain).collect();
            format!("#{} {when} {kind} {title}\n{body}", seqs.first().unwrap_or(&0))
        }
    }
}

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}").trim_end().to_owned() + "\n").collect()
}

/// One line that Markdown shows as it is. An underscore inside a word means nothing, and stays readable.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text.trim()).chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let is_markup = match c {
            '_' => !(is_word(at.checked_sub(1)) && is_word(Some(at + 1))),
            '#' | '>' | '-' | '+' => at == 0,
            _ => "\\`*[]<&~".contains(c),
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(if c == '\n' { ' ' } else { c });
    }
    escaped
}

/// Keeps a model's Markdown, but for raw HTML and images, which would run or fetch something when viewed.
fn defuse(markdown: &str) -> String {
    let mut places = Vec::new();
    for (markup, range) in Parser::new(markdown).into_offset_iter() {
        match markup {
            Markup::Html(_) | Markup::InlineHtml(_) => {
                places.extend(
                    markdown[range.clone()].match_indices(['<', '[']).map(|(at, _)| range.start + at),
                );
            }
            Markup::Start(Tag::Image { .. }) => places.push(range.start),
            _ => {}
        }
    }
    places.sort_unstable();
    let entity = |c| format!("&#{};", u32::from(c));
    let chars = markdown.char_indices();
    chars.map(|(at, c)| if places.binary_search(&at).is_ok() { entity(c) } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_makes_no_markup() {
        let hostile = "<img src=x> ![a](http://example.invalid/a.png)\n\n<script>x</script>\n```\n# *b*";
        let blocks =
            [Block::Text, Block::Lead, Block::Code, Block::Markdown].map(|block| block(hostile.into()));
        let markdown =
            Document { title: hostile.into(), blocks: blocks.into(), has_anchors: false }.markdown();
        let markup: Vec<_> = Parser::new(&markdown).collect();
        let is_active = |it: &&Markup| {
            matches!(it, Markup::Html(_) | Markup::InlineHtml(_) | Markup::Start(Tag::Image { .. }))
        };
        assert_eq!(markup.iter().find(is_active), None, "{markdown}");
        assert_eq!(markup.iter().filter(|it| matches!(it, Markup::Start(Tag::Heading { .. }))).count(), 1);
        assert_eq!(escape("read_sensor(*p)"), "read_sensor(\\*p)");
    }
}
