//! Runs a small study from Rust and prints what it finds.
//!
//! `cargo run --release --example study -- HuggingFaceTB/SmolLM2-135M-Instruct runs/example`

use truthpath::{Event, RunOptions, Study};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, out] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a model and a run folder".into());
    };
    let mut study = Study::default();
    study.models = vec![model.clone()];
    study.data = vec!["starter".into()];
    study.limit = Some(100);
    study.out = Some(out.into());

    let summary = truthpath::run(&study, &RunOptions::default(), |event| match event {
        Event::Notice(text) => eprintln!("{}", text.escape_debug()),
        Event::Progress {
            task, done, total, ..
        } if total == Some(done) => eprintln!("{task}: done"),
        _ => {}
    })?;
    println!("{summary}");
    Ok(())
}
