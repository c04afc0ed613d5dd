//! Graded replies in, a tested span detector out.

use std::collections::BTreeMap;

use truthpath_data::Record;
use truthpath_model::Prompter;

use super::activations::{TokenStore, bytes_per_token};
use super::fit::fit;
use super::measures::cross_validate;
use super::{Labelled, Reply, SITE, SpanCorpus};
use crate::base::{Error, Events, Result, bytes};
use crate::config::{Study, Target};
use crate::detector::card::prompt_style;
use crate::detector::corpus::quoted;
use crate::detector::identity;
use crate::detector::methods::Saved;
use crate::detector::training::{Demand, Graded, Lesson, TEST_FOLD, Tested, Trainer};
use crate::inference::{Generator, ModelLoader};
use crate::store::Disk;
use crate::store::rows::LeftOut;

/// How many marks are shown.
const SHOWN: usize = 3;

pub struct SpanTrainer;

impl Trainer for SpanTrainer {
    fn title(&self) -> &'static str {
        "A score for each sentence"
    }

    fn demand(&self) -> Demand {
        Demand {
            activations: false,
            knockout: false,
            marks: true,
        }
    }

    fn check(&self, study: &Study, _target: &Target) -> Result<()> {
        let usual = Study::default();
        if (study.sites == usual.sites || study.sites == [SITE])
            && study.positions == usual.positions
        {
            return Ok(());
        }
        Err(Error::Setting(format!(
            "a span detector reads {SITE} at every token; leave out --sites and --positions"
        )))
    }

    fn work_bytes(&self, lesson: &Lesson) -> Result<u64> {
        let (loader, rows) = read(lesson)?;
        let unwritten = lesson.records.iter().filter(|one| one.reply.is_none());
        let tokens = unwritten.count() * lesson.origin.extraction.max_new_tokens;
        let supplied = TokenStore::new(&loader, &rows, &lesson.work).missing_bytes();
        Ok(supplied + (tokens * bytes_per_token(loader.checkpoint.config())) as u64)
    }

    fn train(&self, lesson: &Lesson) -> Result<Tested> {
        let (events, seed) = (lesson.events, lesson.origin.seed);
        let (loader, rows) = read(lesson)?;
        let corpus = SpanCorpus::new(rows, seed)?;
        describe(&corpus, events);

        let store = TokenStore::new(&loader, &corpus.rows, &lesson.work);
        let needed = store.missing_bytes();
        if let Some(free) = Disk::holding(&lesson.work)
            .free
            .filter(|&free| free < needed)
        {
            return Err(Error::DoesNotFit(format!(
                "the tokens' activations need {} in {}, where {} is free; pass --limit, or an --out on a larger disk",
                bytes(needed),
                lesson.work.display(),
                bytes(free)
            )));
        }
        store.fill()?;
        let fits = fit(&corpus, &store, events)?;

        let graded = Graded {
            labels: &corpus.replies.correct,
            groups: &corpus.groups,
            folds: &corpus.replies.folds,
            scores: &Vec::from_iter(fits[TEST_FOLD].logits.iter().map(|one| one.reply)),
            has_both_grades: corpus.has_both_grades,
            records: corpus.rows.iter().map(|row| &row.record).collect(),
        };
        let scorer = Saved::Spans(fits[TEST_FOLD].scorer.clone());
        let mut tested = Tested::new(lesson, scorer, None, &graded)?;
        let card = &mut tested.card;
        card.model.dtype = loader.options.precision;
        card.held_out.cross_validated =
            cross_validate(&corpus, &fits, &store.log_probs()?, card.threshold, seed)?;
        Ok(tested)
    }
}

/// The model, and the lesson's replies as its tokens.
fn read(lesson: &Lesson) -> Result<(ModelLoader, Vec<Labelled>)> {
    let (origin, events) = (&lesson.origin, lesson.events);
    let mut loader = identity::open(&origin.model, &lesson.load, &[SITE], events)?;
    loader.options.token_budget = lesson.token_budget;
    // The tokens are read anew, whatever precision wrote the replies.
    loader.options.prefer_int16 = true;
    loader.options.precision = Some(loader.plan()?.precision());
    let (settings, style) = (&origin.extraction, prompt_style(&origin.extraction.prompt));
    let generator = Generator {
        checkpoint: &loader.checkpoint,
        prompter: &Prompter::with_thinking(
            &loader.checkpoint,
            &style,
            !settings.thinking.is_off(),
        )?,
        style: &style,
        settings,
    };
    let rows = tokenise(&generator, &lesson.records, events)?;
    Ok((loader, rows))
}

/// The replies that can be scored, with those of one passage side by side.
fn tokenise(generator: &Generator, records: &[Record], events: &Events) -> Result<Vec<Labelled>> {
    let (mut rows, mut left_out) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    for record in records.iter().filter(|one| one.reply.is_some()).cloned() {
        let reply = Reply::new(generator, &record).map_err(|cause| {
            Error::Untrainable(format!("the row `{}` cannot be read: {cause}", record.id))
        })?;
        let why = match reply {
            Ok(reply) => {
                let correct = record.correct == Some(true);
                rows.push(Labelled {
                    record,
                    reply,
                    correct,
                });
                continue;
            }
            Err(LeftOut::TooLong) => "do not fit the model's context",
            Err(LeftOut::UnclosedReasoning) => "never close their reasoning block",
            Err(_) => "are empty",
        };
        left_out.entry(why).or_default().push(record.id);
    }
    for (why, ids) in left_out {
        let (count, first) = (ids.len(), &ids[0]);
        events.notice(format!(
            "{count} replies {why} and are left out; the first has the id `{first}`"
        ));
    }
    rows.sort_by(|a, b| a.record.context.cmp(&b.record.context));
    Ok(rows)
}

/// Shows a few marks, since offsets that are counted in another way fail without a sign.
fn describe(corpus: &SpanCorpus, events: &Events) {
    let wrong = corpus
        .replies
        .correct
        .iter()
        .filter(|&&right| !right)
        .count();
    events.notice(format!(
        "{} replies with {} sentences and {} tokens, to {} passages or conversations; {wrong} replies are wrong",
        corpus.rows.len(),
        corpus.sentences.owners.len(),
        corpus.tokens.owners.len(),
        corpus.groups.iter().max().map_or(0, |last| last + 1)
    ));
    if !corpus.has_both_grades {
        events.notice("Too few replies are wholly right to fit a reply's score, so it is that of its worst sentence");
    }
    if !corpus.has_marks() {
        return events.notice("There are no marks, so every sentence is taught its reply's label");
    }
    events.notice("These are a few of the marked stretches:");
    let marked = corpus
        .rows
        .iter()
        .zip(&corpus.marks)
        .filter_map(|(row, marks)| {
            let mark = marks.as_ref()?.first()?.clone();
            Some((&row.record.reply.as_ref()?[mark], &row.record.id))
        });
    for (text, id) in marked.take(SHOWN) {
        events.notice(format!("  {} in the row `{id}`", quoted(text)));
    }
}
