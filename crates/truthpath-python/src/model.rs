//! `truthpath.Model`.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use truthpath_extract::model::{Checkpoint, Hub};
use truthpath_extract::{
    Edit, Engine, Error, Generation, Input, Intervention, Options, Plan, Positions, Read, Results,
    Sampling, Site,
};

use crate::work::{self, Line};
use crate::{bytes, failure};

#[derive(FromPyObject)]
pub enum Text {
    Words(String),
    Ids(Vec<u32>),
}

/// Its positions are `None` for all.
#[derive(FromPyObject)]
pub enum GivenEdit {
    /// An operation, a vector, a layer, a site and positions.
    Write(String, PyBuffer<f32>, usize, String, Option<Vec<isize>>),
    /// A mode, the blocked positions, and any pairs of layer and head.
    Knockout(String, Option<Vec<isize>>, Option<Vec<(usize, usize)>>),
}

fn positions(given: Option<Vec<isize>>) -> Positions {
    given.map_or(Positions::All, Positions::At)
}

fn edits(py: Python<'_>, given: Vec<GivenEdit>) -> PyResult<Vec<Edit>> {
    let edit = |given| match given {
        GivenEdit::Write(operation, vector, layer, site, at) => {
            let edit = match (&*operation, vector.to_vec(py)?) {
                ("add", vector) => Edit::add(vector, layer),
                ("replace", vector) => Edit::replace(vector, layer),
                (_, direction) => Edit::ablate(direction, layer),
            };
            Ok(edit
                .site(site.parse().map_err(failure)?)
                .positions(positions(at)))
        }
        GivenEdit::Knockout(mode, keys, heads) => {
            let everywhere = Intervention::knockout(Vec::new(), mode.parse().map_err(failure)?);
            let knockout = heads.into_iter().fold(everywhere, Intervention::heads);
            Ok(Edit::from(knockout).positions(positions(keys)))
        }
    };
    given.into_iter().map(edit).collect()
}

fn inputs(py: Python<'_>, texts: Vec<(Text, Vec<GivenEdit>)>) -> PyResult<Vec<Input>> {
    let input = |(text, own)| {
        let input = match text {
            Text::Words(text) => Input::from(text),
            Text::Ids(ids) => Input::ids(ids),
        };
        Ok(input.edits(edits(py, own)?))
    };
    texts.into_iter().map(input).collect()
}

/// Calls the listener's `result` or `fault` for each text.
fn hand_over<T: Send + 'static>(
    line: &Line,
    (task, total): (&str, usize),
    results: Results<'_, T>,
    give: fn(&Bound<'_, PyAny>, T) -> PyResult<()>,
) -> PyResult<()> {
    let (own, task) = (line.clone(), task.to_owned());
    let watch = move |done| Ok(own.progress(&task, "text", done as u64, Some(total as u64))?);
    for result in results.watched(watch) {
        match result {
            Ok(found) => line.call(move |listener| give(listener, found))?,
            Err(fault @ Error::Text { .. }) => {
                line.call(move |listener| {
                    listener
                        .call_method1("fault", (fault.to_string(),))
                        .map(drop)
                })?;
            }
            Err(other) => return Err(failure(other)),
        }
    }
    Ok(())
}

#[pyclass(frozen)]
pub struct Model {
    model: Mutex<truthpath_extract::Model>,
    /// Its layers, heads, width and vocabulary.
    #[pyo3(get)]
    shape: (usize, usize, usize, usize),
}

impl Model {
    /// The engine can be used again after any failure.
    fn lock(&self) -> MutexGuard<'_, truthpath_extract::Model> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        listener: &Bound<'_, PyAny>,
        source: PathBuf,
        device: &str,
        dtype: Option<&str>,
    ) -> PyResult<Self> {
        let mut options = Options::default();
        options.devices = device.parse().map_err(failure)?;
        options.precision = dtype.map(str::parse).transpose().map_err(failure)?;
        options.sites = Site::ALL.to_vec();
        work::run(listener, |line| {
            let hub: Hub = truthpath::bindings::hub(line.events());
            let checkpoint = Checkpoint::open(source, &hub).map_err(failure)?;
            let config = checkpoint.config();
            let plan = Plan::new(config, &options).map_err(failure)?;
            let weights = checkpoint.weights().map_err(failure)?;
            let engine = Engine::load(&weights, &plan).map_err(failure)?;
            let slower = engine
                .checks()
                .iter()
                .filter_map(|it| Some(format!("{}; {}", it.found, it.remedy.as_ref()?)));
            for notice in weights.notices().iter().cloned().chain(slower) {
                line.notice(&notice)?;
            }
            Ok(Self {
                shape: (config.layers, config.heads, config.width, config.vocab_size),
                model: truthpath_extract::Model::new(engine, checkpoint).into(),
            })
        })
    }

    fn tokens(&self, py: Python<'_>, text: &str) -> PyResult<Vec<(u32, String)>> {
        let tokens = py.detach(|| self.lock().tokens(text)).map_err(failure)?;
        Ok(tokens
            .into_iter()
            .map(|token| (token.id, token.text))
            .collect())
    }

    /// Without `sites`, it gives logits.
    fn read(
        &self,
        listener: &Bound<'_, PyAny>,
        texts: Vec<(Text, Vec<GivenEdit>)>,
        shared: Vec<GivenEdit>,
        sites: Option<Vec<String>>,
        layers: Vec<usize>,
        at: Option<Vec<isize>>,
    ) -> PyResult<()> {
        let (texts, shared) = (inputs(listener.py(), texts)?, edits(listener.py(), shared)?);
        let read = Read::default()
            .layers(layers)
            .positions(positions(at))
            .edits(shared);
        let parse = |sites: Vec<String>| {
            Result::<Vec<Site>, _>::from_iter(sites.iter().map(|site| site.parse()))
        };
        let sites = sites.map(parse).transpose().map_err(failure)?;
        work::run(listener, |line| {
            let (mut model, task) = (self.lock(), ("Reading", texts.len()));
            let results = match sites {
                Some(sites) => model.activations(texts, read.sites(sites)),
                None => model.logits(texts, read),
            };
            hand_over(line, task, results, |listener, found| {
                listener
                    .call_method1("result", (bytes(listener.py(), &found.values),))
                    .map(drop)
            })
        })
    }

    /// `sampling` is a seed, a temperature and a `top_p`.
    fn generate(
        &self,
        listener: &Bound<'_, PyAny>,
        texts: Vec<(Text, Vec<GivenEdit>)>,
        shared: Vec<GivenEdit>,
        max_tokens: usize,
        stops: bool,
        sampling: Option<(u64, f32, f32)>,
    ) -> PyResult<()> {
        let (texts, shared) = (inputs(listener.py(), texts)?, edits(listener.py(), shared)?);
        let mut generation = Generation::default().max_tokens(max_tokens).edits(shared);
        if !stops {
            generation = generation.past_the_end();
        }
        if let Some((seed, temperature, top_p)) = sampling {
            let mut sampling = Sampling::new(seed);
            (sampling.temperature, sampling.top_p) = (temperature, top_p);
            generation = generation.sampled(sampling);
        }
        work::run(listener, |line| {
            let (mut model, task) = (self.lock(), ("Generating", texts.len()));
            hand_over(
                line,
                task,
                model.generate(texts, generation),
                |listener, reply| listener.call_method1("result", (reply.text,)).map(drop),
            )
        })
    }
}
