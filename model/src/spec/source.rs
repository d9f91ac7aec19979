//! A spec's text, and places in it.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{Error, Result, limits};

/// Byte offsets into a [`Source`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn to(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Span { start: range.start as u32, end: range.end as u32 }
    }
}

/// The text of one spec, with no byte-order mark and with `\n` line ends.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
    /// It was made from the file at `path`, and is not that file's own text.
    pub derived: bool,
    /// The names in a derived spec that its file does not have, and that no assumption can mention.
    pub made_up: Vec<String>,
    /// The entries of long tables, which the text names by position as `values = { attached = 0 }`. No file has any.
    pub attached: Vec<Arc<[i32]>>,
}

impl Source {
    pub fn new(path: impl Into<String>, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() };
        Self { path: path.into(), text, derived: false, made_up: vec![], attached: vec![] }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |cause: std::io::Error| Error::whole_file(format!("cannot read the file: {cause}"));
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        within_limit(size)?;
        // A pipe reports no size, so the read is capped too.
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        Self::decode(path.display().to_string(), &bytes)
    }

    /// Reads UTF-8, or UTF-16 with a byte-order mark as Windows shells write it.
    pub fn decode(path: impl Into<String>, bytes: &[u8]) -> Result<Self> {
        within_limit(bytes.len() as u64)?;
        let unit: fn([u8; 2]) -> u16 = match bytes {
            [0xff, 0xfe, ..] => u16::from_le_bytes,
            [0xfe, 0xff, ..] => u16::from_be_bytes,
            _ => return Ok(Self::new(path, utf8(bytes)?)),
        };
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        match String::from_utf16(&units) {
            Ok(text) if odd.is_empty() => Ok(Self::new(path, &text)),
            _ => Err(Error::whole_file("the file starts as UTF-16 but is not valid UTF-16")),
        }
    }

    /// Line and column of a span's start, both from 1.
    pub fn position(&self, span: Span) -> (usize, usize) {
        let before = &self.text[..span.start as usize];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    pub fn slice(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    pub fn stem(&self) -> String {
        Path::new(&self.path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The nearest span that lies in the text and splits no character.
    pub(super) fn snap(&self, range: Range<usize>) -> Span {
        let boundary = |at: usize| (0..=at.min(self.text.len())).rfind(|&i| self.text.is_char_boundary(i)).unwrap_or(0);
        (boundary(range.start)..boundary(range.end.max(range.start))).into()
    }
}

fn within_limit(size: u64) -> Result<()> {
    if size > limits::FILE_BYTES as u64 {
        return Err(Error::whole_file(format!(
            "the file is larger than the limit of {} MiB",
            limits::FILE_BYTES >> 20
        )));
    }
    Ok(())
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        let line = bytes[..at].iter().filter(|&&byte| byte == b'\n').count() + 1;
        Error::whole_file(format!("line {line} is not UTF-8 text (byte 0x{:02x})", bytes[at]))
            .help("save the file as UTF-8")
    })
}
