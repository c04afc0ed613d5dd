//! Studies and detectors. Their settings and rows cross as JSON.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use serde_json::{Map, Value};
use truthpath::Study;
use truthpath::bindings::{Detail, is_full, row_options, score_rows};
use truthpath::detect::{LoadOptions, TrainJob};
use truthpath_data::Record;

use crate::{failure, work};

/// `settings` are laid over the study one by one, so that a fault can name its key.
fn with_settings(mut study: Study, settings: &str) -> PyResult<Study> {
    for (key, value) in serde_json::from_str::<Map<_, _>>(settings).map_err(failure)? {
        let mut all = serde_json::to_value(&study).map_err(failure)?;
        all[&key] = value;
        study =
            serde_json::from_value(all).map_err(|fault| failure(format!("`{key}`: {fault}")))?;
    }
    Ok(study)
}

/// Gives the summary, and the page.
#[pyfunction]
pub fn run(
    listener: &Bound<'_, PyAny>,
    file: Option<PathBuf>,
    preset: Option<&str>,
    settings: &str,
) -> PyResult<(String, PathBuf)> {
    let study = file
        .map(Study::read)
        .or(preset.map(Study::preset))
        .transpose()
        .map_err(failure)?;
    let study = with_settings(study.unwrap_or_default(), settings)?;
    work::run(listener, |line| {
        let summary =
            truthpath::run(&study, &Default::default(), line.events()).map_err(failure)?;
        Ok((summary.to_string(), summary.page))
    })
}

#[pyfunction]
pub fn train(
    listener: &Bound<'_, PyAny>,
    out: PathBuf,
    method: &str,
    run: Option<PathBuf>,
    target_precision: Option<f64>,
    settings: &str,
) -> PyResult<()> {
    let mut job = TrainJob::new(with_settings(Study::default(), settings)?, out);
    (job.method, job.run, job.target_precision) =
        (method.parse().map_err(failure)?, run, target_precision);
    work::run(listener, |line| {
        truthpath::detect::train(&job, line.events())
            .map(drop)
            .map_err(failure)
    })
}

#[pyclass(frozen)]
pub struct Detector {
    detector: Mutex<truthpath::detect::Detector>,
    /// As JSON.
    #[pyo3(get)]
    held_out: String,
}

#[pymethods]
impl Detector {
    #[new]
    fn new(
        listener: &Bound<'_, PyAny>,
        folder: Option<PathBuf>,
        model: Option<String>,
        device: &str,
        dtype: Option<&str>,
        threshold: Option<f64>,
    ) -> PyResult<Self> {
        let mut options = LoadOptions::default();
        (options.model, options.threshold) = (model, threshold);
        options.device = device.parse().map_err(failure)?;
        options.dtype = dtype.map(str::parse).transpose().map_err(failure)?;
        work::run(listener, |line| {
            let detector = match folder {
                Some(folder) => {
                    truthpath::detect::Detector::load_with(folder, &options, line.events())
                }
                None => truthpath::detect::Detector::builtin(&options, line.events()),
            }
            .map_err(failure)?;
            truthpath::bindings::download(&detector).map_err(failure)?;
            Ok(Self {
                held_out: serde_json::to_string(detector.held_out()).map_err(failure)?,
                detector: detector.into(),
            })
        })
    }

    /// Takes and gives lines as `detect` does. `fields` are the settings that name the rows' fields.
    fn score(
        &self,
        listener: &Bound<'_, PyAny>,
        rows: Vec<String>,
        tokens: bool,
        fields: &str,
    ) -> PyResult<Vec<String>> {
        let given = with_settings(Study::default(), fields)?;
        work::run(listener, |line| {
            let mut detector = self.detector.lock().unwrap_or_else(PoisonError::into_inner);
            let (options, detail) = (
                row_options(&detector, &given),
                Detail::new(&detector, tokens).map_err(failure)?,
            );
            let (mut lines, mut batch, mut said) = (Vec::new(), Vec::new(), false);
            let progress =
                |done: usize| line.progress("Scoring", "row", done as u64, Some(rows.len() as u64));
            let own = line.clone();
            truthpath::bindings::pause_when(&mut detector, move || own.call(|_| Ok(())).is_err());
            for (number, row) in (1..).zip(&rows) {
                let read = Record::with_fields(row, number, &options);
                if let Ok((record, fields)) = &read
                    && record.reply.is_none()
                    && fields.unused().next().is_some()
                    && !std::mem::replace(&mut said, true)
                {
                    line.notice(&format!("The model writes a reply where a row has none; if yours have one, pass reply_field ({fields})"))?;
                }
                batch.push(
                    read.map(|(record, _)| record)
                        .map_err(|fault| (number.to_string(), fault.to_string())),
                );
                if is_full(&batch) || number == rows.len() {
                    progress(lines.len())?;
                    let scored = score_rows(&mut detector, &std::mem::take(&mut batch), detail)
                        .map_err(failure)?;
                    lines.extend(scored.iter().map(Value::to_string));
                }
            }
            progress(lines.len()).map(|()| lines)
        })
    }
}
