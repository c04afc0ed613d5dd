//! The files in `figures/`.

use std::path::Path;

use rayon::prelude::*;
use truthpath_report::Figure;

use crate::base::{Error, Result};
use crate::store::atomic;

/// How the files differ from the figures on the page.
#[derive(Clone, Copy)]
pub struct FigureStyle {
    inches: Option<f64>,
    bare: bool,
}

impl FigureStyle {
    pub fn new(inches: Option<f64>, bare: bool) -> Result<Self> {
        if inches.is_some_and(|inches| !Figure::WIDTHS.contains(&inches)) {
            let (least, most) = Figure::WIDTHS.into_inner();
            return Err(Error::Setting(format!(
                "`figure_width` must be from {least} to {most} inches"
            )));
        }
        Ok(Self { inches, bare })
    }

    pub fn write(self, into: &Path, figures: &[(&str, Figure)]) -> Result<()> {
        figures.par_iter().try_for_each(|(name, figure)| {
            let figure = self.inches.into_iter().fold(figure.clone(), Figure::width);
            let figure = if self.bare { figure.bare() } else { figure };
            let path = into.join("figures").join(name);
            atomic::write(&path.with_extension("svg"), figure.to_svg())?;
            atomic::write(&path.with_extension("png"), figure.to_png()?)?;
            atomic::write(&path.with_extension("pdf"), figure.to_pdf()?)
        })
    }
}
