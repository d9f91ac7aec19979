//! Maps places in a string's value back to the file, across quotes and escapes.

use std::ops::Range;

use crate::spec::{Source, Span};

/// The value of a string in a spec file.
pub struct Text<'a> {
    pub value: &'a str,
    /// The string with its quotes.
    pub span: Span,
    /// Where the value starts in the file.
    start: usize,
    /// The file offset of each byte, if escapes make it irregular.
    offsets: Option<Vec<usize>>,
}

impl<'a> Text<'a> {
    /// A string that is in no file. Spans count from its start.
    pub fn bare(value: &'a str) -> Self {
        Text { value, span: (0..value.len()).into(), start: 0, offsets: None }
    }

    pub fn in_file(value: &'a str, span: Span, source: &Source) -> Self {
        let raw = source.slice(span);
        let triple = raw.len() >= 6 && (raw.starts_with("\"\"\"") || raw.starts_with("'''"));
        let opening = if triple { 3 + usize::from(raw[3..].starts_with('\n')) } else { 1 };
        let start = span.start as usize + opening;
        let inner = raw.get(opening..).unwrap_or_default();
        let offsets = (!inner.starts_with(value)).then(|| align(value, inner, start));
        Text { value, span, start, offsets }
    }

    /// A stretch of the value, which still knows its place in the file.
    pub fn part(&self, range: Range<usize>) -> Text<'a> {
        let offsets = self.offsets.as_ref().map(|offsets| offsets[range.start..=range.end].to_vec());
        Text {
            value: &self.value[range.clone()],
            span: self.locate(range.clone()),
            start: self.start + range.start,
            offsets,
        }
    }

    pub fn locate(&self, range: Range<usize>) -> Span {
        match &self.offsets {
            Some(offsets) => (offsets[range.start]..offsets[range.end]).into(),
            None => (self.start + range.start..self.start + range.end).into(),
        }
    }
}

fn align(value: &str, raw: &str, start: usize) -> Vec<usize> {
    let mut rest = raw;
    let mut offsets = Vec::with_capacity(value.len() + 1);
    for decoded in value.chars() {
        // A backslash at the end of a line swallows the white space after it.
        while rest.starts_with('\\') && rest[1..].starts_with(char::is_whitespace) {
            rest = rest[1..].trim_start();
        }
        offsets.extend(std::iter::repeat_n(start + raw.len() - rest.len(), decoded.len_utf8()));
        let width = match rest.as_bytes() {
            [b'\\', b'u', ..] => 6 * decoded.len_utf16(),
            [b'\\', b'U', ..] => 10,
            [b'\\', b'x', ..] => 4,
            [b'\\', ..] => 2,
            _ => decoded.len_utf8(),
        };
        rest = rest.get(width..).unwrap_or_default();
    }
    offsets.push(start + raw.len() - rest.len());
    offsets
}
