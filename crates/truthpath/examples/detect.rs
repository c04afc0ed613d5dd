//! Answers a question, and says how likely the answer is to be right.
//!
//! `cargo run --release --example detect -- my-detector "Who wrote Dune?"`

use truthpath::Record;
use truthpath::detect::Detector;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, folder, question] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a folder that `truthpath train` wrote, and a question".into());
    };
    let mut detector = Detector::load(folder)?;
    for verdict in detector.score(&[Record::new("1", question, Vec::new())])? {
        let verdict = verdict?;
        println!(
            "{:?} is correct with probability {:.2}",
            verdict.reply, verdict.p_correct
        );
    }
    Ok(())
}
