//! The few SVG shapes that the pictures use. Their looks are in `style.css`.

use super::escape;
use crate::printable;

/// The width of a character.
pub const EM: i32 = 7;

#[derive(Clone, Copy)]
pub struct Area {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub fn rect(self, class: &str) -> String {
        let Area { x, y, width, height } = self;
        format!("<rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"4\"/>")
    }

    /// Centred, with its baseline `down` from the top.
    pub fn line(self, down: i32, class: &str, words: &str) -> String {
        text(self.x + self.width / 2, self.y + down, class, words)
    }

    pub fn hatch(self) -> String {
        let strokes = (8..self.width + self.height).step_by(8).map(|along| {
            let (top, bottom) = (along.min(self.width), along.min(self.height));
            format!("M{} {}L{} {}", self.x + top, self.y + along - top, self.x + along - bottom, self.y + bottom)
        });
        path("hatch", &strokes.collect::<String>())
    }
}

pub fn text(x: i32, y: i32, class: &str, words: &str) -> String {
    format!("<text class=\"{class}\" x=\"{x}\" y=\"{y}\">{}</text>", escape(&printable(words)))
}

pub fn path(class: &str, moves: &str) -> String {
    format!("<path class=\"{class}\" d=\"{moves}\"/>")
}

pub fn width_of(words: &str) -> i32 {
    words.chars().count() as i32 * EM
}

pub fn figure(width: i32, height: i32, shapes: &str, caption: &str) -> String {
    let caption = escape(&printable(caption));
    format!(
        "<figure>\n<svg viewBox=\"0 0 {width} {height}\" width=\"{width}\" height=\"{height}\" role=\"group\" \
         aria-label=\"{caption}\">\n{shapes}</svg>\n<figcaption>{caption}</figcaption>\n</figure>\n"
    )
}
