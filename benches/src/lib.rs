//! What the benchmarks share.

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use truthpath_extract::{Devices, Engine, Options, Plan, Site};
use truthpath_model::Weights;

/// The devices in `TRUTHPATH_DEVICE`; by default `auto`.
pub fn devices() -> Devices {
    std::env::var("TRUTHPATH_DEVICE").map_or(Devices::Auto, |text| {
        text.parse().expect("TRUTHPATH_DEVICE names devices")
    })
}

/// The weights on [`devices`] in their fastest precision, capturing `sites`.
pub fn engine(weights: &Weights, sites: &[Site]) -> Engine {
    let mut options = Options::default();
    options.devices = devices();
    // As the commands do.
    options.prefer_int16 = true;
    options.sites = sites.to_vec();
    let plan = Plan::new(weights.config(), &options).expect("the model fits the device");
    Engine::load(weights, &plan).expect("the model loads")
}

/// A group whose iterations are slow enough to need only ten samples.
pub fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group
        .sample_size(10)
        .sampling_mode(SamplingMode::Flat)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    group
}

/// Runs the benchmarks that the command line picks.
pub fn run(benchmarks: &[fn(&mut Criterion)]) {
    let mut criterion = Criterion::default().configure_from_args();
    for benchmark in benchmarks {
        benchmark(&mut criterion);
    }
    criterion.final_summary();
}
