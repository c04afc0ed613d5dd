//! What a benchmark found.

use std::fmt;

use serde::Serialize;
use truthpath_extract::{Phase, Precision};
use truthpath_report::{Cell, Table, printable};

use crate::base::bytes;

/// The speed of extraction. Its `Display` is a table, and it serialises to `bench --json`.
///
/// FLOPs are the useful ones: 2 × the weights of each linear layer × the real tokens through it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Throughput {
    /// The model or shape as it was named.
    pub model: String,
    /// The layers that ran.
    pub layers: usize,
    /// Whether the weights were random, and the questions made up.
    pub random_weights: bool,
    /// The devices that ran them.
    pub device: String,
    /// The number format of the products.
    pub dtype: Precision,
    /// The host's threads.
    pub threads: usize,
    /// How many questions were timed.
    pub questions: usize,
    /// Wall time of answering, capture and knockout, without loading.
    pub seconds: f64,
    /// `questions` over `seconds`.
    pub questions_per_second: f64,
    /// The prompts.
    pub prefill: Rate,
    /// The replies.
    pub decode: Rate,
    /// The tokens computed again without attention to the question.
    pub knockout: Rate,
    /// All phases' FLOPs over `seconds`.
    pub flops_per_second: f64,
    /// Attention's FLOPs over `seconds`. The other figures leave them out.
    pub attention_flops_per_second: f64,
    /// The first device's best rate on one large matrix product.
    pub matmul_flops_per_second: f64,
    /// `flops_per_second` over `matmul_flops_per_second`.
    pub share_of_matmul: f64,
    /// From the call to the first generated token, with any download.
    pub first_token_seconds: f64,
    /// From the call to the start of the timing. On CUDA that includes a first chunk.
    pub warm_seconds: f64,
    /// The questions that went through the engine together.
    pub chunk_size: usize,
    /// Trips through the decoder.
    pub passes: u64,
    /// On a GPU, the kernels and products launched for each layer of a pass, as counted.
    pub launches_per_layer: Option<f64>,
    /// On a GPU, how often the host handed a pass over or waited for it, as counted.
    pub waits_per_pass: Option<f64>,
    /// On a GPU, what multiplies, and what the check at loading found.
    pub products: Option<String>,
    /// The process's peak of main memory in bytes, on Linux.
    pub peak_memory: Option<u64>,
    /// The bytes taken from CUDA cards.
    pub card_memory: Option<u64>,
}

/// One phase of a [`Throughput`].
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Rate {
    /// Tokens computed. Shared tokens count once, padding never.
    pub tokens: u64,
    /// Their FLOPs.
    pub flops: f64,
    /// The time in the decoder. Phases that share a pass share its time by their FLOPs.
    pub seconds: f64,
    /// `tokens` over `seconds`; 0 for a phase that did not run.
    pub tokens_per_second: f64,
}

impl Rate {
    pub(super) fn between(before: Phase, after: Phase) -> Self {
        let (tokens, seconds) = (after.tokens - before.tokens, after.seconds - before.seconds);
        Self {
            tokens,
            flops: after.flops - before.flops,
            seconds,
            tokens_per_second: tokens as f64 / seconds.max(f64::MIN_POSITIVE),
        }
    }
}

impl fmt::Display for Throughput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let weights = if self.random_weights {
            ", random weights"
        } else {
            ""
        };
        writeln!(
            f,
            "{}, {} layers{weights}, on {} in {} with {} host threads\n",
            printable(&self.model),
            self.layers,
            self.device,
            self.dtype,
            self.threads
        )?;
        let phases = [self.prefill, self.decode, self.knockout];
        let whole = (
            phases.iter().map(|phase| phase.tokens).sum::<u64>(),
            self.flops_per_second * self.seconds,
            self.seconds,
        );
        let rows = phases.map(|phase| (phase.tokens, phase.flops, phase.seconds));
        let mut table = Table::new([
            "Phase",
            "Tokens",
            "Seconds",
            "Tokens/s",
            "GFLOP/s",
            "Of the product's rate",
        ]);
        let names = ["prefill", "decode", "knockout", "all"];
        for (name, (tokens, flops, seconds)) in names.iter().zip(rows.into_iter().chain([whole])) {
            table = table.row([
                Cell::from(*name),
                Cell::from(tokens as usize),
                Cell::number(seconds, 2),
                Cell::number(tokens as f64 / seconds, 0),
                Cell::number(flops / seconds / 1e9, 1),
                Cell::percent(flops / seconds / self.matmul_flops_per_second),
            ]);
        }
        writeln!(f, "{}", table.to_text())?;
        writeln!(
            f,
            "Questions/s: {:.2} ({} questions)",
            self.questions_per_second, self.questions
        )?;
        let with_attention = (self.flops_per_second + self.attention_flops_per_second) / 1e9;
        writeln!(f, "With attention's FLOPs: {with_attention:.1} GFLOP/s")?;
        let product = self.matmul_flops_per_second / 1e9;
        writeln!(f, "One large matrix product: {product:.1} GFLOP/s")?;
        if let (Some(launches), Some(products)) = (self.launches_per_layer, &self.products) {
            writeln!(f, "{products}\nLaunches a layer: {launches:.1}")?;
        }
        if let Some(waits) = self.waits_per_pass {
            writeln!(f, "Hand-offs and waits a pass: {waits:.1}")?;
        }
        write!(f, "First token after {:.2} s", self.first_token_seconds)?;
        let peaks = [("main", self.peak_memory), ("card", self.card_memory)];
        for (kind, peak) in peaks {
            if let Some(peak) = peak {
                write!(f, "\nPeak {kind} memory: {}", bytes(peak))?;
            }
        }
        Ok(())
    }
}
