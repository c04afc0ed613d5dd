//! Trains any method of the comparison by itself, on the activations that a run stores.

use super::{Entry, Fitter, Saved, Stage};
use crate::base::{Error, Result};
use crate::config::{Study, Target};
use crate::detector::identity;
use crate::detector::training::{Demand, Graded, Lesson, TEST_FOLD, Tested, Trainer};

impl Trainer for Entry {
    fn title(&self) -> &'static str {
        self.title
    }

    fn demand(&self) -> Demand {
        Demand {
            knockout: self.knockout,
            ..Demand::STUDY
        }
    }

    /// A saved detector makes the paper's knockout, so it cannot be trained on another.
    fn check(&self, _study: &Study, target: &Target) -> Result<()> {
        if !self.knockout || target.is_default() {
            return Ok(());
        }
        Err(Error::Setting(format!(
            "the method `{}` needs {} knocked out, and this knockout blocks {target}; choose a method \
             without a knockout, such as ensemble, or train on questions with --model and --data",
            self.name,
            Target::default()
        )))
    }

    fn train(&self, lesson: &Lesson) -> Result<Tested> {
        let missing = || Error::Untrainable("no activations are stored".into());
        let (corpus, events) = (lesson.corpus.ok_or_else(missing)?, lesson.events);
        corpus.show_exact_answers(events);
        let mut fitter = Fitter::new(corpus, &[TEST_FOLD], events);
        if self.everywhere {
            fitter.sources = corpus.sources(self.knockout);
        }
        if self.stage == Stage::Gradients {
            let sites = [corpus.primary().site];
            let loader = identity::open(corpus.pair.model, &lesson.load, &sites, events)?;
            fitter.gradients = Some((loader, lesson.gradient_steps));
        }
        let fitted = (self.fit)(&mut fitter)?.remove(0);
        if let Some(note) = &fitted.note {
            events.notice(format!("Note: {note}."));
        }
        let graded = Graded {
            labels: &corpus.labels,
            groups: &corpus.groups,
            folds: &corpus.folds,
            scores: &fitted.scores,
            has_both_grades: true,
            records: lesson.records.iter().collect(),
        };
        Tested::new(lesson, Saved::Heads(fitted.scorer), fitted.note, &graded)
    }
}
