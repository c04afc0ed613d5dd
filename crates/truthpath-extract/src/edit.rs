//! Changes to activations, as values.

use std::sync::Arc;

use truthpath_model::Config;

use crate::{Intervention, Knockout, Site};

/// Which tokens of a text are read or edited.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Positions {
    /// Every token, the generated ones too.
    All,
    /// These, counted from 0, or back from -1, which is the text's last token.
    At(Vec<isize>),
}

impl Positions {
    /// The text's last token.
    pub fn last() -> Self {
        [-1].into()
    }

    /// For a text of `length` tokens that can grow to `longest`.
    pub(crate) fn resolve(&self, length: usize, longest: usize) -> Result<Vec<usize>, String> {
        let Self::At(positions) = self else {
            return Ok((0..longest).collect());
        };
        let resolve = |&position: &isize| {
            let from = if position < 0 { length } else { 0 };
            let found = from.checked_add_signed(position).filter(|&at| at < longest);
            found.ok_or_else(|| {
                let last = longest - 1;
                format!("there is no position {position}, only 0 to {last}, or -{length} to -1")
            })
        };
        positions.iter().map(resolve).collect()
    }
}

impl<T: IntoIterator<Item = isize>> From<T> for Positions {
    fn from(positions: T) -> Self {
        Self::At(positions.into_iter().collect())
    }
}

/// A change to the model's computation. Edits of one activation apply in their order, and before
/// that activation is read.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    action: Action,
    site: Option<Site>,
    positions: Positions,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
    Write(Operation, Arc<[f32]>, usize),
    Attention(Intervention),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Add,
    Replace,
    /// Its vector has length 1.
    Ablate,
}

/// An edit of activations in one sequence.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    pub site: Site,
    pub layer: usize,
    pub operation: Operation,
    pub vector: Arc<[f32]>,
    /// In order. `None` stands for all.
    pub positions: Option<Vec<usize>>,
}

impl Write {
    pub fn covers(&self, position: usize) -> bool {
        (self.positions.as_ref()).is_none_or(|all| all.binary_search(&position).is_ok())
    }

    pub fn first_position(&self) -> Option<usize> {
        (self.positions.as_ref()).map_or(Some(0), |all| all.first().copied())
    }

    /// What it does to a position that it covers.
    pub fn effect(&self) -> (Site, usize, Operation, &[f32]) {
        (self.site, self.layer, self.operation, &self.vector)
    }
}

impl Edit {
    /// Adds `vector` to the residual stream after `layer`, at every position.
    pub fn add(vector: impl Into<Arc<[f32]>>, layer: usize) -> Self {
        Self::new(Action::Write(Operation::Add, vector.into(), layer))
    }

    /// Puts `vector` in the place of the residual stream after `layer`, at every position.
    pub fn replace(vector: impl Into<Arc<[f32]>>, layer: usize) -> Self {
        Self::new(Action::Write(Operation::Replace, vector.into(), layer))
    }

    /// Projects `direction` out of the residual stream after `layer`, at every position. Its length
    /// does not matter.
    pub fn ablate(direction: impl AsRef<[f32]>, layer: usize) -> Self {
        let values = direction.as_ref().iter().copied().map(f64::from);
        let length = values.clone().map(|it| it * it).sum::<f64>().sqrt();
        let unit = values.map(|value| (value / length) as f32).collect();
        Self::new(Action::Write(Operation::Ablate, unit, layer))
    }

    /// Blocks attention to the tokens at `keys`, from every later one. To name layers or heads,
    /// convert an [`Intervention`].
    pub fn knockout(keys: impl Into<Positions>, mode: Knockout) -> Self {
        Self::from(Intervention::knockout(Vec::new(), mode)).positions(keys)
    }

    fn new(action: Action) -> Self {
        Self {
            action,
            site: None,
            positions: Positions::All,
        }
    }

    /// Edits another site than the residual stream.
    #[must_use]
    pub fn site(self, site: Site) -> Self {
        let site = Some(site);
        Self { site, ..self }
    }

    /// Edits only these positions. Those of a knockout are the tokens that it blocks.
    #[must_use]
    pub fn positions(self, positions: impl Into<Positions>) -> Self {
        let positions = positions.into();
        Self { positions, ..self }
    }

    /// Finds the faults that do not depend on the text.
    pub(crate) fn check(&self, config: &Config) -> Result<(), String> {
        let (layers, width) = (config.layers, config.width);
        match &self.action {
            Action::Attention(_) if self.site.is_some() => {
                Err("a knockout changes attention, and has no site; leave the site out".into())
            }
            Action::Attention(attention) => attention.check_heads(config),
            Action::Write(_, _, layer) if *layer >= layers => Err(format!(
                "there is no layer {layer} to edit; choose 0 to {}",
                layers - 1
            )),
            Action::Write(_, vector, _) if vector.len() != width => Err(format!(
                "an edit's vector has {} values; give {width}, the model's width",
                vector.len()
            )),
            Action::Write(_, vector, _) if vector.iter().all(|it| it.is_finite()) => Ok(()),
            Action::Write(Operation::Ablate, ..) => Err(
                "a direction to ablate is zero or not finite; give one that has a length".into(),
            ),
            Action::Write(..) => {
                Err("an edit's vector holds a NaN or an infinity; give finite values".into())
            }
        }
    }
}

impl From<Intervention> for Edit {
    fn from(attention: Intervention) -> Self {
        let keys = Positions::from(attention.keys.iter().map(|&key| key as isize));
        Self::new(Action::Attention(attention)).positions(keys)
    }
}

/// All the edits of a text of `length` tokens that can grow to `longest`.
pub(crate) fn combine<'a>(
    edits: impl IntoIterator<Item = &'a Edit>,
    config: &Config,
    (length, longest): (usize, usize),
) -> Result<Intervention, String> {
    let (mut attention, mut keys, mut writes) = (None::<&Intervention>, Vec::new(), Vec::new());
    for edit in edits {
        edit.check(config)?;
        let mut positions = edit.positions.resolve(length, longest)?;
        positions.sort_unstable();
        match &edit.action {
            Action::Write(operation, vector, layer) => writes.push(Write {
                site: edit.site.unwrap_or(Site::ResidPost),
                layer: *layer,
                operation: *operation,
                vector: Arc::clone(vector),
                positions: (edit.positions != Positions::All).then_some(positions),
            }),
            Action::Attention(own) => {
                let first = attention.get_or_insert(own);
                if !first.acts_like(own) || first.queries != own.queries {
                    return Err(
                        "the knockouts of one text must have the same mode, layers and heads"
                            .into(),
                    );
                }
                keys.extend(positions);
            }
        }
    }
    keys.sort_unstable();
    keys.dedup();
    let none = || Intervention::scale(Vec::new(), Vec::new());
    let mut all = attention.map_or_else(none, Clone::clone);
    (all.keys, all.writes) = (keys, writes);
    Ok(all)
}
