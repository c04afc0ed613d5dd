//! Whether this machine can run a study, and whether its device computes what the CPU does.

mod comparison;
mod model;

use std::fmt;
use std::path::Path;

use truthpath_extract::{Device, Devices, Options};
use truthpath_model::Hub;
use truthpath_report::printable;

use crate::base::{Event, Events, Result, bytes};
use crate::config::Study;
use crate::pipeline::inputs::prompt_style;
use crate::store::Disk;

/// What the `quick` preset needs, rounded up.
const ENOUGH_MEMORY: u64 = 3_000_000_000;
const ENOUGH_DISK: u64 = 2_000_000_000;

/// What [`doctor`] found. Its `Display` has a line for each finding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// In the order checked.
    pub findings: Vec<Finding>,
}

/// One thing that was checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at.
    pub name: &'static str,
    /// What was found.
    pub found: String,
    /// What to do, if something is amiss.
    pub remedy: Option<String>,
    /// Whether every run on these devices would fail or be wrong. Other faults only limit what can run.
    pub fatal: bool,
}

impl Diagnosis {
    /// Whether no finding is fatal.
    pub fn is_healthy(&self) -> bool {
        !self.findings.iter().any(|finding| finding.fatal)
    }
}

/// Checks the devices, memory, disks and the hub, then runs a generated model on the devices and on
/// the CPU, and compares. Then it checks the study's models, which are all that it downloads.
pub fn doctor(
    study: &Study,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Diagnosis> {
    study.check_settings()?;
    let (devices, style) = (&study.device, prompt_style(study)?);
    let mut findings = device_findings(devices, true);
    let usable = findings.iter().all(|finding| !finding.fatal);
    if *devices == Devices::Auto && findings.iter().all(|finding| finding.name != "card") {
        // Tells someone who has a GPU why `auto` did not choose it.
        findings.extend(device_findings(&Devices::Cuda, false).into_iter().take(1));
    }

    let hub = Hub::from_env();
    let smaller =
        "only the smallest models will fit; `truthpath run --dry-run` tells what a study needs";
    findings.push(free_space(
        "memory",
        Device::Cpu.free_memory(),
        "",
        ENOUGH_MEMORY,
        smaller,
    ));
    let disks = [
        (
            Path::new("."),
            "make room, or pass an --out on a larger disk",
        ),
        (
            hub.cache_dir(),
            "make room, or point HF_HOME at a larger disk",
        ),
    ];
    for (path, remedy) in disks {
        let place = format!(" in {}", path.display());
        findings.push(free_space(
            "disk",
            Disk::holding(path).free,
            &place,
            ENOUGH_DISK,
            remedy,
        ));
    }
    let access = hub.check_access();
    findings.push(Finding {
        name: "hub",
        remedy: access
            .is_err()
            .then(|| "cached models and folders still work".into()),
        found: access.map_or_else(|error| error.to_string(), |()| "it answers".into()),
        fatal: false,
    });
    if usable {
        let mut options = Options::default();
        (options.devices, options.precision) = (devices.clone(), study.dtype);
        options.prefer_int16 = true;
        let compared = comparison::on_generated_model(&options, &mut findings);
        findings.push(compared.unwrap_or_else(|error| Finding {
            name: "results",
            found: error.to_string(),
            remedy: Some("use --device cpu until this is mended".into()),
            fatal: true,
        }));
        let events = Events::new(on_event);
        for source in &study.models {
            let checks = model::Checks {
                study,
                style: &style,
                options: &options,
                events: &events,
            };
            checks.run(source, &mut findings);
        }
    }
    Ok(Diagnosis { findings })
}

fn device_findings(devices: &Devices, wanted: bool) -> Vec<Finding> {
    let checks = devices.checks().into_iter();
    checks.map(|check| finding(check, wanted)).collect()
}

fn finding(check: truthpath_extract::Check, is_needed: bool) -> Finding {
    Finding {
        name: check.name,
        found: check.found,
        fatal: is_needed && check.remedy.is_some(),
        remedy: check.remedy,
    }
}

fn free_space(
    name: &'static str,
    free: Option<u64>,
    place: &str,
    enough: u64,
    remedy: &str,
) -> Finding {
    Finding {
        name,
        found: format!(
            "{} free{place}",
            free.map_or("an unknown amount".into(), bytes)
        ),
        remedy: free.filter(|&free| free < enough).map(|_| remedy.into()),
        fatal: false,
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let state = match (&finding.remedy, finding.fatal) {
                (None, _) => "ok",
                (_, false) => "note",
                (_, true) => "FAIL",
            };
            writeln!(
                f,
                "{state:5} {:10} {}",
                finding.name,
                printable(&finding.found)
            )?;
            if let Some(remedy) = &finding.remedy {
                writeln!(f, "{:16} {}", "", printable(remedy))?;
            }
        }
        f.write_str(if self.is_healthy() {
            "Ready to run."
        } else {
            "Not ready."
        })
    }
}
