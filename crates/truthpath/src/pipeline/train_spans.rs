//! Graded replies in, a tested span detector out.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use truthpath_data::Record;
use truthpath_model::Prompter;

use super::TrainJob;
use super::inputs::{Inputs, Questions};
use super::needs::Disk;
use super::train_output::{Graded, Origin, TEST_FOLD, Tested};
use crate::base::{Error, Events, Result, bytes};
use crate::config::{Settings, Study};
use crate::detector::card::prompt_style;
use crate::detector::corpus::{Corpus, quoted};
use crate::detector::identity;
use crate::detector::methods::Fitted;
use crate::detector::scorer::Scorer;
use crate::detector::spans::{self, Labelled, Reply, SITE, SpanCorpus, TokenStore};
use crate::inference::Generator;
use crate::store::DatasetEntry;
use crate::store::rows::LeftOut;

/// How many marks are shown.
const SHOWN: usize = 3;

/// Records that all have `reply` and `correct`.
pub struct Replies {
    origin: Origin,
    records: Vec<Record>,
}

impl Replies {
    /// `None` if the model has yet to write some.
    pub fn supplied(study: &Study, inputs: &Inputs) -> Option<Self> {
        let graded = |record: &Record| {
            let mut record = record.clone();
            record.correct = Some(study.grading.grade(&record, record.reply.as_ref()?).correct);
            Some(record)
        };
        let records = inputs.datasets.iter().flat_map(|data| &data.records);
        let mut extraction = Settings::new(study, &inputs.style).extraction;
        extraction.system = inputs.system.clone();
        Some(Self {
            records: records.map(graded).collect::<Option<_>>()?,
            origin: Origin {
                model: inputs.models[0].entry.clone(),
                extraction,
                datasets: inputs
                    .datasets
                    .iter()
                    .map(|data| data.entry.clone())
                    .collect(),
                grading: study.grading,
                seed: study.seed,
            },
        })
    }

    /// A run stores no marks, so the rows that have some are taken from its `inputs`, if they are known.
    pub fn answered(corpus: &Corpus, inputs: &[Questions]) -> Self {
        let mut marked = HashMap::new();
        for data in inputs {
            let records = data.records.iter().filter(|record| record.spans.is_some());
            marked.extend(records.map(|record| ((&data.entry.source, &record.id), record)));
        }
        let record = |(row, dataset): (usize, &DatasetEntry)| {
            let mut record = corpus.record(row);
            record.correct = Some(corpus.labels[row]);
            let own = marked.get(&(&dataset.source, &record.id));
            own.map(|&own| own.clone()).unwrap_or(record)
        };
        Self {
            origin: Origin::of(corpus),
            records: corpus.row_datasets().enumerate().map(record).collect(),
        }
    }
}

/// The activations are kept in `work`, where the next try finds them.
pub fn train(job: &TrainJob, replies: Replies, work: &Path, events: &Events) -> Result<Tested> {
    let Replies {
        mut origin,
        records,
    } = replies;
    let mut loader = identity::open(&origin.model, &job.load_options(), &[SITE], events)?;
    loader.options.token_budget = job.study.token_budget;
    // The tokens are read anew, whatever precision wrote the replies.
    loader.options.prefer_int16 = true;
    let precision = loader.plan()?.precision();
    (loader.options.precision, origin.model.dtype) = (Some(precision), Some(precision));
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
    let corpus = SpanCorpus::new(tokenise(&generator, records, events)?, origin.seed)?;
    describe(&corpus, events);
    if job.run.is_some() {
        events.notice("A run stores no `spans`; if your data has them, train without --run");
    }

    let store = TokenStore::new(&loader, &corpus.rows, work);
    if let Some(free) = Disk::holding(work)
        .free
        .filter(|&free| free < store.missing_bytes())
    {
        return Err(Error::DoesNotFit(format!(
            "the tokens' activations need {} in {}, where {} is free; pass --limit, or an --out on a larger disk",
            bytes(store.missing_bytes()),
            job.out.display(),
            bytes(free)
        )));
    }
    store.fill()?;
    let fits = spans::fit(&corpus, &store, events)?;

    let fitted = Fitted {
        scorer: Scorer::Spans(fits[TEST_FOLD].scorer.clone()),
        scores: fits[TEST_FOLD].logits.iter().map(|one| one.reply).collect(),
        note: None,
    };
    let graded = Graded {
        labels: &corpus.replies.correct,
        groups: &corpus.groups,
        folds: &corpus.replies.folds,
    };
    let (record, seed) = (|row: usize| corpus.rows[row].record.clone(), origin.seed);
    let mut tested = Tested::new(job, origin, fitted, &graded, record, events)?;
    let (log_probs, threshold) = (store.log_probs()?, tested.card.threshold);
    tested.card.held_out.cross_validated =
        spans::cross_validate(&corpus, &fits, &log_probs, threshold, seed)?;
    Ok(tested)
}

/// The replies that can be scored, with those of one passage side by side.
fn tokenise(generator: &Generator, records: Vec<Record>, events: &Events) -> Result<Vec<Labelled>> {
    let (mut rows, mut left_out) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    for record in records {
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
