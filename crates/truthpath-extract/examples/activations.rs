//! Prints the size of each layer's MLP output at a text's last token:
//! `cargo run --release -p truthpath-extract --example activations -- MODEL TEXT`.

use truthpath_extract::{Engine, Options, Plan, Reading, Request, Site};
use truthpath_model::{Checkpoint, Hub};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = arguments
        .next()
        .unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());
    let text = arguments.next().unwrap_or("The capital of Peru is".into());

    let checkpoint = Checkpoint::open(&model, &Hub::from_env())?;
    let plan = Plan::new(checkpoint.config(), &Options::default())?;
    let mut engine = Engine::load(&checkpoint.weights()?, &plan)?;

    let tokens = checkpoint.tokenizer()?.encode(&text)?;
    let mut readings = vec![Reading::new(
        vec![tokens.len().saturating_sub(1)],
        Vec::new(),
    )];
    let outcomes = engine.run(&[Request::given(tokens, Vec::new())], &mut readings)?;

    let values = outcomes[0]
        .clean
        .get(Site::MlpOut, 0)
        .ok_or("mlp_out was not captured")?;
    for (layer, vector) in values.chunks(checkpoint.config().width).enumerate() {
        println!(
            "layer {layer}: {:.2}",
            vector.iter().map(|v| v * v).sum::<f32>().sqrt()
        );
    }
    Ok(())
}
