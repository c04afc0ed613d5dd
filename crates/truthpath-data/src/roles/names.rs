//! The names that people give to fields, as [`plain_name`](crate::rows::plain_name) writes them and
//! parted by spaces. Where there are two lists, the second counts only if no name of the first is there.

pub const QUESTION: [&str; 2] = [
    "question questions questiontext",
    "query q prompt input inputs problem instruction messages conversation conversations userinput modelinput",
];
pub const ANSWER: [&str; 2] = [
    "answer answers gold goldanswer goldanswers goldenanswer goldenanswers correctanswer correctanswers \
     possibleanswers acceptedanswers groundtruth groundtruths referenceanswer referenceanswers expectedanswer \
     expectedanswers shortanswer shortanswers answertext answerstext answervalue answerlist",
    "a target targets reference references expected expectedoutput solution",
];
/// Further spellings, which add to the answer field.
pub const ALIASES: &str = "aliases alias answeraliases alternativeanswers";
/// The gold answer of a multiple-choice row.
pub const ANSWER_KEY: &str =
    "answerkey answeridx answerindex answerletter correctoption correctchoice label";
/// The gold answer in a file that has no other, and else a reply.
pub const ANSWER_OR_REPLY: &str = "completion output outputs";
/// Inside one of those, the field that holds its text.
pub const OUTPUT_PARTS: &str = "answer output response reply result";
/// The gold answer, unless a label stands beside it.
pub const BARE_ANSWER: &str = "answer answertext";
/// Beside one of these, a bare answer may be a model's.
pub const GOLD_ONLY: &str = "target reference expected expectedoutput";
pub const AUTHOR: &str = "model modelname llm";
/// The fields of a nested question that may hold its text.
pub const QUESTION_PARTS: [&str; 4] = ["text", "question", "content", "stem"];

pub const CHOICES: &str = "choices options answerchoices answeroptions endings";
/// With a letter or a number after them, the columns of the options.
pub const CHOICE_COLUMNS: [&str; 6] = ["choice", "choices", "option", "options", "opt", "ending"];

pub const ID: &str = "id questionid qid uid";
pub const SUBJECT: &str = "subject subj";
pub const PROPERTY: &str = "property prop relation";
pub const POPULARITY: &str = "popularity spop pop";
pub const EXACT_ANSWER: &str = "exactanswer";
/// The second list counts only for a field that holds marks.
pub const SPANS: [&str; 2] = [
    "spans hallucinationspans hallucinatedspans hallucinationlabels",
    "labels label hardlabels annotations entities",
];
pub const CONVERSATION: &str = "messages conversation conversations";
pub const SYSTEM: &str = "system systemprompt systemmessage";
pub const REPLY: &str = "reply response modelanswer modelresponse generatedanswer prediction generation \
     predictedanswer modeloutput modelreply llmanswer llmresponse llmoutput actualoutput generatedtext \
     assistantresponse modeloutputtext pred filteredresps resps";
/// The second list says too little to overrule gold answers.
pub const LABEL: [&str; 2] = [
    "correct iscorrect correctness judgedcorrect acceptable thumbs thumb thumbsup hallucinated hallucination \
     ishallucinated ishallucination hashallucination incorrect isincorrect iswrong thumbsdown",
    "label feedback userfeedback vote verdict judgment judgement grade rating",
];
/// A name that holds one of these may be a label's.
pub const LABEL_STEMS: &str =
    "label feedback vote verdict judg grade rating correct halluc faithful factual grounded";
pub const PASSAGE: &str = "retrievedcontext retrievedcontexts retrievalcontext context contexts passage \
     passages paragraph paragraphs document documents sourcedocuments docs ctxs article story knowledge evidence background \
     premise sentence sourcetext text input";

pub const TEXT: [&str; 2] = [
    "text",
    "statement sentence claim prompt question input content",
];
pub const TEXT_LABEL: &str = "label labels class target correct iscorrect istrue truth";
