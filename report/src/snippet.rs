//! Compiler-style excerpts of a spec or of the Python that it came from.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Message, Renderer, Snippet};

use gridproof::spec::{Origin, Source, Span};

/// An underline longer than this is cut to its start.
const LONGEST_SPAN: usize = 400;
/// How much of a very long line is kept on each side of an underline.
const CONTEXT: usize = 4000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    Colour,
}

pub type Excerpt<'a> = Snippet<'a, Annotation<'a>>;

impl Style {
    pub fn render(self, group: Group) -> String {
        let renderer = if self == Style::Colour { Renderer::styled() } else { Renderer::plain() };
        // The renderer hides most control codes of a source line, with one column for each. This does the rest.
        let own = |c| c == '\n' || (c == '\x1b' && self == Style::Colour);
        renderer.render(&[group]).replace(|c| steers_terminal(c) && !own(c), "\u{fffd}") + "\n"
    }

    /// `text` in bold, in one of the terminal's eight colours.
    pub fn paint(self, colour: u8, text: &str) -> String {
        if self == Style::Colour { format!("\x1b[1;3{colour}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

pub fn note<'a>(text: String) -> Message<'a> {
    Level::NOTE.message(printable(&text))
}

pub fn help<'a>(text: &str) -> Message<'a> {
    Level::HELP.message(printable(text))
}

/// Control codes, and the marks that make text run the other way.
fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Users' names must not send control codes to a terminal.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if steers_terminal(c) { c.escape_default().collect() } else { vec![c] }).collect()
}

/// Escapes the control codes that JSON allows raw, in the way that JSON reads. It leaves `printable` text as it is.
pub fn printable_json(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\x7f'.. if steers_terminal(c) => shown += &format!("\\u{:04x}", u32::from(c)),
            _ => shown.push(c),
        }
    }
    shown
}

/// Only the lines of `span` go to the renderer, so that a large file costs nothing.
pub fn of_spec<'a>(source: &'a Source, span: Span, label: &str) -> Excerpt<'a> {
    let (text, start) = (&source.text, span.start as usize);
    let boundary = |at: usize| (at.min(text.len())..).find(|&at| text.is_char_boundary(at)).unwrap_or(text.len());
    let end = boundary((span.end as usize).min(start + LONGEST_SPAN));
    let first = text[..start].rfind('\n').map_or(0, |at| at + 1);
    let last = text[end..].find('\n').map_or(text.len(), |at| end + at).min(boundary(end + CONTEXT));
    let underline =
        AnnotationKind::Primary.span(start - first..end - first).label((!label.is_empty()).then(|| printable(label)));
    Snippet::source(&text[first..last])
        .line_start(source.position(span).0)
        .path(printable(&source.path))
        .annotation(underline)
}

pub fn of_python<'a>(origin: &'a Origin, label: &str) -> Excerpt<'a> {
    let text = origin.text.lines().next().unwrap_or_default().trim_end();
    let underline = AnnotationKind::Primary.span(text.len() - text.trim_start().len()..text.len());
    Snippet::source(text)
        .line_start(origin.line)
        .path(printable(&origin.file))
        .annotation(underline.label((!label.is_empty()).then(|| printable(label))))
}
