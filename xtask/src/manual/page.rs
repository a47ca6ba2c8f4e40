//! What a Markdown page links to, runs and shows.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    pub(super) anchors: Vec<String>,
    pub(super) links: Vec<String>,
    pub(super) steps: Vec<Step>,
}

/// One command of an `sh` block.
pub(super) struct Step {
    pub(super) command: String,
    /// Where the page shows its output: in a `text` block straight after the block that it ends.
    pub(super) shown: Option<Range<usize>>,
}

impl Page {
    pub(super) fn parse(text: String) -> Self {
        let mut page = Self::default();
        let (mut words, mut place, mut language) = (String::new(), 0..0, String::new());
        let mut commands_end = None;
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&words),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    let start =
                        text[span.clone()].find('\n').map_or(span.end, |at| span.start + at + 1);
                    (words, place, language) = (String::new(), start..start, name.into_string());
                }
                Event::Text(more) | Event::Code(more) => {
                    words += &more;
                    place.end = span.end;
                }
                Event::End(TagEnd::CodeBlock) => {
                    let follows =
                        commands_end.is_some_and(|end| text[end..span.start].trim().is_empty());
                    match (std::mem::take(&mut language).as_str(), page.steps.last_mut()) {
                        ("sh", _) => {
                            page.add_steps(&words);
                            commands_end = Some(span.end);
                        }
                        ("text", Some(step)) if follows => step.shown = Some(place.clone()),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Self { text, ..page }
    }

    /// Names it as GitHub does.
    fn add_anchor(&mut self, heading: &str) {
        let mut stem = heading.to_lowercase().replace(' ', "-");
        stem.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let (mut anchor, mut repeats) = (stem.clone(), 0);
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{stem}-{repeats}");
        }
        self.anchors.push(anchor);
    }

    fn add_steps(&mut self, block: &str) {
        let block = block.replace("\\\n", "");
        let commands = block.lines().map(str::trim).filter(|line| !line.is_empty());
        self.steps
            .extend(commands.map(|command| Step { command: command.to_owned(), shown: None }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_belongs_only_to_the_command_straight_before_it() {
        let text = "```sh\na\nb \\\nc\n```\n\n```text\nout\n```\n\n```sh\nd\n```\n\nOr:\n\n```text\nno\n```\n";
        let page = Page::parse(text.to_owned());
        let steps =
            page.steps.iter().map(|step| (&*step.command, step.shown.clone().map(|at| &text[at])));
        assert_eq!(steps.collect::<Vec<_>>(), [("a", None), ("b c", Some("out\n")), ("d", None)]);
    }

    #[test]
    fn anchors_drop_punctuation_and_number_repeats() {
        let page = Page::parse("# What `plan` prints, once\n## A\n## A\n[x](b.md#c)".to_owned());
        assert_eq!(page.anchors, ["what-plan-prints-once", "a", "a-1"]);
        assert_eq!(page.links, ["b.md#c"]);
    }
}
