//! Refuses requests and readings that the decoder cannot serve.

use super::sequence::Sequence;
use crate::footprint::Footprint;
use crate::{Intervention, Readout, Request, Sampling, Scope, Site};

type Checked = Result<(), String>;

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(problem()) }
}

pub(super) fn scope(scope: &Scope, footprint: &Footprint) -> Checked {
    let (loaded, layers) = (footprint.layers, scope.layers.unwrap_or(footprint.layers));
    ensure((1..=loaded).contains(&layers), || {
        format!("cannot compute {layers} layers; choose 1 to {loaded}")
    })?;
    for site in scope.sites.iter().flatten() {
        captured(*site, footprint)?;
    }
    for layer in scope.copied_layers.iter().flatten() {
        ensure(*layer < layers, || {
            format!(
                "layer {layer} is past the {layers} computed; choose 0 to {}",
                layers - 1
            )
        })?;
    }
    ensure(scope.copied_layers != Some(Vec::new()), || {
        "the list of layers is empty; name at least one".into()
    })?;
    (scope.directions.iter())
        .try_for_each(|one| direction((one.site, one.layer, &one.values), layers, footprint))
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
    request.sampling.iter().try_for_each(Sampling::check)?;
    if let Some(own) = &request.intervention {
        edges(own, request.longest(), footprint)?;
        ensure(own.readout.is_none(), || {
            "only a reading's intervention can be differentiated; move it there".into()
        })?;
    }
    ensure(
        footprint.has_head() || (request.max_new_tokens == 0 && !request.scored),
        || {
            "generating and scoring need every layer; leave Options::layers and Scope::layers unset"
                .into()
        },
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
        ensure(sequence.intervention.is_none(), || {
            "the request already runs under an intervention; make another request for this one"
                .into()
        })?;
        edges(intervention, length, footprint)?;
        if let Some(wanted) = &intervention.readout {
            readout(wanted, reading.positions.len(), footprint)?;
        }
    }
    Ok(())
}

fn edges(intervention: &Intervention, length: usize, footprint: &Footprint) -> Checked {
    if let Some(key) = intervention.keys.last().filter(|&&key| key >= length) {
        return Err(format!(
            "key position {key} is past the end; choose one from 0 to {}",
            length - 1
        ));
    }
    intervention.check_heads(&footprint.config)
}

fn readout(readout: &Readout, positions: usize, footprint: &Footprint) -> Checked {
    ensure(footprint.gradients, || {
        "a readout needs gradients; set Options::gradients".into()
    })?;
    let vector = (readout.site, readout.layer, &readout.direction[..]);
    direction(vector, footprint.layers, footprint)?;
    let reading = readout.reading;
    ensure(reading < positions, || {
        format!("the readout's position number {reading} is past the {positions} read")
    })
}

fn captured(site: Site, footprint: &Footprint) -> Checked {
    ensure(footprint.sites.contains(&site), || {
        format!("{site} is not captured; add it to Options::sites")
    })
}

fn direction(
    (site, layer, values): (Site, usize, &[f32]),
    layers: usize,
    footprint: &Footprint,
) -> Checked {
    captured(site, footprint)?;
    ensure(layer < layers, || {
        format!("the direction's layer {layer} is past the {layers} computed")
    })?;
    let width = footprint.config.width;
    ensure(values.len() == width, || {
        format!(
            "the direction has {} values; the model's width is {width}",
            values.len()
        )
    })
}
