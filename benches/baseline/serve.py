"""`truthpath serve` under load, on loopback: its throughput beside `detect`'s, or its memory."""

import argparse
import http.client
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CALLERS = 16


@contextmanager
def service(binary: str, detector: str) -> Iterator[tuple[str, int]]:
    """Its address and its process id."""
    command = [binary, "serve", "--detector", detector, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            started = next(line for line in process.stderr or [] if "http://" in line)
            yield started.split("http://")[1].strip(), process.pid
        finally:
            process.terminate()


def call(address: str, requests: list[tuple[str, str]]) -> list[tuple[int, bytes]]:
    """Each caller keeps its connection, and sends the next route and body when it has its answer."""
    answers = [(0, b"")] * len(requests)
    waiting = iter(range(len(requests)))

    def caller() -> None:
        connection = http.client.HTTPConnection(address)
        for index in waiting:
            route, body = requests[index]
            connection.request("POST", route, body.encode())
            response = connection.getresponse()
            answers[index] = (response.status, response.read())
        connection.close()

    with ThreadPoolExecutor(CALLERS) as pool:
        for future in [pool.submit(caller) for _ in range(CALLERS)]:
            future.result()
    return answers


def detect(binary: str, detector: str, rows: Path) -> tuple[float, list[Any]]:
    """The seconds that it takes, and its lines."""
    start = time.perf_counter()
    command = [binary, "detect", "--detector", detector, "--input", str(rows)]
    done = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start, [
        json.loads(line) for line in done.stdout.splitlines()
    ]


def loading_seconds(binary: str, detector: str, row: str) -> float:
    """What `detect` takes to start and to load its model: its time for one row with an empty reply."""
    start = time.perf_counter()
    tiny = json.dumps(json.loads(row) | {"reply": ""})
    subprocess.run(
        [binary, "detect", "--detector", detector],
        input=tiny.encode(),
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start


def throughput(binary: str, detector: str, path: Path, rounds: int) -> None:
    rows = path.read_text(encoding="utf-8").splitlines()
    ratios = []
    for _ in range(rounds):
        seconds, lines = detect(binary, detector, path)
        seconds -= loading_seconds(binary, detector, rows[0])
        with service(binary, detector) as (address, _):
            start = time.perf_counter()
            answers = call(address, [("/v1/score", row) for row in rows])
            served = time.perf_counter() - start
        if [json.loads(body)["p_correct"] for _, body in answers] != [
            line["p_correct"] for line in lines
        ]:
            raise SystemExit("the served scores differ from those of detect")
        ratios.append(seconds / served)
        print(
            f"detect {len(rows) / seconds:.2f} rows/s, serve {len(rows) / served:.2f} rows/s"
        )
    print(
        f"{CALLERS} callers get {statistics.median(ratios):.0%} of detect's throughput, and equal scores"
    )


def memory(binary: str, detector: str, path: Path, count: int) -> None:
    """A tenth of the requests are streamed completions, and a tenth are malformed."""
    rows = path.read_text(encoding="utf-8").splitlines()

    def request(number: int) -> tuple[str, str]:
        if number % 10 == 0:
            messages = [{"role": "user", "content": f"Who was king in {number}?"}]
            return "/v1/chat/completions", json.dumps(
                {"messages": messages, "stream": True, "max_tokens": 8}
            )
        return "/v1/score", "{" if number % 10 == 1 else rows[number % len(rows)]

    with service(binary, detector) as (address, pid):
        for numbers in (
            range(start, start + count // 10) for start in range(0, count, count // 10)
        ):
            statuses = [
                status
                for status, _ in call(address, [request(number) for number in numbers])
            ]
            if statuses != [400 if number % 10 == 1 else 200 for number in numbers]:
                raise SystemExit(f"unexpected statuses among {set(statuses)}")
            kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])
            print(f"{numbers.stop} requests: {int(kilobytes) / 1000:.1f} MB resident")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["throughput", "memory"])
    parser.add_argument("detector")
    parser.add_argument("rows", type=Path, help="JSON Lines, with replies")
    parser.add_argument("--binary", default="truthpath")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=20_000)
    args = parser.parse_args()
    if args.measure == "throughput":
        throughput(args.binary, args.detector, args.rows, args.rounds)
    else:
        memory(args.binary, args.detector, args.rows, args.requests)


if __name__ == "__main__":
    main()
