//! The block in which a reasoning model thinks before it answers.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Cuts a reply into its reasoning block, with the tags and the white space after them, and the
/// rest. The block is empty where there is none, and the rest is `None` where it never closes.
///
/// The opening tag may be missing, since some prompts hold it.
///
/// ```
/// use truthpath_data::split_reasoning;
///
/// assert_eq!(split_reasoning("<think>Peru?</think> Lima"), ("<think>Peru?</think> ", Some("Lima")));
/// assert_eq!(split_reasoning("Lima"), ("", Some("Lima")));
/// assert_eq!(split_reasoning("<think>Peru"), ("<think>Peru", None));
/// ```
pub fn split_reasoning(reply: &str) -> (&str, Option<&str>) {
    // In backticks the tag is only spoken of.
    let is_tag =
        |at: usize| !(reply[..at].ends_with('`') && reply[at + CLOSE.len()..].starts_with('`'));
    let close = reply.rmatch_indices(CLOSE).find(|&(at, _)| is_tag(at));
    let rest = close.map_or(reply, |(at, _)| reply[at + CLOSE.len()..].trim_start());
    if rest.trim_start().starts_with(OPEN) {
        return (reply, None);
    }
    (&reply[..reply.len() - rest.len()], Some(rest))
}
