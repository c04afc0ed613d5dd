"""Trains the built-in detector, and copies it into crates/truthpath/builtin.

    python scripts/train_builtin.py RAGTRUTH_TRAIN.jsonl FEVER_SYMMETRIC_DEV.jsonl WORK_FOLDER

Both files have a row for each reply, with `question`, `context`, `reply`, and `spans` or `correct`.
crates/truthpath/builtin/README.md credits them. A third file is made here, from builtin_facts.txt.
Needs only `truthpath` on the PATH.
"""

import json
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PASSAGES_A_TOPIC = 3
FIRST = "Anna Omar Lucy Ravi Mei Jonas Sofia Peter Amara Diego Helen Kenji Nadia Tom"
LAST = "Weber Haddad Clark Patel Chen Novak Rossi Moore Okafor Silva Grant Sato Petrov"
WORDS = {
    "city": "Lyon Porto Denver Osaka Leeds Turin Austin Graz Perth Lagos Quito",
    "country": "Spain Kenya Brazil Poland Japan Canada Chile India Norway",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "month": "January February March April June July August September October",
    "colour": "red blue green yellow white black orange purple",
}
VALUES = {kind: words.split() for kind, words in WORDS.items()} | {
    "person": [f"{first} {last}" for first in FIRST.split() for last in LAST.split()],
    "year": [str(year) for year in range(1950, 2024)],
}
NOT_STATED = ["The text does not say.", "I can't find that in the passage."]
BRACKET = re.compile(r"\[([^]]+)\]")

Row = dict[str, Any]


def choices(bracket: str) -> list[str]:
    if found := re.fullmatch(r"(\d+)-(\d+)", bracket):
        return [str(number) for number in range(int(found[1]), int(found[2]) + 1)]
    return VALUES.get(bracket) or bracket.split("/")


def fill(template: str, value: int) -> tuple[str, list[list[int]]]:
    """The text, and where its values stand."""
    text, places = "", []
    for number, part in enumerate(BRACKET.split(template)):
        words = choices(part)[value] if number % 2 else part
        if number % 2:
            places.append([len(text), len(text) + len(words)])
        text += words
    return text, places


@dataclass
class Fact:
    sentence: str
    question: str
    replies: list[str]
    bracket: str
    value: int


def draw_facts(topic: str, rng: random.Random) -> list[Fact]:
    facts: list[Fact] = []
    for line in topic.splitlines():
        sentence, question, *replies = line.split(" | ")
        bracket = BRACKET.findall(sentence)[0]
        taken = [fact.value for fact in facts if fact.bracket == bracket]
        free = [value for value in range(len(choices(bracket))) if value not in taken]
        value = rng.choice(free or taken)
        facts.append(Fact(sentence, question, replies, bracket, value))
    return facts


def wrong_value(fact: Fact, facts: list[Fact], rng: random.Random) -> int:
    """Mostly one that the passage has in another place, if there is one."""
    others = [at for at in range(len(choices(fact.bracket))) if at != fact.value]
    elsewhere = [one.value for one in facts if one.bracket == fact.bracket]
    elsewhere = [value for value in elsewhere if value in others]
    return rng.choice(elsewhere if elsewhere and rng.random() < 0.8 else others)


def rows_of_passage(topic: str, rng: random.Random) -> list[Row]:
    facts = draw_facts(topic, rng)
    left_out = facts.pop(rng.randrange(1, len(facts))) if rng.random() < 0.3 else None
    passage = " ".join(fill(fact.sentence, fact.value)[0] for fact in facts)
    rows = []

    def add(question: str, reply: str, spans: list[list[int]]) -> None:
        row = {"question": question, "context": passage, "reply": reply}
        rows.append({**row, "spans": spans, "correct": not spans})

    for fact in facts:
        template, question = rng.choice([*fact.replies, fact.sentence]), fact.question
        other = rng.choice(facts)
        if other is not fact and template.endswith(".") and rng.random() < 0.2:
            parts = [template, fill(other.replies[0], other.value)[0]]
            order = rng.choice([1, -1])
            template = " ".join(parts[::order])
            question = " ".join([question, other.question][::order])
        add(question, fill(template, fact.value)[0], [])
        add(question, *fill(template, wrong_value(fact, facts, rng)))
    if left_out:
        add(left_out.question, rng.choice(NOT_STATED), [])
        add(left_out.question, *fill(left_out.replies[0], left_out.value))
    return rows


def made_rows() -> list[Row]:
    rng, topics = random.Random(0), (HERE / "builtin_facts.txt").read_text("utf-8")
    return [
        {**row, "subject": f"topic {number}"}
        for number, topic in enumerate(topics.strip().split("\n\n")[1:])
        for _ in range(PASSAGES_A_TOPIC)
        for row in rows_of_passage(topic, rng)
    ]


def main() -> None:
    ragtruth, fever, work = (Path(argument) for argument in sys.argv[1:])
    claims = [json.loads(line) for line in fever.read_text("utf-8").splitlines()]
    # Rows of one subject stay in one fold, so no claim is both learnt and tested.
    claims = [{**row, "subject": row["reply"]} for row in claims]
    work.mkdir(parents=True, exist_ok=True)
    files = [ragtruth]
    for name, rows in [("fever-symmetric", claims), ("made-up", made_rows())]:
        files.append(work / f"{name}.jsonl")
        files[-1].write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    flags = ["--model", MODEL, "--prompt", "chat", "--method", "spans"]
    flags += ["--context-field", "context", "--out", str(work / "detector")]
    subprocess.run(["truthpath", "train", *flags, "--data", *files], check=True)
    for name in ["detector.json", "weights.safetensors"]:
        shutil.copy(work / "detector" / name, HERE.parent / "crates/truthpath/builtin")


if __name__ == "__main__":
    main()
