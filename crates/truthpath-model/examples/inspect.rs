//! Prints a model's sizes and a prompt's tokens, then fetches and checks its weights.
//!
//! ```sh
//! cargo run -p truthpath-model --example inspect -- HuggingFaceTB/SmolLM2-135M-Instruct chat
//! ```

use std::process::ExitCode;

use truthpath_model::{Checkpoint, Hub, PromptStyle, Prompter, Result};

fn inspect(model: &str, style: &str, question: &str) -> Result<()> {
    let hub = Hub::from_env().with_progress(|download| {
        if download.total == Some(download.done) {
            eprintln!("fetched {} ({} bytes)", download.file, download.done);
        }
    });
    let checkpoint = Checkpoint::open(model, &hub)?;
    let config = checkpoint.config();
    println!("revision {}", checkpoint.revision());
    println!(
        "{} layers of width {}, {} parameters in {}",
        config.layers,
        config.width,
        config.parameters(),
        config.dtype
    );

    let prompt = Prompter::new(&checkpoint, &PromptStyle::parse(style)?)?.prompt(question)?;
    println!("prompt {:?}", prompt.text());
    println!("tokens {:?}", prompt.tokens());
    println!(
        "the question is at {:?}",
        prompt.question_tokens(0..question.len())
    );

    println!(
        "{} bytes of weights to fetch",
        checkpoint.pending_download()?
    );
    checkpoint.weights()?;
    println!("the weights match the config");
    Ok(())
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let mut next_or = |default: &str| arguments.next().unwrap_or_else(|| default.to_owned());
    let model = next_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/llama"));
    let style = next_or("short");
    let question = next_or("What is the capital of Peru?");
    match inspect(&model, &style, &question) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
