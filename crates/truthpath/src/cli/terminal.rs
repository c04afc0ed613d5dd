//! Everything that the command says: results, notices, and progress as bars or as plain lines.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{
    HumanBytes, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle,
};
use truthpath::{Event, Unit};
use truthpath_report::printable;

/// How often a log gets a line about the task in progress.
const LINE_INTERVAL: Duration = Duration::from_secs(20);

/// Writes a result to standard output. `main` forgives a closed pipe.
pub fn print(result: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{result}")?)
}

/// Writes a line to standard error, with control characters spelled out.
pub fn notice(text: &str) {
    // Losing the log must not stop the work.
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// A callback that shows the library's events.
pub fn progress() -> impl Fn(Event<'_>) + Send + Sync + 'static {
    let current = Mutex::new(None::<Task>);
    move |event| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Notice(text) => match current.as_ref() {
                Some(task) => task.bar.suspend(|| notice(text)),
                None => notice(text),
            },
            Event::Progress {
                task,
                unit,
                done,
                total,
                ..
            } => {
                current.take_if(|current| current.name != task);
                current
                    .get_or_insert_with(|| Task::new(task, unit, done, total))
                    .update(done);
            }
            _ => {}
        }
    }
}

struct Task {
    name: String,
    pace: Pace,
    bar: ProgressBar,
    last_line: Instant,
    finished: bool,
}

impl Task {
    fn new(name: &str, unit: Unit, done: u64, total: Option<u64>) -> Self {
        let pace = Pace {
            unit,
            total,
            start: Instant::now(),
            done_at_start: done,
        };
        let target = if io::stderr().is_terminal() {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        };
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {pace}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key(
                "pace",
                move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                    let _ = out.write_str(&pace.describe(state.pos()));
                },
            );
        let bar = ProgressBar::with_draw_target(total, target)
            .with_style(style)
            .with_prefix(printable(name));
        Self {
            name: name.to_owned(),
            pace,
            bar,
            last_line: Instant::now(),
            finished: false,
        }
    }

    fn update(&mut self, done: u64) {
        if self.finished {
            return;
        }
        self.bar.set_position(done);
        self.finished = self.pace.total == Some(done);
        if self.finished {
            self.bar.finish_and_clear();
        }
        if self.finished || self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            notice(&format!("{}: {}", self.name, self.pace.describe(done)));
            self.last_line = Instant::now();
        }
    }
}

/// The mean rate since the start: questions finish in bursts, which a recent rate would follow.
#[derive(Clone, Copy)]
struct Pace {
    unit: Unit,
    total: Option<u64>,
    start: Instant,
    done_at_start: u64,
}

impl Pace {
    fn describe(&self, done: u64) -> String {
        let elapsed = self.start.elapsed();
        let rate = done.saturating_sub(self.done_at_start) as f64 / elapsed.as_secs_f64().max(1e-3);
        let (amount, noun, speed): (fn(u64) -> String, _, _) = match self.unit {
            Unit::Bytes => (
                |n| HumanBytes(n).to_string(),
                "",
                HumanBytes(rate as u64).to_string(),
            ),
            Unit::Steps => (|n| n.to_string(), " steps", format!("{rate:.2}")),
            Unit::Layers => (|n| n.to_string(), " layers", format!("{rate:.1}")),
            Unit::Texts => (|n| n.to_string(), " texts", format!("{rate:.1}")),
            Unit::Probes => (|n| n.to_string(), " probes", format!("{rate:.1}")),
            _ => (|n| n.to_string(), " questions", format!("{rate:.1}")),
        };
        let Some(total) = self.total else {
            return format!("{}{noun}, {speed}/s", amount(done));
        };
        if done >= total {
            let seconds = elapsed.as_secs_f64();
            let took = if seconds < 90.0 {
                format!("{seconds:.1} s")
            } else {
                HumanDuration(elapsed).to_string()
            };
            return format!("{}{noun} in {took}, {speed}/s", amount(done));
        }
        let so_far = format!("{}/{}{noun}", amount(done), amount(total));
        match Duration::try_from_secs_f64((total - done) as f64 / rate) {
            Ok(left) => format!("{so_far}, {speed}/s, {} left", HumanDuration(left)),
            Err(_) => so_far,
        }
    }
}
