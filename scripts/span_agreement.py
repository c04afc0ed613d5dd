"""Measures the question-span rule of truthpath-data against the subjects that PopQA marks.

Usage: span_agreement.py RECORDS POPQA_FILE
RECORDS is the built example: cargo build -p truthpath-data --example records
"""

import json
import re
import subprocess
import sys
import tempfile
from typing import Any


def marks(program: str, path: str) -> list[dict[str, Any]]:
    output = subprocess.run(
        [program, path, "--marks"], check=True, stdout=subprocess.PIPE
    ).stdout
    return [json.loads(line) for line in output.splitlines()]


def marked_words(record: dict[str, Any]) -> set[int]:
    """The byte offsets of the words that start inside a span."""
    text = record["question"]
    starts = [len(text[: word.start()].encode()) for word in re.finditer(r"\w+", text)]
    return {
        at for at in starts if any(a <= at < b for a, b in record["question_spans"])
    }


def subject_words(record: dict[str, Any]) -> set[int]:
    subject = record["subject"].encode()
    start = record["question"].encode().rindex(subject)
    return marked_words({**record, "question_spans": [(start, start + len(subject))]})


def main() -> None:
    program, path = sys.argv[1:]
    from_data = marks(program, path)
    with tempfile.NamedTemporaryFile("w") as bare:
        json.dump(
            [{key: row[key] for key in ("question", "answers")} for row in from_data],
            bare,
        )
        bare.flush()
        rule = [marked_words(record) for record in marks(program, bare.name)]
    data = [marked_words(record) for record in from_data]
    subjects = [subject_words(record) for record in from_data]

    def covered(wanted: list[set[int]], found: list[set[int]]) -> float:
        return sum(len(a & b) for a, b in zip(wanted, found, strict=True)) / sum(
            map(len, wanted)
        )

    count = len(rule)
    found = sum(record["span_source"] == "data" for record in from_data)
    whole = sum(subject <= words for subject, words in zip(subjects, rule, strict=True))
    same = sum(a == b for a, b in zip(data, rule, strict=True))
    print(f"{count} questions; subject and relation found in {found}")
    print(f"whole subject marked by the rule: {whole / count:.1%}")
    print(f"subject words marked by the rule: {covered(subjects, rule):.1%}")
    print(f"words of the rule that are subject or relation: {covered(rule, data):.1%}")
    print(f"exactly the same words: {same / count:.1%}")


if __name__ == "__main__":
    main()
