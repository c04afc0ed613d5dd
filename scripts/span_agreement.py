"""Measures the question-span rule of truthpath-data against marked subjects and properties.

Usage: span_agreement.py RECORDS DATA_DIR
RECORDS is the built example: cargo build -p truthpath-data --example records
DATA_DIR holds popqa.tsv, triviaqa.jsonl, hotpotqa.jsonl and nq.jsonl.

PopQA's marks are its own columns. The others' are in span_labels.tsv, which is
model-labelled: a hash of each question, and byte ranges in it, or `-` for none.
Its questions are those with the highest hashes, so tune the rule on others.
"""

import csv
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Spans = list[list[int]]
# A question, the bytes of its subject, and those of its property.
Marked = tuple[str, Spans, Spans]


def marks(program: str, path: Path | str) -> list[dict[str, Any]]:
    command = [program, str(path), "--marks"]
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def words(text: str, spans: Spans) -> set[int]:
    """The byte offsets of the words that start inside a span."""
    starts = [len(text[: word.start()].encode()) for word in re.finditer(r"\w+", text)]
    return {at for at in starts if any(a <= at < b for a, b in spans)}


def labelled(folder: Path, benchmark: str) -> list[Marked]:
    def ranges(cell: str) -> Spans:
        spans = [] if cell == "-" else cell.split(",")
        return [list(map(int, span.split("-"))) for span in spans]

    lines = (folder / f"{benchmark}.jsonl").read_text().splitlines()
    texts = [json.loads(line)["question"].strip() for line in lines]
    by_key = {hashlib.sha256(text.encode()).hexdigest()[:12]: text for text in texts}
    with Path(__file__).with_name("span_labels.tsv").open() as file:
        return [
            (by_key[row["key"]], ranges(row["subject"]), ranges(row["property"]))
            for row in csv.DictReader(file, delimiter="\t")
            if row["benchmark"] == benchmark
        ]


def report(program: str, name: str, marked: list[Marked]) -> None:
    with tempfile.NamedTemporaryFile("w") as bare:
        json.dump([{"question": text, "answer": "?"} for text, _, _ in marked], bare)
        bare.flush()
        found = marks(program, bare.name)
    assert [row["question"] for row in found] == [text for text, _, _ in marked]
    wanted = [words(text, subject + asked) for text, subject, asked in marked]
    count = len(marked)
    print(f"{name}: {count} questions, {sum(map(len, wanted)) / count:.1f} words each")
    for rule in ["question_spans", "content_spans"]:
        chosen = [words(row["question"], row[rule]) for row in found]
        shared = sum(len(a & b) for a, b in zip(wanted, chosen, strict=True))
        same = sum(a == b for a, b in zip(wanted, chosen, strict=True))
        print(
            f"  {rule}: {sum(map(len, chosen)) / count:.1f} words,"
            f" precision {shared / sum(map(len, chosen)):.0%},"
            f" recall {shared / sum(map(len, wanted)):.0%}, the same {same / count:.0%}"
        )
    for part, spans in [
        ("subject_spans", [subject for _, subject, _ in marked]),
        ("property_spans", [asked for _, _, asked in marked]),
    ]:
        touched = sum(
            bool(words(row["question"], row[part]) & words(row["question"], own))
            for row, own in zip(found, spans, strict=True)
        )
        print(f"  {part} share a word with the marked ones: {touched / count:.0%}")


def main() -> None:
    program, folder = sys.argv[1], Path(sys.argv[2])
    popqa = [
        (row["question"], row["subject_spans"], row["property_spans"])
        for row in marks(program, folder / "popqa.tsv")
    ]
    report(program, "popqa", popqa)
    others = {name: labelled(folder, name) for name in ["triviaqa", "hotpotqa", "nq"]}
    for name, marked in others.items():
        report(program, name, marked)
    report(program, "these three", [one for some in others.values() for one in some])


if __name__ == "__main__":
    main()
