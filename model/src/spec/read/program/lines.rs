//! Splits a body into parsed lines, each with its indentation and the line of Python that it came from.

use crate::spec::document::Value;
use crate::spec::syntax::{Line, Name, Parser, Text};
use crate::spec::{Error, Origin, Result, Source, Span};

const LONGEST_EXCERPT: usize = 400;

pub struct Indented {
    pub line: Line,
    pub indent: usize,
    pub span: Span,
    /// The number after `@`.
    pub mark: Option<usize>,
}

/// The lines that have not been taken yet, last first.
pub struct Lines(Vec<Indented>);

impl Lines {
    pub fn split(strings: &[Value], source: &Source) -> Result<Self> {
        let mut lines = Vec::new();
        for string in strings {
            let (whole, mut start) = (Text::in_file(string.text()?, string.span, source), 0);
            for text in whole.value.split('\n') {
                let (code, mark) = without_mark(text.trim_end());
                let blank = &code[..code.len() - code.trim_start().len()];
                let part = whole.part(start + blank.len()..start + code.len());
                start += text.len() + 1;
                match Parser::run(&part, |parser| parser.line())? {
                    Line::Blank => {}
                    line => lines.push(Indented { line, indent: width(blank), span: part.span, mark }),
                }
            }
        }
        lines.reverse();
        Ok(Lines(lines))
    }

    pub fn peek(&self) -> Option<&Indented> {
        self.0.last()
    }

    pub fn take_if(&mut self, wanted: impl FnOnce(&Indented) -> bool) -> Option<Indented> {
        self.0.pop_if(|line| wanted(line))
    }

    /// The indentation of the block that the line at `indent` opens.
    pub fn deeper(&self, indent: usize, opening: Span) -> Result<usize> {
        let next = self.peek().map(|line| line.indent).filter(|&next| next > indent);
        next.ok_or_else(|| Error::at(opening, "expected an indented block after this line").help("write `pass`"))
    }

    pub fn scoped_names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().flat_map(|each| if let Line::Scope(names) = &each.line { &names[..] } else { &[] })
    }
}

fn without_mark(text: &str) -> (&str, Option<usize>) {
    match text.rsplit_once('@').map(|(code, digits)| (code, digits.parse().ok())) {
        Some((code, mark @ Some(_))) if !code.contains('#') || code.contains(['\'', '"']) => (code.trim_end(), mark),
        _ => (text, None),
    }
}

/// As in Python, a tab goes to the next multiple of 8.
fn width(blank: &str) -> usize {
    blank.chars().fold(0, |column, c| if c == '\t' { column / 8 * 8 + 8 } else { column + 1 })
}

/// Finds a span's line without reading the file up to it each time.
pub struct LineNumbers<'a> {
    source: &'a Source,
    starts: Vec<usize>,
}

impl<'a> LineNumbers<'a> {
    pub fn new(source: &'a Source) -> Self {
        let later = source.text.match_indices('\n').map(|(at, _)| at + 1);
        LineNumbers { source, starts: std::iter::once(0).chain(later).collect() }
    }

    pub fn origin(&self, span: Span) -> Origin {
        let line = self.starts.partition_point(|&start| start <= span.start as usize);
        let (start, end) = (self.starts[line - 1], self.starts.get(line).map_or(self.source.text.len(), |end| end - 1));
        // In JSON the whole body may be one line.
        let shown = if end - start > LONGEST_EXCERPT { self.source.slice(span) } else { &self.source.text[start..end] };
        Origin { file: self.source.path.clone(), line, text: shown.chars().take(LONGEST_EXCERPT).collect() }
    }
}
