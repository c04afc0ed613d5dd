//! Deals work out to the copies of a model, and keeps each copy busy.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use truthpath_extract::{Cause, Engine, Outcome, Reader, Reading, Request, Scope, Step};

use crate::base::{Error, Result};

/// While one worker's batch is in the engine, the other writes its last batch and tokenises its next.
const WORKERS_AN_ENGINE: usize = 2;

/// What runs requests: an engine, or a turn at one.
pub trait RunRequests {
    fn run_within(
        &mut self,
        scope: &Scope,
        requests: &[Request],
        reader: &mut dyn Reader,
    ) -> Result<Vec<Outcome>>;

    fn run(&mut self, requests: &[Request], reader: &mut dyn Reader) -> Result<Vec<Outcome>> {
        self.run_within(&Scope::default(), requests, reader)
    }
}

impl RunRequests for Engine {
    fn run_within(
        &mut self,
        scope: &Scope,
        requests: &[Request],
        reader: &mut dyn Reader,
    ) -> Result<Vec<Outcome>> {
        Ok(Engine::run_within(self, scope, requests, reader)?)
    }
}

/// Says between two passes of the model whether the work should make way for other work.
pub type Pause = dyn Fn() -> bool + Send + Sync;

/// An engine whose plain runs have a scope, and may be paused.
pub struct Scoped<'a> {
    pub engine: &'a mut Engine,
    pub scope: Scope,
    pub pause: Option<&'a Pause>,
}

impl RunRequests for Scoped<'_> {
    fn run_within(
        &mut self,
        scope: &Scope,
        requests: &[Request],
        reader: &mut dyn Reader,
    ) -> Result<Vec<Outcome>> {
        let mut reader = Pausing {
            reader,
            pause: self.pause,
            has_begun: false,
            left: requests.len(),
        };
        Ok(self.engine.run_within(scope, requests, &mut reader)?)
    }

    fn run(&mut self, requests: &[Request], reader: &mut dyn Reader) -> Result<Vec<Outcome>> {
        self.run_within(&self.scope.clone(), requests, reader)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the work was paused")]
pub struct Paused;

pub fn is_pause(error: &Error) -> bool {
    matches!(error, Error::Extract(truthpath_extract::Error::Stopped(cause)) if cause.is::<Paused>())
}

/// Always lets one pass run, so that the work gets on.
struct Pausing<'a> {
    reader: &'a mut dyn Reader,
    pause: Option<&'a Pause>,
    has_begun: bool,
    left: usize,
}

impl Reader for Pausing<'_> {
    fn step(&mut self, row: usize, reply: &[u32]) -> Step {
        self.reader.step(row, reply)
    }

    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading {
        self.reader.reading(row, reply)
    }

    fn finished(&mut self, row: usize) {
        self.left -= 1;
        self.reader.finished(row);
    }

    fn proceed(&mut self) -> Result<(), Cause> {
        let may_pause = std::mem::replace(&mut self.has_begun, true) && self.left > 0;
        match may_pause && self.pause.is_some_and(|pause| pause()) {
            true => Err(Paused.into()),
            false => self.reader.proceed(),
        }
    }
}

/// An engine that is held only while it runs.
pub struct SharedEngine<'a> {
    engine: &'a Mutex<Engine>,
    /// How long it has run for this item, without the waiting.
    pub seconds: f64,
}

impl RunRequests for SharedEngine<'_> {
    fn run_within(
        &mut self,
        scope: &Scope,
        requests: &[Request],
        reader: &mut dyn Reader,
    ) -> Result<Vec<Outcome>> {
        let mut engine = lock(self.engine);
        let start = Instant::now();
        let outcomes = engine.run_within(scope, requests, reader)?;
        self.seconds += start.elapsed().as_secs_f64();
        Ok(outcomes)
    }
}

/// A worker's panic reaches the caller when the workers are joined, so the others may go on till then.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` on every item, with whichever engine is free. Each worker has a state `S` of its own.
/// After an error no further item is started, but those under way are finished.
pub fn deal<T: Sync, S: Default>(
    engines: &[Mutex<Engine>],
    items: &[T],
    work: impl Fn(&T, &mut SharedEngine<'_>, &S) -> Result<()> + Sync,
) -> Result<()> {
    // Each engine gets an item before any gets two.
    let workers = engines
        .iter()
        .cycle()
        .take(engines.len() * WORKERS_AN_ENGINE);
    let mut rest = items.iter();
    let workers: Vec<_> = workers.zip(&mut rest).collect();
    let rest = Mutex::new(rest);
    let results = in_parallel(workers, |(engine, first)| {
        let state = S::default();
        let own = std::iter::once(first).chain(std::iter::from_fn(|| lock(&rest).next()));
        let result = own.into_iter().try_for_each(|item| {
            work(
                item,
                &mut SharedEngine {
                    engine,
                    seconds: 0.0,
                },
                &state,
            )
        });
        result.inspect_err(|_| *lock(&rest) = [].iter())
    });
    results.into_iter().collect()
}

/// A thread for each item. These threads wait for devices and disks, so they are not rayon's.
pub fn in_parallel<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    thread::scope(|scope| {
        let threads: Vec<_> = items
            .into_iter()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        let joined = threads.into_iter().map(thread::ScopedJoinHandle::join);
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use truthpath_extract::{Options, Plan};
    use truthpath_model::{Config, Weights};

    use super::*;

    fn engines(count: usize) -> Vec<Mutex<Engine>> {
        let config = Config::from_json(
            r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 8,
            "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 50,
            "max_position_embeddings": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
        );
        let (config, mut options) = (config.unwrap(), Options::default());
        options.devices = "cpu".parse().unwrap();
        let plan = Plan::new(&config, &options).unwrap();
        let load = |_| Mutex::new(Engine::load(&Weights::random(&config, 0), &plan).unwrap());
        (0..count).map(load).collect()
    }

    #[test]
    fn every_item_is_done_once_and_two_workers_share_each_engine() {
        let (engines, items) = (engines(3), Vec::from_iter(0..20));
        let (done, together) = (Mutex::new(Vec::new()), Barrier::new(6));
        let work = |&item: &u32, engine: &mut SharedEngine, (): &()| {
            if item < 6 {
                together.wait();
            }
            engine.run(&[Request::given(vec![item], vec![])], &mut Vec::new())?;
            lock(&done).push(item);
            Ok(())
        };
        deal(&engines, &items, work).unwrap();
        lock(&done).sort_unstable();
        assert_eq!(*lock(&done), items);
        assert!(
            engines
                .iter()
                .all(|engine| lock(engine).work().prefill.tokens >= 2)
        );
    }

    #[test]
    fn an_error_starts_no_further_item() {
        let started = Mutex::new(0);
        let work = |_: &u32, _: &mut SharedEngine, (): &()| {
            *lock(&started) += 1;
            Err(Error::Setting("stop".into()))
        };
        assert!(deal(&engines(1), &[0; 9], work).is_err());
        assert_eq!(*lock(&started), 2);
    }
}
