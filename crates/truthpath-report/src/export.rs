//! A figure as a file: SVG, and from that SVG, PNG and PDF.

use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::{tiny_skia, usvg};

use crate::{Error, Figure, Result, draw, font};

/// 288 dots an inch at the figure's own size.
const PNG_SCALE: f32 = 3.0;
/// 600 dots an inch, which publishers ask of line drawings.
const PRINTED_PNG_SCALE: f32 = 6.25;
/// Bounds the bitmap at 256 MB, however many panels there are.
const PNG_MAX_PIXELS: f32 = 64e6;
const POINTS_PER_PIXEL: f32 = 0.75;

impl Figure {
    /// An SVG document whose text stays text, with the font inside.
    pub fn to_svg(&self) -> String {
        draw::sheet(self, &font::css())
    }

    /// A PNG on white, at three times the SVG's size, or at 600 dots an inch if the figure has a
    /// [width](Figure::width). It is smaller if that passes 64 million pixels.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        let failed = |reason: String| Error::Export {
            format: "PNG",
            reason,
        };
        let tree = self.tree().map_err(|error| failed(error.to_string()))?;
        let (width, height) = (tree.size().width(), tree.size().height());
        let scale = self.inches.map_or(PNG_SCALE, |_| PRINTED_PNG_SCALE);
        let scale = scale.min((PNG_MAX_PIXELS / (width * height)).sqrt());
        let [across, down] = [width, height].map(|length| (length * scale).round() as u32);
        let mut pixmap = tiny_skia::Pixmap::new(across, down)
            .ok_or_else(|| failed("it is too large; use fewer panels".into()))?;
        let transform = tiny_skia::Transform::from_scale(scale, scale);
        resvg::render(&tree, transform, &mut pixmap.as_mut());
        pixmap
            .encode_png()
            .map_err(|error| failed(error.to_string()))
    }

    /// A one-page vector PDF, cut to the figure, with selectable text and the font inside.
    pub fn to_pdf(&self) -> Result<Vec<u8>> {
        let failed = |reason: String| Error::Export {
            format: "PDF",
            reason,
        };
        let tree = self.tree().map_err(|error| failed(error.to_string()))?;
        let size = krilla::geom::Size::from_wh(
            tree.size().width() * POINTS_PER_PIXEL,
            tree.size().height() * POINTS_PER_PIXEL,
        )
        .ok_or_else(|| failed("it has no area".into()))?;

        let mut document = krilla::Document::new();
        let mut page = document.start_page_with(PageSettings::new(size));
        let mut surface = page.surface();
        let drawn = surface.draw_svg(&tree, size, SvgSettings::default());
        surface.finish();
        page.finish();
        drawn.ok_or_else(|| failed("its drawing could not be converted".into()))?;
        document
            .finish()
            .map_err(|error| failed(format!("{error:?}")))
    }

    fn tree(&self) -> std::result::Result<usvg::Tree, usvg::Error> {
        let mut options = usvg::Options::default();
        for file in font::FILES {
            options.fontdb_mut().load_font_data(file.to_vec());
        }
        usvg::Tree::from_str(&draw::sheet(self, ""), &options)
    }
}
