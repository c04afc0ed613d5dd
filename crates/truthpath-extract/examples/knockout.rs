//! Blocks attention to each token of a text in turn, and prints how far that moves the last layer's
//! residual stream at the text's end.
//!
//! `cargo run --release -p truthpath-extract --example knockout -- [MODEL] [TEXT]`

use truthpath_extract::model::{Checkpoint, Hub};
use truthpath_extract::{
    Activations, Engine, Intervention, Knockout, Options, Plan, Reading, Request, Site,
};

fn main() -> truthpath_extract::Result<()> {
    let argument = |number, default: &str| std::env::args().nth(number).unwrap_or(default.into());
    let model = argument(1, "HuggingFaceTB/SmolLM2-135M-Instruct");
    let text = argument(2, "The capital of Peru is");

    let checkpoint = Checkpoint::open(&model, &Hub::from_env())?;
    let (config, tokenizer) = (checkpoint.config(), checkpoint.tokenizer()?);
    let mut options = Options::default();
    options.sites = vec![Site::ResidPost];
    let mut engine = Engine::load(&checkpoint.weights()?, &Plan::new(config, &options)?)?;

    let tokens = tokenizer.encode(&text)?;
    let last = tokens.len().saturating_sub(1);
    let knockouts = (0..last).map(|key| Intervention::knockout(vec![key], Knockout::Zero));
    let mut readings = vec![Reading::new(vec![last], knockouts.collect())];
    let outcomes = engine.run(&[Request::given(tokens.clone(), vec![])], &mut readings)?;

    let last_layer = |pass: &Activations| {
        let layers = pass.get(Site::ResidPost, 0).expect("it was read");
        layers[layers.len() - config.width..].to_vec()
    };
    let clean = last_layer(&outcomes[0].clean);
    for (&token, blocked) in tokens.iter().zip(&outcomes[0].intervened) {
        let apart = clean.iter().zip(last_layer(blocked)).map(|(a, b)| a - b);
        let distance = apart.map(|value| value * value).sum::<f32>().sqrt();
        println!("{distance:10.2}  {:?}", tokenizer.decode(&[token])?);
    }
    Ok(())
}
