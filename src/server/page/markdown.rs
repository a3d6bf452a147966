//! This module renders an agent's Markdown safely. HTML in it stays text, images are not loaded, and
//! only links to `http` and `https` addresses are kept.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::domain::text::{head_and_tail, printable};

const MAX_BYTES: usize = 32 * 1024;

pub fn render(text: &str) -> Markup {
    let text = printable(&head_and_tail(text, MAX_BYTES));
    let mut is_in_link = false;
    let safe = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| {
        Some(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // Agents break lines where they mean to, as in a chat.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => return None,
            Event::Start(Tag::Link { link_type, dest_url, id, .. }) => {
                is_in_link = ["http://", "https://"].iter().any(|it| dest_url.starts_with(it));
                let link = Tag::Link { link_type, title: dest_url.clone(), dest_url, id };
                return is_in_link.then_some(Event::Start(link));
            }
            Event::End(TagEnd::Link) if !is_in_link => return None,
            // The agent's headings must not look like the page's own, or be a part of its outline.
            Event::Start(Tag::Heading { .. }) => Event::InlineHtml("<p><b>".into()),
            Event::End(TagEnd::Heading(_)) => Event::InlineHtml("</b></p>".into()),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            // An alignment would be an inline style, which the page forbids.
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            other => other,
        })
    });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, safe);
    html! { div.markdown { (PreEscaped(rendered)) } }
}

/// Returns the words of `text` without their markup.
pub fn plain_text(text: &str) -> String {
    let words = Parser::new(text).map(|event| match event {
        Event::Text(words) | Event::Code(words) | Event::Html(words) | Event::InlineHtml(words) => {
            words
        }
        Event::Start(_) | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) => "".into(),
        _ => " ".into(),
    });
    words.fold(String::new(), |all, words| all + &words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_markup_is_rendered() {
        for (text, expected) in [
            ("**a** `<b>`", "<p><strong>a</strong> <code>&lt;b&gt;</code></p>"),
            ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>"),
            ("a <img onerror=x>", "<p>a &lt;img onerror=x&gt;</p>"),
            ("![a](https://e.test/b)", "<p>a</p>"),
            ("[a](javascript:x) [b](#/new) <data:x>", "<p>a b data:x</p>"),
            (
                "[a](https://e.test/\"x)",
                r#"<a href="https://e.test/%22x" title="https://e.test/&quot;x">a</a>"#,
            ),
            ("# a", "<p><b>a</b></p>"),
            ("|a|\n|-:|", "<th>a</th>"),
        ] {
            let rendered = render(text).into_string();
            assert!(rendered.contains(expected), "{rendered}");
        }
    }
}
