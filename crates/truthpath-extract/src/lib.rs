//! One packed decoder on burn: greedy replies, activations at every layer, and interventions on
//! attention, on the CPU, CUDA or wgpu.
//!
//! ```
//! use truthpath_extract::{Engine, Intervention, Knockout, Options, Plan, Reading, Request, Site};
//! use truthpath_model::{Config, Weights};
//!
//! # let config = Config::from_json(r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"],
//! #   "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
//! #   "vocab_size": 100, "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#)?;
//! // For a real model: `Checkpoint::open("owner/name", &hub)?.weights()?`.
//! let weights = Weights::random(&config, 0);
//! let mut engine = Engine::load(&weights, &Plan::new(&config, &Options::default())?)?;
//!
//! // Read position 3, as it is and with attention to position 1 knocked out.
//! let knockout = Intervention::knockout(vec![1], Knockout::Zero);
//! let mut readings = vec![Reading::new(vec![3], vec![knockout])];
//! let outcomes = engine.run(&[Request::given(vec![5, 6, 7, 8], vec![])], &mut readings)?;
//!
//! let clean = outcomes[0].clean.get(Site::MlpOut, 0).unwrap();
//! assert_eq!(clean.len(), config.layers * config.width);
//! assert_ne!(Some(clean), outcomes[0].intervened[0].get(Site::MlpOut, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod decoder;
mod device;
mod engine;
mod error;
mod footprint;
mod intervention;
mod kernels;
mod layer;
mod outcome;
mod pass;
mod plan;
mod request;
mod schedule;
mod work;

pub use backend::Check;
pub use device::{Device, Devices, Precision};
pub use engine::Engine;
pub use error::Error;
pub use intervention::{Intervention, Knockout, Readout};
pub use outcome::{Activations, EdgeGradients, Outcome, Site, TokenScore};
pub use plan::{Options, Plan, Share};
pub use request::{Reader, Reading, Request, Step};
pub use work::{Phase, Work};

pub(crate) type Result<T> = std::result::Result<T, Error>;
