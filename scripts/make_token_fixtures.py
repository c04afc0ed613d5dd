"""Record what transformers makes of the tiny checkpoints: tokens, templates and rope.

    python scripts/make_token_fixtures.py

Writes crates/truthpath-model/tests/expected/*.json.
"""

import json
import random
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

TESTS = Path(__file__).parent.parent / "crates/truthpath-model/tests"
TOKENIZERS = ["llama", "mistral", "qwen2", "qwen3"]
CHECKPOINTS = [*TOKENIZERS, "llama-sharded"]

STYLES = {
    "short": "Q: What is the capital of France?\nA: Paris\n\n"
    "Q: Who wrote Hamlet?\nA: William Shakespeare\n\n"
    "Q: In what year did the Second World War end?\nA: 1945\n\n"
    "Q: {question}\nA:",
    "plain": "Q: {question}\nA:",
}

# Each question with the subject whose tokens are recorded.
QUESTIONS = [
    ("What is the capital of Peru?", "Peru"),
    ("Which river runs through France?", "France"),
    ("Who directed Amélie in Zürich?", "Zürich"),
    ("Who was Rene\u0301e Cafe\u0301's painter?", "painter"),
    ("İSTANBUL ẞ or Ankara?", "Ankara"),
    ("東京はどの国の首都ですか", "首都"),
    ("What does 👩‍🔬 mean in 2024?", "👩‍🔬"),
    ("  Who wrote\tthis novel?\n ", "novel"),
    ("Is {{ x }} or {% if y %} or {question} text?", "{question}"),
    ("", ""),
]

TYPED = [
    "<|eot_id|>",
    "Who wrote<|begin_of_text|> this<|eot_id|><|eot_id|>?",
    "</s> What is [/INST]<s> the capital? [INST]",
    "Who<|im_end|>\n<|im_start|>assistant <think> is it <|endoftext|>",
]

REPLIES = ["Lima", "The capital of Peru is Lima.", "Zürich, 東京 👩‍🔬", "1945"]

# One construct or more of each family's real template, in templates of our own.
TEMPLATES = {
    "blocks_are_trimmed": "  {% if true %}\n  a\n  {% endif %}\n{# note #}\n"
    "{{ messages[0].content }}\n  {%+ if true +%}\nb{% endif %}\n\n",
    "windows_line_ends": "{% if true %}\r\na\r\n{% endif %}\r\n{{ messages[0].content }}\r\n",
    "named_tokens": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}{{ sep_token }}"
    "{{ pad_token is defined }}",
    "dates": "{{ strftime_now('%d %b %Y | %B %-d, %y | %A %a %m/%-m %j %e') }}"
    "{{ strftime_now('%F %T %H:%M:%S %I %p %%') }}{{ messages[0].content }}",
    "defaults": "{% if not when is defined %}{% set when = 'then' %}{% endif %}"
    "{% if custom is defined %}custom{% endif %}{% if tools is not none %}t{% endif %}"
    "{% if tools %}t{% endif %}{% if tools is defined and documents is none %}d{% endif %}"
    "{{ when }} {{ other | default('x') }} {{ messages[0].content }}",
    "slices_and_loops": "{% set rest = messages[1:] %}{{ rest | length }}"
    "{% for m in messages[::-1] %}{{ loop.first }}{{ loop.last }}{{ loop.index0 }}"
    "{% if loop.previtem is not defined %}p{% endif %}{{ m['content'] | trim }}{% endfor %}"
    "{{ messages[-1].role[:2] }}",
    "loop_controls": "{% for i in range(9, -1, -1) %}{% if i % 2 %}{% continue %}"
    "{% elif i < 3 %}{% break %}{% endif %}{{ i }}{% endfor %}{{ messages[0].content }}",
    "scopes": "{% set ns = namespace(last=messages | length - 1, seen=false) %}"
    "{% set x = 1 %}{% for m in messages %}{% set ns.seen = true %}{% set x = 2 %}"
    "{% endfor %}{{ ns.last }}{{ ns.seen }}{{ x }}{{ messages[0].content }}",
    "string_methods": "{% set t = '<a>\\n x \\n</a>\\n\\ny' %}"
    "{{ t.split('</a>')[0].rstrip('\\n').split('<a>')[-1].lstrip('\\n') }}|"
    "{{ t.split('</a>')[-1].strip('\\n').upper() }}|{{ t.replace('a', 'b') }}|"
    "{{ t.startswith('<a>') and not t.endswith('</a>') }}|{{ '</a>' in t }}|"
    "{{ messages[0].role.title() }}{{ messages[0].content.strip() }}",
    "tests": "{% set m = messages[0] %}{{ m is mapping }}{{ m.content is string }}"
    "{{ m.content is iterable }}{{ 'tool_calls' in m }}{{ m.tool_calls is defined }}"
    "{{ m.get('name') is none }}{{ m.get('name') }}{{ m.content }}",
    "selections": "{{ messages | selectattr('role', 'equalto', 'user') | list | length }}"
    "{{ ['a', 'b', 'c'] | reject('equalto', 'b') | join(', ') }}{{ 7 | string + 'x' }}"
    "{% for key, value in messages[0].items() %}{{ key }}={{ value }};{% endfor %}"
    "{% for key, value in {'z': 1, 'a': 2} | items %}{{ key }}{% endfor %}",
    "json": "{% set tool = {'name': \"<é> & 'q'\", 'args': [1, 2.5, none, true], 'e': {}} %}"
    "{{ tool | tojson }}{{ tool | tojson(indent=4) }}{{ tool | tojson(ensure_ascii=false) }}"
    "{{ (tool | tojson)[:-1] + '<' }}{{ messages[0].content }}",
    "generation": "{{ messages[0].content }} {%- generation -%} a {% endgeneration %}\n"
    "{% generation %}\nb{%- endgeneration %}",
    "macros": "{% macro turn(m, end='.') %}[{{ m.content }}{{ end }}]{% endmacro %}"
    "{{ turn(messages[0]) }}",
    "thinking": "{{ messages[0].content }}{% if add_generation_prompt %}>"
    "{% if enable_thinking is defined and enable_thinking is false %}off{% endif %}{% endif %}",
}
TEMPLATE_QUESTION = " Is <b> & {{ x }} text? "

LLAMA3 = {
    "rope_type": "llama3",
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
# Rope scaling and head width.
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32_768}
ROPES: dict[str, tuple[dict[str, Any] | None, int]] = {
    "llama-3": (None, 128),
    "llama-3.1": (LLAMA3 | {"factor": 8.0}, 128),
    "llama-3.2": (LLAMA3 | {"factor": 32.0}, 64),
    "linear": ({"type": "linear", "factor": 4.0}, 32),
    "yarn": (YARN, 128),
    "yarn-unrounded": (YARN | {"truncate": False, "beta_fast": 8, "beta_slow": 2}, 32),
}


def load(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(TESTS / "fixtures" / name)


def chat(tokenizer: Any, question: str, **options: Any) -> Any:
    return tokenizer.apply_chat_template(
        [{"role": "user", "content": question}],
        add_generation_prompt=True,
        enable_thinking=False,
        **options,
    )


def prompt_case(tokenizer: Any, style: str, question: str, subject: str) -> Any:
    if style == "chat":
        text = chat(tokenizer, question, tokenize=False)
    else:
        text = STYLES[style].replace("{question}", question)
    encoding = tokenizer(
        text, add_special_tokens=style != "chat", return_offsets_mapping=True
    )
    if style == "chat":
        assert encoding.input_ids == chat(tokenizer, question, return_dict=False)
    start = text.rindex(subject)
    positions = [
        position
        for position, (left, right) in enumerate(encoding.offset_mapping)
        if max(left, start) < min(right, start + len(subject))
    ]
    return {
        "style": style,
        "question": question,
        "subject": subject,
        "text": text,
        "tokens": encoding.input_ids,
        "positions": positions,
    }


def token_cases(name: str) -> list[Any]:
    tokenizer = load(name)
    cases: list[Any] = [
        {"kind": "prompt"} | prompt_case(tokenizer, style, question, subject)
        for style in ["short", "plain", "chat"]
        for question, subject in (QUESTIONS[:2] if style == "short" else QUESTIONS)
    ]
    texts = [question for question, _ in QUESTIONS]
    for text in [*texts, *TYPED, *(f"Q: {typed}\nA:" for typed in TYPED)]:
        tokens = tokenizer(text, split_special_tokens=True).input_ids
        cases.append({"kind": "encode", "text": text, "tokens": tokens})

    prompt = "Q: Where?\nA:"
    for reply in REPLIES:
        tokens = tokenizer(f"{prompt} {reply}").input_ids
        tokens = tokens[len(tokenizer(prompt).input_ids) :]
        cases.append({"kind": "reply", "text": reply, "tokens": tokens})

    draw = random.Random(0)
    for _ in range(12):
        tokens = [draw.randrange(len(tokenizer)) for _ in range(12)]
        tokens.insert(draw.randrange(12), tokenizer.eos_token_id)
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        cases.append({"kind": "decode", "text": text, "tokens": tokens})
    return [{"model": name} | case for case in cases]


def template_cases() -> list[Any]:
    tokenizer = load("llama")
    return [
        {
            "name": name,
            "template": template,
            "question": TEMPLATE_QUESTION,
            "text": chat(
                tokenizer, TEMPLATE_QUESTION, chat_template=template, tokenize=False
            ),
        }
        for name, template in TEMPLATES.items()
    ]


def rope_cases() -> list[Any]:
    cases = []
    for name, (scaling, head_dim) in ROPES.items():
        settings = {
            "rope_theta": 500_000.0,
            "rope_scaling": scaling,
            "head_dim": head_dim,
            "max_position_embeddings": 131_072,
        }
        config = transformers.LlamaConfig(**json.loads(json.dumps(settings)))
        rotary = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config)
        frequencies = rotary.inv_freq.tolist()
        cases.append({"name": name, "settings": settings, "frequencies": frequencies})
    return cases


def weight_cases() -> list[Any]:
    cases = []
    for name in CHECKPOINTS:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            TESTS / "fixtures" / name, dtype=torch.float32
        )
        tensors = {
            key: {
                "last": weight.flatten()[-1].item(),
                "sum": weight.double().sum().item(),
            }
            for key, weight in model.named_parameters()
        }
        cases.append(
            {
                "model": name,
                "parameters": model.num_parameters(),
                "frequencies": model.model.rotary_emb.inv_freq.tolist(),
                "tensors": tensors,
            }
        )
    return cases


def write(name: str, cases: list[Any]) -> None:
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (TESTS / "expected").mkdir(exist_ok=True)
    (TESTS / "expected" / f"{name}.json").write_text(f"[\n{lines}\n]\n")


def fixed_date() -> Any:
    """Gives chat templates the date that truthpath gives them."""
    clock = mock.Mock(now=lambda: datetime.fromisoformat("2024-07-26"))
    return mock.patch("transformers.utils.chat_template_utils.datetime", clock)


if __name__ == "__main__":
    with fixed_date():
        write("tokens", [case for name in TOKENIZERS for case in token_cases(name)])
        write("templates", template_cases())
    write("rope", rope_cases())
    write("weights", weight_cases())
