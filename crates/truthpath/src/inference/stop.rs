//! Where a generated reply ends.

use truthpath_extract::Step;
use truthpath_model::{PromptStyle, Prompter, Result};

use super::reasoning;

/// Whether generation goes on after the newest token of `reply`, and if not, whether that token stays.
pub fn step(reply: &[u32], prompter: &Prompter, style: &PromptStyle) -> Result<Step> {
    if reply
        .last()
        .is_some_and(|&token| prompter.ends_reply(token))
    {
        return Ok(Step::StopBefore);
    }
    if !style.stops_at_line_end() {
        return Ok(Step::Continue);
    }
    let tokenizer = prompter.tokenizer();
    let text = tokenizer.decode(reply)?;
    let Some(end) = first_line_end(&text, prompter) else {
        return Ok(Step::Continue);
    };
    // One token may hold both the line's last text and its end, as ".\n" does in Llama 3.
    let line = tokenizer
        .decode_reply(reply)?
        .tokens_in(0..text[..end].trim_end().len());
    Ok(if line.end == reply.len() {
        Step::StopAfter
    } else {
        Step::StopBefore
    })
}

/// Where the first line that holds text after any reasoning block ends, if it has ended.
pub fn first_line_end(text: &str, prompter: &Prompter) -> Option<usize> {
    let block = reasoning::block_end(text, prompter.opens_reasoning())?;
    let start = text.len() - text[block..].trim_start().len();
    text[start..]
        .find(['\n', '\r'])
        .map(|length| start + length)
}

#[cfg(test)]
mod tests {
    use truthpath_model::{Checkpoint, Hub};

    use super::*;

    // In the tiny checkpoint's vocabulary.
    const LINE_END: u32 = 198;
    const FULL_STOP_AND_LINE_ENDS: u32 = 277;
    const END_IDS: [u32; 2] = [441, 444];

    #[test]
    fn a_reply_ends_at_any_end_id_or_with_its_first_line_of_text() {
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../truthpath-model/tests/fixtures/llama"
        );
        let checkpoint = Checkpoint::open(folder, &Hub::from_vars(|_| None)).unwrap();
        let tokenizer = checkpoint.tokenizer().unwrap();
        let after = |text: &str, token: u32, style: PromptStyle| {
            let mut reply = tokenizer.encode(text).unwrap();
            reply.push(token);
            let prompter = Prompter::new(&checkpoint, &style).unwrap();
            step(&reply[1..], &prompter, &style).unwrap()
        };
        assert_eq!(
            after(" Paris", LINE_END, PromptStyle::Short),
            Step::StopBefore
        );
        assert_eq!(
            after("\n Paris", LINE_END, PromptStyle::Plain),
            Step::StopBefore
        );
        assert_eq!(
            after(" Paris", FULL_STOP_AND_LINE_ENDS, PromptStyle::Short),
            Step::StopAfter
        );
        assert_eq!(after("\n ", LINE_END, PromptStyle::Short), Step::Continue);
        assert_eq!(after(" Paris", LINE_END, PromptStyle::Chat), Step::Continue);
        let opened = || PromptStyle::Template("{question}\n<think>\n".into());
        for (text, style, expected) in [
            ("<think>Peru", PromptStyle::Plain, Step::Continue),
            ("<think>Peru</think>", PromptStyle::Plain, Step::Continue),
            (
                "<think>\n</think>Lima",
                PromptStyle::Plain,
                Step::StopBefore,
            ),
            ("Peru", opened(), Step::Continue),
            ("Peru</think>\nLima", opened(), Step::StopBefore),
        ] {
            assert_eq!(after(text, LINE_END, style), expected, "{text}");
        }
        for id in END_IDS {
            assert_eq!(after(" Paris", id, PromptStyle::Chat), Step::StopBefore);
        }
    }
}
