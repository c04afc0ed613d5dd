//! Which replies stay in one fold: those of one passage, one conversation or one subject.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use truthpath_data::{Record, fold_groups};

use crate::detector::corpus::FOLDS;

/// A number for each record. Text that more rows share than a fold holds, such as a greeting or an
/// instruction, joins none of them. A passage always does.
pub fn groups(records: &[&Record]) -> Vec<usize> {
    let topics = Vec::from_iter(records.iter().map(|record| topics(record)));
    let openings = Vec::from_iter(records.iter().map(|record| openings(record)));
    let continued: HashSet<_> = openings
        .iter()
        .flat_map(|own| &own[..own.len() - 1])
        .collect();
    let keys = (first_rare(&topics).into_iter().zip(first_rare(&openings))).zip(records);
    let keys = keys.enumerate().map(|(row, ((topic, opening), record))| {
        let passage = record
            .context
            .as_deref()
            .filter(|text| !text.trim().is_empty());
        let opening = opening.filter(|opening| continued.contains(opening));
        let conversation = opening.map_or(format!("row {row}"), |hash| hash.to_string());
        let mut keys = Record::new("", conversation, Vec::new());
        keys.subject = passage.or(topic).map(str::to_owned);
        keys
    });
    let by_text = fold_groups(&Vec::from_iter(keys));
    let with_subject = |(group, record): (&usize, &&Record)| {
        let mut keys = Record::new("", group.to_string(), Vec::new());
        keys.subject.clone_from(&record.subject);
        keys
    };
    fold_groups(&Vec::from_iter(
        by_text.iter().zip(records).map(with_subject),
    ))
}

/// The results of its tools and its system messages, which may hold a passage, and the user's, in order.
fn topics(record: &Record) -> Vec<&str> {
    let turns = record
        .history()
        .iter()
        .filter(|turn| turn.role != "assistant");
    let results = record.tool_turns().iter().filter(|it| it.role == "tool");
    let texts = results
        .chain(turns)
        .map(|turn| &turn.content)
        .chain([&record.question]);
    texts.map(|text| text.trim()).collect()
}

/// A hash of the conversation up to each of the assistant's replies. The last is the record's own.
fn openings(record: &Record) -> Vec<u64> {
    let history = record
        .history()
        .iter()
        .map(|turn| (&*turn.role, &*turn.content));
    let reply = record.reply.as_deref().unwrap_or_default();
    let (mut hasher, mut openings) = (DefaultHasher::new(), Vec::new());
    for (role, text) in history.chain([("user", &*record.question), ("assistant", reply)]) {
        if role != "system" {
            text.trim().hash(&mut hasher);
        }
        openings.extend((role == "assistant").then(|| hasher.finish()));
    }
    openings
}

/// For each row, the first of its items that few enough rows have.
fn first_rare<T: Copy + Eq + Hash>(rows: &[Vec<T>]) -> Vec<Option<T>> {
    let mut counts = HashMap::<_, usize>::new();
    for item in rows.iter().flat_map(HashSet::<_>::from_iter) {
        *counts.entry(item).or_default() += 1;
    }
    let is_rare = |item: &&T| counts[item] * FOLDS <= rows.len();
    rows.iter()
        .map(|own| own.iter().find(is_rare).copied())
        .collect()
}

#[cfg(test)]
mod tests {
    use truthpath_data::Message;

    use super::*;

    fn record(system: &str, passage: &str, turns: &[&str]) -> Record {
        let (reply, asked) = turns.split_last().unwrap();
        let mut record = Record::new("", asked[asked.len() - 1], Vec::new());
        let roles = ["system"]
            .into_iter()
            .chain(["user", "assistant"].into_iter().cycle());
        let turns = roles.zip([&system].into_iter().chain(asked));
        record.messages = turns
            .map(|(role, &text)| Message::new(role, text))
            .collect();
        (record.context, record.reply) = (Some(passage.into()), Some(reply.to_string()));
        record
    }

    #[test]
    fn a_passage_and_a_conversation_each_stay_together_and_common_text_joins_nothing() {
        let mut records = vec![
            record("Help.", "A", &["Sum up.", "Rain."]),
            record("Help.", "A", &["Who wrote it?", "Ann."]),
            record("Help.", "B", &["Sum up.", "Sun."]),
            record("Help.", "C", &["Sum up.", "Sun.", "Shorter.", "S."]),
            record("Passage D", "", &["Who?", "Bo."]),
            record("Passage D", "", &["Why?", "So."]),
            record("Help.", "", &["Hi", "Hello", "Is Lima large?", "Yes."]),
            record("Help.", "", &["Hi", "Hello", "Is Lima large?", "No."]),
        ];
        for other in 0..6 {
            let [passage, question] = ["Page", "Question"].map(|text| format!("{text} {other}"));
            records.push(record("Help.", &passage, &["Sum up.", "I cannot."]));
            records.push(record("Help.", "", &["Hi", "Hello", &question, "No."]));
        }
        let expected = [0, 0, 1, 1, 2, 2, 3, 3].into_iter().chain(4..16);
        assert_eq!(groups(&Vec::from_iter(&records)), Vec::from_iter(expected));
        (records[1].subject, records[3].subject) = (Some("Rain".into()), Some("Rain".into()));
        assert_eq!(groups(&Vec::from_iter(&records))[..5], [0, 0, 0, 0, 1]);
    }
}
