"""Record what transformers' `apply_chat_template` makes of whole conversations.

    python scripts/make_conversation_fixtures.py

Writes crates/truthpath-model/tests/expected/conversations.json.
"""

from typing import Any

from jinja2 import TemplateError
from make_token_fixtures import TOKENIZERS, fixed_date, load, write

SUBJECT = "Peru"
QUESTION = ("user", "And what is the capital of Peru?")
EXCHANGE = [("user", "Which river runs through France?"), ("assistant", "The Loire.")]
CONVERSATIONS = [
    [("system", "Answer in one word."), QUESTION],
    [*EXCHANGE, QUESTION],
    [("system", "Be brief.\n\nBe right."), *EXCHANGE, *EXCHANGE, QUESTION],
    [("user", " Is Peru in 東京? \n"), ("assistant", "\n No. "), ("user", "  Peru?\n")],
    [("user", "{{ x }}"), ("assistant", "<think>\nWhy?\n</think>\n\nNo."), QUESTION],
    [("user", ""), ("assistant", ""), QUESTION],
]


def case(name: str, turns: list[tuple[str, str]]) -> dict[str, Any]:
    tokenizer = load(name)
    messages = [{"role": role, "content": content} for role, content in turns]
    options = {"add_generation_prompt": True, "enable_thinking": False}
    try:
        text = tokenizer.apply_chat_template(messages, tokenize=False, **options)
    except TemplateError as error:
        return {"model": name, "turns": turns, "refusal": str(error)}
    tokens = tokenizer.apply_chat_template(messages, return_dict=False, **options)
    encoding = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    start = text.rindex(SUBJECT)
    positions = [
        position
        for position, (left, right) in enumerate(encoding.offset_mapping)
        if max(left, start) < min(right, start + len(SUBJECT))
    ]
    return {"model": name, "turns": turns, "tokens": tokens, "positions": positions}


if __name__ == "__main__":
    with fixed_date():
        cases = [case(name, turns) for name in TOKENIZERS for turns in CONVERSATIONS]
    write("conversations", cases)
