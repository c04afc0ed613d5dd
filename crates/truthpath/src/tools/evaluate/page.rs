//! The page of `evaluate`.

use truthpath_data::Record;
use truthpath_report::{MarkedText, Report, Section, Table, fixed};

use super::{EvaluateJob, SCORES, Scored};
use crate::detector::{Detector, Verdict};

const WORST: usize = 50;
/// The most characters of a question that are shown above its reply.
const QUESTION: usize = 300;

pub fn html(
    detector: &Detector,
    job: &EvaluateJob,
    scored: &Scored,
    lead: &str,
    tables: &[Table],
) -> String {
    let (name, model) = (
        job.input.file_name().unwrap_or_default().display(),
        detector.model_names()[0],
    );
    let kind = match detector.is_builtin() {
        true => "The built-in detector".into(),
        false => format!("A detector of the method {}", detector.method()),
    };
    let caution = format!(
        "A reply is flagged if its probability of being correct is below {}. The detector misses some errors and \
         flags some right replies, so this share is not the share of wrong replies. Read the replies below.",
        fixed(detector.threshold(), 2)
    );
    let mut report = Report::new(format!("Replies in {name}"))
        .subtitle(format!("{kind}, on {model}"))
        .opening(lead, [caution].into_iter().chain(scored.unscored()));
    if !tables.is_empty() {
        report = report.section(
            tables
                .iter()
                .cloned()
                .fold(Section::new("Figures"), Section::table),
        );
    }
    let mut worst = Vec::from_iter(&scored.rows);
    worst.sort_by(|a, b| a.1.p_correct.total_cmp(&b.1.p_correct));
    let flagged = worst.iter().filter(|row| row.1.flagged).count();
    worst.truncate(flagged.clamp(5, WORST));
    let section = Section::new("The Worst Replies").paragraph(format!(
        "These {} have the lowest scores, and their doubtful words are marked. {SCORES} has every row.",
        worst.len()
    ));
    let replies = worst
        .into_iter()
        .map(|(record, verdict)| marked(record, verdict));
    report
        .section(replies.fold(section, Section::marked))
        .to_html()
}

fn marked(record: &Record, verdict: &Verdict) -> MarkedText {
    let parts = if verdict.words.is_empty() {
        &verdict.spans
    } else {
        &verdict.words
    };
    let (mut pieces, mut start) = (Vec::new(), 0);
    for bytes in parts
        .iter()
        .filter(|part| part.flagged)
        .map(|part| part.bytes.clone())
    {
        pieces.push((verdict.reply[start..bytes.start].into(), false));
        start = bytes.end;
        pieces.push((verdict.reply[bytes].into(), true));
    }
    pieces.push((verdict.reply[start..].into(), false));

    let mut title = format!(
        "Row {:.80}: P(correct) = {}",
        record.id,
        fixed(verdict.p_correct, 2)
    );
    title += if verdict.flagged {
        ", flagged"
    } else {
        ", not flagged"
    };
    title += record.correct.map_or("", |right| {
        if right {
            ", labelled correct"
        } else {
            ", labelled wrong"
        }
    });
    let turns = record
        .messages
        .iter()
        .map(|turn| format!("{}: {}", turn.role, turn.content));
    let is_cut = record.question.chars().count() > QUESTION;
    let others = record
        .others
        .iter()
        .map(|(name, value)| format!("{name}: {value}"));
    let details = [
        (
            "Whole question",
            if is_cut {
                record.question.clone()
            } else {
                String::new()
            },
        ),
        ("Passage", record.context.clone().unwrap_or_default()),
        ("Conversation", Vec::from_iter(turns).join("\n\n")),
        ("Fields", Vec::from_iter(others).join("\n")),
    ];
    let details = details.into_iter().filter(|(_, text)| !text.is_empty());
    MarkedText {
        title,
        lead: format!(
            "{:.QUESTION$}{}",
            record.question,
            if is_cut { "…" } else { "" }
        ),
        pieces,
        details: details.map(|(name, text)| (name.into(), text)).collect(),
    }
}
