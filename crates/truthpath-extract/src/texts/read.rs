//! Reading activations and logits.

use std::collections::BTreeMap;

use super::input::{self, Encoded};
use super::results::{self, Watch};
use super::{Input, Model, Token, Vectors};
use crate::{
    Activations, Cause, Edit, Error, Intervention, Positions, Reader, Reading, Request, Result,
    Scope, Site, Step, edit,
};

/// What to read of each text, and the edits to read it under. Only that leaves the device, and
/// nothing is computed after the last layer and the last token that are read.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    sites: Vec<Site>,
    layers: Option<Vec<usize>>,
    positions: Positions,
    edits: Vec<Edit>,
    scored: bool,
}

impl Default for Read {
    fn default() -> Self {
        Self {
            sites: vec![Site::ResidPost],
            layers: None,
            positions: Positions::last(),
            edits: Vec::new(),
            scored: false,
        }
    }
}

impl Read {
    /// Reads these sites, in place of the residual stream.
    #[must_use]
    pub fn sites(self, sites: impl IntoIterator<Item = Site>) -> Self {
        let sites = sites.into_iter().collect();
        Self { sites, ..self }
    }

    /// Reads these layers, counted from 0.
    #[must_use]
    pub fn layers(self, layers: impl IntoIterator<Item = usize>) -> Self {
        let layers = Some(layers.into_iter().collect());
        Self { layers, ..self }
    }

    /// Reads these positions, in place of the last.
    #[must_use]
    pub fn positions(self, positions: impl Into<Positions>) -> Self {
        let positions = positions.into();
        Self { positions, ..self }
    }

    /// Adds edits of every text.
    #[must_use]
    pub fn edits(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.edits.extend(edits);
        self
    }

    /// Also gives [`Vectors::scores`], for which every layer is computed.
    #[must_use]
    pub fn scored(self) -> Self {
        Self {
            scored: true,
            ..self
        }
    }
}

pub(super) struct Task {
    read: Read,
    logits: bool,
    /// Those of `read`, or the default ones.
    layers: Vec<usize>,
}

pub(super) struct Row {
    /// Up to the last that matters.
    ids: Vec<u32>,
    tokens: Vec<Token>,
    edits: Intervention,
}

/// One request, and the rows that it serves: one, or a variant of its tokens for each.
struct Group {
    request: Request,
    reading: Reading,
    rows: Vec<usize>,
}

impl Task {
    pub fn new(read: Read, logits: bool) -> Self {
        Self {
            read,
            logits,
            layers: Vec::new(),
        }
    }

    fn width(&self, model: &Model) -> usize {
        match self.logits {
            true => model.config().vocab_size,
            false => model.config().width,
        }
    }

    fn groups(&self, rows: &[Row], scope: &Scope, depth: usize) -> Vec<Group> {
        let mut equal = BTreeMap::<_, Vec<usize>>::new();
        for (number, row) in rows.iter().enumerate() {
            let positions = Vec::from_iter(row.tokens.iter().map(|token| token.position));
            equal.entry((&row.ids, positions)).or_default().push(number);
        }
        let mut groups = Vec::new();
        for ((ids, positions), members) in equal {
            let first_read = positions.iter().copied().min().unwrap_or(0);
            // The engine keeps activations from a prompt's last token on.
            let request =
                |first: usize| Request::given(ids[..=first].into(), ids[first + 1..].into());
            let edits = || members.iter().map(|&row| &rows[row].edits);
            let saved = |one: &Intervention| {
                let tokens = ids
                    .len()
                    .saturating_sub(one.first_affected().unwrap_or(ids.len()));
                let layers = depth - one.first_layer().min(scope.first_layer());
                1.0 - (tokens * layers) as f64 / (ids.len() * depth) as f64
            };
            // Variants start from the unedited text, which costs one pass more.
            if !self.read.scored && edits().map(saved).sum::<f64>() > 1.0 {
                let firsts = edits().filter_map(Intervention::first_affected);
                groups.push(Group {
                    request: request(firsts.fold(first_read, usize::min)),
                    reading: Reading::new(positions, edits().cloned().collect()),
                    rows: members,
                });
                continue;
            }
            groups.extend(members.iter().map(|&row| Group {
                request: Request {
                    scored: self.read.scored,
                    ..request(first_read).under(rows[row].edits.clone())
                },
                reading: Reading::new(positions.clone(), Vec::new()),
                rows: vec![row],
            }));
        }
        groups
    }

    /// `[positions, sites, layers, width]`, in the caller's order.
    fn arrange(&self, found: &Activations, copied: &[usize], width: usize) -> Vec<f32> {
        let count = found.positions.len() * self.read.sites.len() * self.layers.len();
        let mut values = Vec::with_capacity(count * width);
        for position in 0..found.positions.len() {
            for all in (self.read.sites.iter()).filter_map(|&site| found.get(site, position)) {
                for layer in &self.layers {
                    let place = copied.partition_point(|one| one < layer);
                    values.extend_from_slice(&all[place * width..][..width]);
                }
            }
        }
        values
    }
}

impl results::Task for Task {
    type Row = Row;
    type Output = Vectors;

    fn check(&mut self, model: &Model) -> Result<(), String> {
        let count = model.engine.plan().footprint.layers;
        let first = if self.logits { count - 1 } else { 0 };
        self.layers = (self.read.layers.clone()).unwrap_or_else(|| (first..count).collect());
        if let Some(layer) = self.layers.iter().find(|&&layer| layer >= count) {
            return Err(format!(
                "there is no layer {layer} to read; choose 0 to {}",
                count - 1
            ));
        }
        if self.layers.is_empty() || self.read.sites.is_empty() {
            return Err("there is nothing to read; name at least one layer and one site".into());
        }
        if self.logits && self.read.sites != [Site::ResidPost] {
            return Err("logits come from resid_post; leave the sites out".into());
        }
        (self.read.edits.iter()).try_for_each(|edit| edit.check(model.config()))
    }

    fn prepare(
        &self,
        model: &Model,
        (_, input): (usize, Input),
        mut text: Encoded,
    ) -> Result<(Row, usize), String> {
        let (config, length) = (model.config(), text.ids.len());
        let positions = input.positions.as_ref().unwrap_or(&self.read.positions);
        let positions = positions.resolve(length, length)?;
        let last = positions.iter().max();
        let last = last.ok_or("the list of positions is empty")?;
        // Where a text's length sets its rope, the later tokens change the earlier ones' activations.
        let mut ropes = config.architecture.ropes.iter();
        let is_stretched = ropes.any(|rope| rope.stretched_length(length).is_some());
        let count = if is_stretched { length } else { last + 1 };
        input::check(&text.ids[..count], config)?;
        let edits = self.read.edits.iter().chain(&input.edits);
        let mut edits = edit::combine(edits, config, (length, length))?;
        edits.keys.retain(|&key| key < count);
        let tokens = Vec::from_iter(positions.iter().map(|&at| text.token(at)));
        let vectors = tokens.len() * self.read.sites.len() * self.layers.len();
        let own = edits.writes.len().saturating_sub(self.read.edits.len());
        let bytes = 4 * (vectors * (self.width(model) + config.width) + own * config.width);
        text.ids.truncate(count);
        let ids = text.ids;
        Ok((Row { ids, tokens, edits }, bytes))
    }

    fn run(&self, model: &mut Model, rows: Vec<Row>, watch: Watch) -> Result<Vec<Vectors>> {
        let mut copied = self.layers.clone();
        copied.sort_unstable();
        copied.dedup();
        let depth = copied.last().map_or(1, |last| last + 1);
        let scope = Scope {
            layers: (!self.read.scored).then_some(depth),
            sites: Some(self.read.sites.clone()),
            copied_layers: Some(copied.clone()),
            ..Scope::default()
        };
        let groups = self.groups(&rows, &scope, depth);
        let requests = Vec::from_iter(groups.iter().map(|group| group.request.clone()));
        let mut reader = Counter {
            groups: &groups,
            done: 0,
            watch,
        };
        let outcomes = model.engine.run_within(&scope, &requests, &mut reader)?;

        let blank = |row: Row| Vectors {
            tokens: row.tokens,
            sites: self.read.sites.clone(),
            layers: self.layers.clone(),
            width: self.width(model),
            values: Vec::new(),
            scores: Vec::new(),
        };
        let mut all = Vec::from_iter(rows.into_iter().map(blank));
        for (group, outcome) in groups.iter().zip(outcomes) {
            for (number, &row) in group.rows.iter().enumerate() {
                let found = outcome.intervened.get(number).unwrap_or(&outcome.clean);
                all[row].values = self.arrange(found, &copied, model.config().width);
                all[row].scores.clone_from(&outcome.scores);
            }
        }
        if self.logits {
            let (width, vocabulary) = (model.config().width, model.config().vocab_size);
            let streams = Vec::from_iter(all.iter().flat_map(|one| &one.values).copied());
            let mut logits = model.engine.unembed(&streams)?;
            for one in all.iter_mut().rev() {
                one.values = logits.split_off(logits.len() - one.values.len() / width * vocabulary);
            }
            reader.proceed().map_err(Error::Stopped)?;
        }
        Ok(all)
    }
}

struct Counter<'a, 'w> {
    groups: &'a [Group],
    done: usize,
    watch: Watch<'w>,
}

impl Reader for Counter<'_, '_> {
    fn step(&mut self, _: usize, _: &[u32]) -> Step {
        Step::Continue
    }

    fn reading(&mut self, group: usize, _: &[u32]) -> Reading {
        self.groups[group].reading.clone()
    }

    fn finished(&mut self, group: usize) {
        self.done += self.groups[group].rows.len();
    }

    fn proceed(&mut self) -> Result<(), Cause> {
        (self.watch)(self.done)
    }
}
