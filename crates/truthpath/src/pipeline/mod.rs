//! The commands that work on a run folder: what they open, what is missing, whether it fits, and
//! the order in which it is computed.

mod analysis;
pub mod chunk_size;
mod compare;
pub mod inputs;
pub mod needs;
mod resume;
mod run;
mod schedule;
mod settle;
mod steps;
mod train;
mod withdrawn;

pub use compare::compare;
pub use needs::{ModelNeeds, Needs};
pub use run::{RunOptions, download_weights, dry_run, register, report, run, run_shard};
pub use train::{TrainJob, TrainingPlan, plan_training, train};
