//! Graded replies in, a tested span detector out.

use std::collections::BTreeMap;

use truthpath_model::Prompter;

use super::activations::{TokenStore, bytes_per_token};
use super::contradictions::contradict;
use super::fit::fit;
use super::measures::CrossValidation;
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
        if tokens == 0 {
            // So that a dry run refuses what training would.
            SpanCorpus::new(rows, lesson.origin.seed)?;
        }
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
        let fits = fit(&corpus, &store, seed, events)?;

        let given = || corpus.given.iter().copied();
        let graded = Graded {
            labels: &Vec::from_iter(given().map(|row| corpus.replies.correct[row])),
            groups: &Vec::from_iter(given().map(|row| corpus.groups[row])),
            folds: &corpus.replies.folds.of_parts(&corpus.given),
            scores: &Vec::from_iter(given().map(|row| fits[TEST_FOLD].logits[row].reply)),
            has_both_grades: corpus.has_both_grades,
            records: given().map(|row| &corpus.rows[row].record).collect(),
        };
        let scorer = Saved::Spans(fits[TEST_FOLD].scorer.clone());
        let mut tested = Tested::new(lesson, scorer, None, &graded)?;
        let card = &mut tested.card;
        card.model.dtype = loader.options.precision;
        let validation = CrossValidation {
            corpus: &corpus,
            fits: &fits,
            calibration: &card.calibration,
            threshold: card.threshold,
            seed,
        };
        card.held_out.cross_validated =
            validation.measures(&store.log_probs()?, &card.training.datasets)?;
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
    let rows = tokenise(&generator, lesson)?;
    match lesson.makes_contradictions {
        true => Ok((
            loader.clone(),
            with_contradictions(rows, &generator, origin.seed)?,
        )),
        false => Ok((loader, rows)),
    }
}

/// Puts the rows that can be made of a passage after its own.
fn with_contradictions(
    given: Vec<Labelled>,
    generator: &Generator,
    seed: u64,
) -> Result<Vec<Labelled>> {
    let (mut rows, mut given, mut start) = (Vec::new(), given.into_iter().peekable(), 0);
    while let Some(row) = given.next() {
        let is_last = given
            .peek()
            .is_none_or(|next| next.record.context != row.record.context);
        rows.push(row);
        if !is_last {
            continue;
        }
        let right = (start..rows.len()).filter(|&row| rows[row].correct);
        let right = Vec::from_iter(right.map(|row| (row, &rows[row].record)));
        for (record, made) in contradict(&right, seed) {
            let reply = Reply::new(generator, &record, false)?;
            let row = reply.map(|reply| Labelled {
                correct: record.correct == Some(true),
                dataset: rows[made.source].dataset,
                made: Some(made),
                record,
                reply,
            });
            rows.extend(row);
        }
        start = rows.len();
    }
    Ok(rows)
}

/// The replies that can be scored, with those of one passage side by side.
fn tokenise(generator: &Generator, lesson: &Lesson) -> Result<Vec<Labelled>> {
    let (mut rows, mut left_out) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    let records = lesson.records.iter().cloned().zip(&lesson.datasets);
    for (record, &dataset) in records.filter(|(record, _)| record.reply.is_some()) {
        let reply = Reply::new(generator, &record, false).map_err(|cause| {
            Error::Untrainable(format!("the row `{}` cannot be read: {cause}", record.id))
        })?;
        let why = match reply {
            Ok(reply) => {
                let correct = record.correct == Some(true);
                rows.push(Labelled {
                    record,
                    reply,
                    correct,
                    dataset,
                    made: None,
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
        lesson.events.notice(format!(
            "{count} replies {why} and are left out; the first has the id `{first}`"
        ));
    }
    rows.sort_by(|a, b| a.record.context.cmp(&b.record.context));
    Ok(rows)
}

/// Shows a few marks, since offsets that are counted in another way fail without a sign.
fn describe(corpus: &SpanCorpus, events: &Events) {
    let given = || corpus.given.iter().map(|&row| &corpus.rows[row]);
    events.notice(format!(
        "{} replies with {} sentences and {} tokens, to {} passages or conversations; {} replies are wrong",
        given().count(),
        given().map(|row| row.reply.sentences.len()).sum::<usize>(),
        given().map(|row| row.reply.token_bytes.len()).sum::<usize>(),
        corpus.groups.iter().max().map_or(0, |last| last + 1),
        given().filter(|row| !row.correct).count()
    ));
    if let made @ 2.. = corpus.rows.len() - corpus.given.len() {
        events.notice(format!(
            "{} contradictions were made from the right replies, each with a right twin; they teach, and count in no test",
            made / 2
        ));
    }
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
        .filter(|(row, _)| row.made.is_none())
        .filter_map(|(row, marks)| {
            let mark = marks.as_ref()?.first()?.clone();
            Some((&row.record.reply.as_ref()?[mark], &row.record.id))
        });
    for (text, id) in marked.take(SHOWN) {
        events.notice(format!("  {} in the row `{id}`", quoted(text)));
    }
}
