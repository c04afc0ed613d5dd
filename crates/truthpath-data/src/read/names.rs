//! The names that people give to fields, as [`plain_name`](super::plain_name) writes them and
//! parted by spaces. Where there are two lists, the second counts only if no name of the first is there.

pub(super) const QUESTION: [&str; 2] = [
    "question questions questiontext",
    "query q prompt input problem instruction messages conversation conversations userinput",
];
pub(super) const ANSWER: [&str; 2] = [
    "answer answers gold goldanswer goldanswers goldenanswer goldenanswers correctanswer correctanswers \
     possibleanswers acceptedanswers groundtruth groundtruths referenceanswer referenceanswers expectedanswer \
     expectedanswers shortanswer shortanswers answertext answerstext answervalue answerlist",
    "a target targets reference references expected expectedoutput solution",
];
/// Further spellings, which add to the answer field.
pub(super) const ALIASES: &str = "aliases alias answeraliases alternativeanswers";
/// The gold answer of a multiple-choice row.
pub(super) const ANSWER_KEY: &str =
    "answerkey answeridx answerindex answerletter correctoption correctchoice label";
/// The gold answer in a file that has no other, and else a reply.
pub(super) const ANSWER_OR_REPLY: &str = "completion output";

pub(super) const CHOICES: &str = "choices options answerchoices answeroptions endings";
/// With a letter or a number after them, the columns of the options.
pub(super) const CHOICE_COLUMNS: [&str; 6] =
    ["choice", "choices", "option", "options", "opt", "ending"];

pub(super) const ID: &str = "id questionid qid uid";
pub(super) const SUBJECT: &str = "subject subj";
pub(super) const PROPERTY: &str = "property prop relation";
pub(super) const POPULARITY: &str = "popularity spop pop";
pub(super) const EXACT_ANSWER: &str = "exactanswer";
pub(super) const SPANS: &str =
    "spans hallucinationspans hallucinatedspans hallucinationlabels labels";
pub(super) const CONVERSATION: &str = "messages conversation conversations";
pub(super) const SYSTEM: &str = "system systemprompt systemmessage";
pub(super) const REPLY: &str = "reply response modelanswer modelresponse generatedanswer prediction generation \
     predictedanswer modeloutput modelreply llmanswer llmresponse llmoutput actualoutput generatedtext \
     assistantresponse pred filteredresps resps";
/// The second list says too little to overrule gold answers.
pub(super) const LABEL: [&str; 2] = [
    "correct iscorrect correctness judgedcorrect acceptable thumbs thumb thumbsup",
    "label feedback userfeedback vote verdict judgment judgement grade rating",
];
/// Labels that are true for a wrong reply.
pub(super) const NEGATED_LABEL: &str = "hallucinated hallucination ishallucinated ishallucination incorrect isincorrect iswrong thumbsdown";
pub(super) const PASSAGE: &str = "context contexts passage passages paragraph paragraphs document documents docs \
     retrievedcontext retrievedcontexts retrievalcontext ctxs article story knowledge evidence background \
     premise sentence sourcetext text input";

pub(super) const TEXT: [&str; 2] = [
    "text",
    "statement sentence claim prompt question input content",
];
pub(super) const TEXT_LABEL: &str = "label labels class target correct iscorrect istrue truth";
