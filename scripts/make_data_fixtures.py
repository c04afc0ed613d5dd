"""Writes the Parquet and xlsx files that the tests of truthpath-data read.

Needs pyarrow and openpyxl. The questions are the project's own; the layouts are the benchmarks'.
"""

import datetime
import decimal
import zipfile
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

OUT = Path(__file__).parent.parent / "crates/truthpath-data/tests/fixtures"
PAIRS = [
    ("What is the capital of Colombia?", ["Bogotá", "Santa Fe de Bogotá"]),
    ("Which number has James Bond?", ["007"]),
    ("What is the symbol of sodium?", ["Na"]),
]


def write_parquet(name: str, rows: list[dict[str, Any]], **options: Any) -> None:
    pq.write_table(
        pa.Table.from_pylist(rows), OUT / name, store_schema=False, **options
    )


def write_workbook(name: str, sheets: dict[str, list[list[Any]]]) -> None:
    """A cell given as a tuple is a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.cell(row, column, cell[0]).number_format = cell[1]
                else:
                    sheet.cell(row, column, cell)
    book.save(OUT / name)


def write_repeated_workbook() -> None:
    """A few kilobytes in which 600 rows share one text of a mebibyte."""
    write_workbook("repeated.xlsx", {"Sheet": [["x"]]})
    with zipfile.ZipFile(OUT / "repeated.xlsx") as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    texts = ["question", "answer", "notes", "Who?", "Ann", "x" * 2**20]
    shared = "".join(f"<si><t>{text}</t></si>" for text in texts)
    row = "<row>" + '<c t="s"><v>{}</v></c>' * 3 + "</row>"
    rows = row.format(0, 1, 2) + row.format(3, 4, 5) * 600
    parts["xl/sharedStrings.xml"] = f"<sst>{shared}</sst>"
    parts["xl/worksheets/sheet1.xml"] = (
        f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    )
    with zipfile.ZipFile(OUT / "repeated.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        for name, content in parts.items():
            book.writestr(name, content)


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    lists = [{"question": q, "answer": a} for q, a in PAIRS]
    write_parquet("lists.parquet", lists, compression="zstd", row_group_size=2)
    nested = [
        {
            "question": q,
            "pages": {"title": ["x"]},
            "answer": {"aliases": a, "value": a[0]},
        }
        for q, a in PAIRS
    ]
    write_parquet("nested.parquet", nested, compression="gzip")
    chats = [
        {
            "prompt": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": q},
            ],
            "reward_model": {"ground_truth": a, "style": "rule"},
        }
        for q, a in PAIRS
    ]
    write_parquet("chat.parquet", chats)
    unused = [{**row, "context": "UNUSED COLUMN"} for row in lists]
    write_parquet("unused.parquet", unused, compression="none", write_statistics=False)
    day = datetime.date(1969, 7, 20)
    landing = datetime.datetime.combine(day, datetime.time(20, 17))
    midnight = datetime.datetime.combine(day, datetime.time())
    events = pa.list_(pa.struct({"at": pa.timestamp("ns"), "crew": pa.int64()}))
    typed = {
        "question": ["When?"],
        "year": [1949.0],
        "day": [day],
        "count": [8],
        "pandas": pa.array([midnight], pa.timestamp("ns")),
        "moment": pa.array([landing], pa.timestamp("us")),
        "time": pa.array([datetime.time(9, 30)], pa.time64("ns")),
        "whole": [decimal.Decimal(1950)],
        "price": [decimal.Decimal("1.50")],
        "events": pa.array([[{"at": midnight, "crew": 3}]], events),
    }
    pq.write_table(
        pa.table(typed),
        OUT / "typed.parquet",
        store_schema=False,
        write_statistics=False,
    )
    repeated = [lists[0], {"question": "Which?", "answer": ["x" * 10_000] * 2_000}]
    write_parquet(
        "repeated.parquet", repeated, compression="zstd", write_statistics=False
    )

    table: list[list[Any]] = [[None, n, q, str(a)] for n, (q, a) in enumerate(PAIRS)]
    header: list[list[Any]] = [["Pub quiz"], [], [None, None, " Question ", "ANSWERS"]]
    write_workbook(
        "titled.xlsx", {"Notes": [["Questions"], ["See next"]], "Quiz": header + table}
    )
    cells = [
        1949,
        "007",
        (7, "000"),
        (0.5, "0%"),
        0.1 + 0.2,
        day,
        (datetime.date(1969, 7, 1), "mmm-yy"),
        (datetime.date(1969, 7, 1), "[$-en-MY]mmmm\\ yyyy;@"),
        (datetime.date(2024, 7, 4), "d-mmm"),
        (day, "yyyy"),
        datetime.time(9, 30),
        "N/A",
        None,
    ]
    rows: list[list[Any]] = [
        ["question", "answer"],
        *(["What is it?", cell] for cell in cells),
    ]
    write_workbook("typed.xlsx", {"Sheet": rows})
    splits: dict[str, list[list[Any]]] = {
        name: [["question", "answer"], [q, a[0]]]
        for name, (q, a) in zip(["train", "test"], PAIRS, strict=False)
    }
    write_workbook("splits.xlsx", splits)
    write_repeated_workbook()


if __name__ == "__main__":
    main()
