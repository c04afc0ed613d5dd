//! Several runs' models side by side.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::RunOptions;
use crate::base::{At, Error, Event, Events, Result, list};
use crate::config::Experiment;
use crate::experiments::{Run, steps_of};
use crate::probing::{Chunks, Probed};
use crate::report::{Summary, present};
use crate::store::comparison::{Comparison, Contents};
use crate::store::{Folder, Lock, Manifest, Pair, State};

/// Writes the tables, figures and page of several runs' models, side by side, into `out`.
///
/// The runs are only read, and what they lack is listed, not computed. A model that several of them
/// have is named after its run's folder too. `out` must be new, empty or an earlier comparison's.
///
/// ```no_run
/// let options = truthpath::RunOptions::default();
/// let summary = truthpath::compare(&["runs/short", "runs/plain"], "prompts", &options, |_| {})?;
/// println!("{}", summary.page.display());
/// # Ok::<(), truthpath::Error>(())
/// ```
pub fn compare(
    runs: &[impl AsRef<Path>],
    out: impl AsRef<Path>,
    options: &RunOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Summary> {
    let paths: Vec<_> = runs.iter().map(AsRef::as_ref).collect();
    side_by_side(&paths, out.as_ref(), options, &Events::new(on_event))
}

/// A run that is held for reading.
struct Source {
    name: String,
    folder: Folder,
    manifest: Manifest,
    _lock: Option<Lock>,
}

fn side_by_side(
    paths: &[&Path],
    out: &Path,
    options: &RunOptions,
    events: &Events,
) -> Result<Summary> {
    let (wait, style) = (options.wait, options.figure_style()?);
    let mut sources = open(paths, out, wait, events)?;
    reconcile_names(&mut sources);
    let runs: Vec<_> = (sources.iter())
        .map(|Source { name, manifest, .. }| Run { name, manifest })
        .collect();

    let (experiments, mut pairs, mut notices) = (Run::experiments(&runs), Vec::new(), Vec::new());
    for source in &sources {
        pairs.extend(read(source, &experiments, &mut notices)?);
    }
    notices.iter().for_each(|notice| events.notice(notice));

    let comparison = Comparison::begin(out, wait, events)?;
    let (summary, findings) = present(&runs, &pairs, &notices, style, out)?;
    comparison.finish(&Contents::new(
        runs.iter()
            .map(|run| (run.name.into(), json!(run.manifest)))
            .collect(),
        findings.tables.iter().map(|&name| name.into()).collect(),
        findings.figures.iter().map(|one| one.0.into()).collect(),
    ))?;
    Ok(summary)
}

fn open(paths: &[&Path], out: &Path, wait: bool, events: &Events) -> Result<Vec<Source>> {
    if paths.is_empty() {
        return Err(Error::Setting("name at least one run folder".into()));
    }
    let (target, mut folders, mut places) = (resolved(out)?, Vec::new(), Vec::new());
    for path in paths {
        folders.push(Folder::of_run(path)?);
        let (place, path, out) = (resolved(path)?, path.display(), out.display());
        if places.contains(&place) {
            return Err(Error::Setting(format!("the run {path} is named twice")));
        }
        if target.starts_with(&place) {
            return Err(Error::Setting(format!(
                "writing to {out} would change the run {path}; choose an --out outside it"
            )));
        }
        places.push(place);
    }
    let source = |(folder, place): (Folder, &PathBuf)| {
        Ok(Source {
            name: shortest_name(place, &places),
            _lock: folder.lock_to_read(wait, events)?,
            manifest: folder.run_manifest()?,
            folder,
        })
    };
    folders.into_iter().zip(&places).map(source).collect()
}

/// Absolute and without links, also where the path's end does not exist yet.
fn resolved(path: &Path) -> Result<PathBuf> {
    let mut place = PathBuf::new();
    for part in std::path::absolute(path).at(path)?.components() {
        match part {
            Component::ParentDir => _ = place.pop(),
            _ => place.push(part),
        }
        place = place.canonicalize().unwrap_or(place);
    }
    Ok(place)
}

/// As few of a path's last parts as tell it from the others.
fn shortest_name(place: &Path, all: &[PathBuf]) -> String {
    let parts: Vec<_> = place.components().collect();
    let mut endings = (0..parts.len())
        .rev()
        .map(|start| PathBuf::from_iter(&parts[start..]));
    let is_own = |ending: &PathBuf| all.iter().filter(|one| one.ends_with(ending)).count() == 1;
    endings
        .find(is_own)
        .as_deref()
        .unwrap_or(place)
        .display()
        .to_string()
}

/// Gives every model a name of its own, and the datasets of one name one title.
fn reconcile_names(sources: &mut [Source]) {
    let models = sources.iter().flat_map(|source| &source.manifest.models);
    let names: Vec<_> = models.map(|model| model.name.clone()).collect();
    let mut titles = HashMap::new();
    for source in sources {
        for model in &mut source.manifest.models {
            if names.iter().filter(|name| **name == model.name).count() > 1 {
                let name = format!("{} ({})", model.name, source.name);
                source.folder.rename(model, name);
            }
        }
        for data in &mut source.manifest.datasets {
            data.title = titles
                .entry(data.name.clone())
                .or_insert(data.title.clone())
                .clone();
        }
    }
}

/// The run's probed pairs. `notices` gets what it lacks.
fn read<'a>(
    source: &'a Source,
    experiments: &BTreeSet<Experiment>,
    notices: &mut Vec<String>,
) -> Result<Vec<Probed<'a>>> {
    let Source {
        name,
        folder,
        manifest,
        ..
    } = source;
    let shown = (0..manifest.models.len()).flat_map(|model| manifest.shown_pairs(model));
    let (probed, unprobed): (Vec<_>, Vec<_>) = shown.partition(|&pair| folder.is_probed(pair));
    if probed.is_empty() {
        return Err(Error::Unfinished(folder.root().to_owned()));
    }
    if !unprobed.is_empty() {
        notices.push(format!(
            "The run {name} has no sound probe scores for {}. Repeat its `truthpath run` to make them.",
            list(unprobed.into_iter().map(Pair::label))
        ));
    }
    let is_lacking = |experiment: &&Experiment| {
        probed.iter().any(|&pair| {
            let mut steps = steps_of(&[**experiment], pair).into_iter();
            // A step with a partner may be waiting for a dataset that is not shown.
            steps.any(|step| {
                step.partner.is_none() && step.sealed(folder, pair).state() != State::Sound
            })
        })
    };
    let lacking: Vec<_> = experiments.iter().filter(is_lacking).collect();
    if !lacking.is_empty() {
        notices.push(format!(
            "The run {name} lacks some or all results of: {}. Pass them to its `truthpath run` with \
             --experiments.",
            list(lacking)
        ));
    }
    let open = |pair| Probed::open(Chunks::new(pair, folder)).map(with_models_name);
    probed.into_iter().map(open).collect()
}

/// The stored rows hold the name that the model has in its own run.
fn with_models_name(mut probed: Probed) -> Probed {
    let name = &probed.pair.model.name;
    for scored in &mut probed.repeats {
        let questions = scored.questions.iter_mut().map(|row| &mut row.model);
        let probes = scored.probes.iter_mut().map(|row| &mut row.model);
        questions
            .chain(probes)
            .for_each(|model| model.clone_from(name));
    }
    probed
}
