//! Refuses requests and readings that the decoder cannot serve.

use super::sequence::Sequence;
use crate::footprint::Footprint;
use crate::{Readout, Request};

type Checked = Result<(), String>;

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(problem()) }
}

pub(super) fn request(request: &Request, footprint: &Footprint) -> Checked {
    let (vocabulary, limit) = (footprint.config.vocab_size, footprint.config.max_positions);
    ensure(request.prompt_len > 0, || {
        "the prompt is empty; give at least one token".into()
    })?;
    if let Some(token) = request
        .tokens
        .iter()
        .find(|&&token| token as usize >= vocabulary)
    {
        return Err(format!(
            "token {token} is outside the vocabulary of {vocabulary}; use this model's tokenizer"
        ));
    }
    ensure(request.longest() <= limit, || {
        format!(
            "{} tokens are more than the model's {limit} positions; shorten the prompt",
            request.longest()
        )
    })?;
    ensure(
        footprint.has_head() || (request.max_new_tokens == 0 && !request.scored),
        || "generating and scoring need every layer; leave Options::layers unset".into(),
    )
}

pub(super) fn reading(sequence: &Sequence, footprint: &Footprint) -> Checked {
    let Some(reading) = &sequence.reading else {
        return Ok(());
    };
    let (first, length) = (sequence.prompt_len - 1, sequence.tokens.len());
    for position in &reading.positions {
        ensure((first..length).contains(position), || {
            format!(
                "position {position} cannot be read; choose one from {first} to {}",
                length - 1
            )
        })?;
    }
    for intervention in &reading.interventions {
        if let Some(key) = intervention.keys.last().filter(|&&key| key >= length) {
            return Err(format!(
                "key position {key} is past the end; choose one from 0 to {}",
                length - 1
            ));
        }
        let (layers, heads) = (footprint.config.layers, footprint.config.heads);
        for &(layer, head) in intervention.heads.iter().flatten() {
            ensure(layer < layers && head < heads, || {
                format!(
                    "there is no head {layer}.{head}; the model has {layers} layers of {heads} \
                     heads, counted from 0"
                )
            })?;
        }
        if let Some(wanted) = &intervention.readout {
            readout(wanted, reading.positions.len(), footprint)?;
        }
    }
    Ok(())
}

fn readout(readout: &Readout, positions: usize, footprint: &Footprint) -> Checked {
    let Readout {
        site,
        layer,
        reading,
        direction,
    } = readout;
    ensure(footprint.gradients, || {
        "a readout needs gradients; set Options::gradients".into()
    })?;
    ensure(footprint.sites.contains(site), || {
        format!("{site} is not captured; add it to Options::sites")
    })?;
    ensure(*layer < footprint.layers, || {
        format!(
            "the readout's layer {layer} is past the {} loaded",
            footprint.layers
        )
    })?;
    ensure(*reading < positions, || {
        format!("the readout's position number {reading} is past the {positions} read")
    })?;
    let width = footprint.config.width;
    ensure(direction.len() == width, || {
        format!(
            "the readout has {} values; the model's width is {width}",
            direction.len()
        )
    })
}
