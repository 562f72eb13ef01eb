"""Builds, runs and times programs, and prints rows of a Markdown table."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parent
CORES = sorted(os.sched_getaffinity(0))
# Read when NumPy is imported, which is before anything is pinned.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Pins this thread, and the threads and programs that it starts."""
    former = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, former)


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], cwd=BENCHES, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


@cache
def programs() -> dict[str, str]:
    """The command and each benchmark, by name."""
    with on_cores(len(CORES)):
        messages = map(
            json.loads, output_of("cargo", "bench", "--bench=*", "--no-run", "--message-format=json").splitlines()
        )
    return {message["target"]["name"]: message["executable"] for message in messages if message.get("executable")}


def lines_of(*command: object) -> list[Any]:
    """The JSON lines that a program prints."""
    return [json.loads(line) for line in output_of(*command).splitlines() if line.startswith("{")]


def bench(name: str, *arguments: object) -> Any:
    """The last line that a benchmark prints."""
    return lines_of(programs()[name], *arguments)[-1]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object], budget: float) -> float:
    """Of at least three calls, after one that warms up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(seconds_of(work))
    return statistics.median(times)


def figure(value: float | None) -> str:
    """Three significant digits."""
    return "" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def comparison(name: str, ours: float, theirs: float) -> None:
    row(name, figure(ours), figure(theirs), f"{figure(theirs / ours)}×")
