//! The embedded font: its files, and measuring and wrapping text in it.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use ttf_parser::Face;

use crate::text::printable;

/// The fallbacks have Arimo's widths, so an editor that ignores embedded fonts keeps the layout.
pub(crate) const FAMILY: &str = "Arimo, Arial, Helvetica, 'Liberation Sans', sans-serif";

const REGULAR: &[u8] = include_bytes!("../fonts/Arimo-Regular.ttf");
const BOLD: &[u8] = include_bytes!("../fonts/Arimo-Bold.ttf");
pub(crate) const FILES: [&[u8]; 2] = [REGULAR, BOLD];

static FACES: LazyLock<[Face<'static>; 2]> =
    LazyLock::new(|| FILES.map(|file| Face::parse(file, 0).expect("the embedded fonts are valid")));

/// CSS rules that carry the font to a browser.
pub(crate) fn css() -> String {
    [(400, REGULAR), (700, BOLD)]
        .map(|(weight, file)| {
            let data = BASE64_STANDARD.encode(file);
            format!(
                "@font-face{{font-family:Arimo;font-weight:{weight};\
                 src:url(data:font/ttf;base64,{data})}}\n"
            )
        })
        .concat()
}

/// A size in pixels, a weight and a colour.
#[derive(Clone, Copy)]
pub(crate) struct Font {
    pub size: f64,
    pub bold: bool,
    pub colour: &'static str,
}

impl Font {
    pub fn line_height(self) -> f64 {
        self.size * 1.3
    }

    pub fn width(self, text: &str) -> f64 {
        text.chars().map(|c| self.advance(c)).sum()
    }

    fn advance(self, c: char) -> f64 {
        let face = &FACES[usize::from(self.bold)];
        // A browser takes a missing letter from another font, where it is about one em wide at most.
        let ems = face
            .glyph_index(c)
            .and_then(|glyph| face.glyph_hor_advance(glyph))
            .map_or(1.0, |units| {
                f64::from(units) / f64::from(face.units_per_em())
            });
        ems * self.size
    }

    /// Printable lines no wider than `limit`. They break at spaces; a word that is too long for a
    /// line breaks after `/`, `-` or `_`, and failing that anywhere.
    pub fn wrap(self, text: &str, limit: f64) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_ascii_whitespace().map(printable) {
            let mut joint = " ";
            for piece in self.pieces(&word, limit) {
                match lines.last_mut() {
                    Some(line)
                        if self.width(line) + self.width(joint) + self.width(piece) <= limit =>
                    {
                        line.extend([joint, piece]);
                    }
                    _ => lines.push(piece.to_owned()),
                }
                joint = "";
            }
        }
        lines
    }

    fn pieces(self, word: &str, limit: f64) -> Vec<&str> {
        if self.width(word) <= limit {
            return vec![word];
        }
        word.split_inclusive(['/', '-', '_'])
            .flat_map(|part| {
                let too_long = self.width(part) > limit;
                part.split_inclusive(move |_| too_long)
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FONT: Font = Font {
        size: 10.0,
        bold: false,
        colour: "#000",
    };

    #[test]
    fn both_weights_have_the_signs_that_figures_use() {
        for face in FACES.iter() {
            for c in "κΔαπ−±×≤≥→–…éßłЖ".chars() {
                assert!(face.glyph_index(c).is_some(), "{c} is missing");
            }
        }
    }

    #[test]
    fn wrapping_prefers_spaces_then_separators() {
        // Arial's digits are 0.556 em wide: five fit in 30 pixels.
        assert_eq!(FONT.wrap("12 34\n567", 30.0), ["12 34", "567"]);
        assert_eq!(FONT.wrap("123/4567", 30.0), ["123/", "4567"]);
        assert_eq!(FONT.wrap("1234567", 30.0), ["12345", "67"]);
        assert!(FONT.wrap(" ", 30.0).is_empty());
    }
}
