//! A document as one page that has no script and fetches nothing.

use pulldown_cmark::{Event as Markup, Options, Parser, Tag, TagEnd};

use super::document::{Block, Document, Moment};
use crate::protocol::event::Seq;
use crate::text::printable;

const STYLE: &str = include_str!("../../assets/report.css");

impl Document {
    pub fn html(&self) -> String {
        let title = escape(&self.title);
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n<main>\n<h1>{title}</h1>\n{}</main>\n</html>\n",
            all(&self.blocks)
        )
    }
}

fn all(blocks: &[Block]) -> String {
    blocks.iter().map(|it| block(it) + "\n").collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Section(title) => format!("<h2>{title}</h2>"),
        Block::Fields(fields) => {
            let rows =
                fields.iter().map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escape(value)));
            format!("<dl>{}</dl>", rows.collect::<String>())
        }
        Block::Lead(text) => format!("<p class=\"lead\">{}</p>", escape(text)),
        Block::Text(text) => format!("<p class=\"text\">{}</p>", escape(text)),
        Block::Markdown(text) => format!("<blockquote>{}</blockquote>", markdown(text)),
        Block::Code(text) => format!("<pre>{}</pre>", escape(text.trim_end())),
        Block::List(items) => {
            let item = |(seq, text): &(Option<Seq>, String)| match seq {
                Some(seq) => format!("<li><a href=\"#e{seq}\">#{seq}</a> <code>{}</code></li>", escape(text)),
                None => format!("<li>{}</li>", escape(text)),
            };
            format!("<ul>{}</ul>", items.iter().map(item).collect::<String>())
        }
        Block::Moment(Moment { seqs, when, kind, title, body, folded }) => {
            let anchors: String = seqs.iter().map(|seq| format!("<i id=\"e{seq}\"></i>")).collect();
            let head = format!(
                "{anchors}<time>#{} · {when}</time><b>{kind}</b><span>{}</span>",
                seqs.first().unwrap_or(&0),
                escape(title)
            );
            match (body.is_empty(), if *folded { "" } else { " open" }) {
                (true, _) => format!("<div class=\"moment {kind}\"><header>{head}</header></div>"),
                (false, open) => {
                    format!(
                        "<details class=\"moment {kind}\"{open}><summary>{head}</summary>{}</details>",
                        all(body)
                    )
                }
            }
        }
    }
}

/// Raw HTML shows as text. A link or an image shows its words, since a model chose where it leads.
fn markdown(text: &str) -> String {
    let text = printable(text);
    let inert = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|markup| match markup {
        Markup::Html(raw) | Markup::InlineHtml(raw) => Some(Markup::Text(raw)),
        Markup::Start(Tag::Link { .. } | Tag::Image { .. }) | Markup::End(TagEnd::Link | TagEnd::Image) => {
            None
        }
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, inert);
    html
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_makes_no_element() {
        let hostile =
            "<script>x</script>\n\n![a](http://example.invalid/a) [b](javascript:x) <img src=x> `c`";
        let blocks =
            [Block::Text, Block::Lead, Block::Code, Block::Markdown].map(|block| block(hostile.into()));
        let page = Document { title: hostile.into(), blocks: blocks.into(), has_anchors: true }.html();
        for element in ["<script", "<img", "<a "] {
            assert!(!page.contains(element), "{element} in {page}");
        }
        assert!(page.contains("<code>c</code>"));
    }
}
