"""Deals a JSON Lines file's marks out again at random, as a control for a span detector.

Each reply gets as large a share of marked text as some other reply has, at a random place.
Usage: python scripts/shuffle_marks.py FILE > shuffled.jsonl
"""

import json
import random
import sys
from pathlib import Path


def main() -> None:
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    shares = [
        sum(span["end"] - span["start"] for span in row["spans"]) / len(row["reply"])
        for row in rows
    ]
    draws = random.Random(0)
    draws.shuffle(shares)
    for row, share in zip(rows, shares, strict=True):
        size = len(row["reply"])
        length = min(size, max(1, round(share * size)))
        # A stretch that runs past the end goes on at the start, so that every place is equally likely.
        start = draws.randrange(size)
        pieces = [(start, min(size, start + length)), (0, start + length - size)]
        row["spans"] = [
            {"start": first, "end": end}
            for first, end in pieces
            if share and first < end
        ]
        print(json.dumps(row))


if __name__ == "__main__":
    main()
