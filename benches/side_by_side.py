"""Times ablate beside the fastest peer for each feature, on one pinned core, and prints Markdown tables.

Nothing else should be running. A group whose input is not given is skipped. See docs/performance.md.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from harness import (
    CORES,
    ROOT,
    bench,
    comparison,
    figure,
    header,
    lines_of,
    median_seconds,
    on_cores,
    output_of,
    programs,
    row,
    seconds_of,
)
from peers.cases import STANDARD, UNTUNED, Case

Options = argparse.Namespace
STUDY = ROOT / "experiments/tegru.rhai"
DAYS = 1300
SVM_CASES = ["headlines", "rare_terms", "articles", "wide"]


@cache
def multiply_adds_a_second() -> float:
    """This core's rate in a large f32 product: the better of NumPy's and PyTorch's."""
    import numpy as np
    import torch

    torch.set_num_threads(1)
    square = np.random.default_rng(0).random((1536, 1536), dtype=np.float32)
    tensor = torch.from_numpy(square)
    return len(square) ** 3 / min(
        median_seconds(work, 0.5) for work in (lambda: square @ square, lambda: tensor @ tensor)
    )


def step_ms(case: Case, options: Options, *flags: str) -> float:
    sizes = case.model, case.lookback, case.width, case.heads, case.batch
    return float(bench("train_step", *sizes, f"--seconds={options.seconds}", *flags)["step_ms"])


def steps(cases: list[Case], options: Options) -> None:
    import jax
    from peers import in_jax, in_torch

    jax.config.update("jax_compilation_cache_dir", str(ROOT / "target/peers/jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    def timed(step: Callable[[], None]) -> float:
        return 1e3 * median_seconds(step, options.seconds)

    rate = multiply_adds_a_second()
    print(f"\nThe floor is a step's multiply-adds at {2e-9 * rate:.0f} GFLOP/s.")
    header("One step, ms", "ablate", "PyTorch", "torch.compile", "JAX", "Against the fastest", "Floor", "Share")
    for case in (case for case in cases if re.search(options.cases, case.name)):
        kinds = (False, True) if case.model in ("cstock", "text_cnn") else (False,)
        columns = [[in_torch.optimiser_step(case, sparse=sparse) for sparse in kinds], [], []]
        if case.model in in_torch.NETWORKS:
            columns[1:] = [in_torch.optimiser_step(case, compiled=True)], [in_jax.optimiser_step(case)]
        # Taking turns, and each one's best round, keeps a disturbance from favouring either side.
        rounds = [
            [step_ms(case, options), *(min(map(timed, column), default=None) for column in columns)]
            for _ in range(options.rounds)
        ]
        ours, *peers = (times[0] and min(times) for times in zip(*rounds, strict=True))
        ratio, floor = min(filter(None, peers)) / ours, 1e3 * in_torch.multiply_adds(case) / rate
        row(case.name, *map(figure, [ours, *peers]), f"{ratio:.2f}×", figure(floor), f"{floor / ours:.0%}")


def instructions(options: Options) -> None:
    names = ["avx2", "portable"] if " avx2 " in Path("/proc/cpuinfo").read_text() else ["portable"]
    header("One step, ms", *names)
    for case in (case for case in STANDARD if re.search(options.cases, case.name)):
        row(case.name, *(figure(step_ms(case, options, f"--instructions={name}")) for name in names))


def indicators(options: Options) -> None:
    import numpy as np
    import pandas as pd
    from peers.study import chosen_indicators

    header("Indicators and VIF, ms", "ablate", "ta and statsmodels", "Ratio")
    for days in (300, DAYS):
        draw = np.random.default_rng(0)
        close, (up, down, volume) = 100 * np.exp(draw.normal(0, 0.01, days).cumsum()), draw.random((3, days))
        bars = pd.DataFrame({"open": close * (1 + (up - down) / 100), "high": close * (1 + up / 50)})
        bars = bars.assign(low=close * (1 - down / 50), close=close, volume=1e6 * (1 + volume))
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            bars.to_csv(file.name, index=False)
            ours = bench("indicators", file.name)["seconds"]
        theirs = min(seconds_of(partial(chosen_indicators, bars)) for _ in range(2))
        comparison(f"{days:,} days", 1e3 * ours, 1e3 * theirs)


@cache
def extent(prices: Path) -> tuple[str, str]:
    """The first symbol that trades from the start, and the day that ends its first 1,300."""
    import pandas as pd

    table = pd.read_parquet(prices, columns=["symbol", "date", "close"]).dropna()
    dates = sorted(table["date"].unique())[:DAYS]
    return min(table.loc[table["date"] == dates[0], "symbol"]), str(dates[-1])[:10]


def settings(options: Options, scenarios: str, epochs: int, seeds: int = 1) -> list[str]:
    symbol, until = extent(options.data / "prices.parquet")
    named = {
        "symbol": symbol,
        "scenario": scenarios,
        "until": until,
        "epochs": epochs,
        "seeds": seeds,
        "folds": 1,
        "lookback": 20,
        "learning_rate": 1e-4,
    }
    return [f"{name}={value}" for name, value in named.items()]


def command_seconds(options: Options, given: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        folders = ["--data", options.data, "--store", f"{folder}/store", "--out", f"{folder}/out"]
        return seconds_of(
            lambda: output_of(programs()["ablate"], "run", STUDY, *folders, *(f"--set={s}" for s in given))
        )


def studies(options: Options) -> None:
    header("UNI, OTI and ETI, start to end, s", "`ablate run`", "`Host`", "ta, statsmodels and PyTorch", "Ratio")
    prices = options.data / "prices.parquet"
    symbol, until = extent(prices)
    # No more epochs than the patience, so that neither side stops early.
    for epochs in (2, 20):
        given = settings(options, "UNI,OTI,ETI", epochs)
        ours = [command_seconds(options, given), bench("study", STUDY, options.data, *given)["seconds"]]
        theirs = seconds_of(partial(output_of, sys.executable, "-m", "peers.study", prices, until, epochs, symbol))
        row(f"Three trials of {epochs} epochs", *map(figure, [*ours, theirs]), f"{theirs / max(ours):.2f}×")


def cores(options: Options) -> None:
    header("A study, start to end, s", f"{len(CORES)} cores", "One core", "Ratio")
    for name, seeds, epochs, lookback in [
        ("One trial", 1, 4, 200),
        ("One trial", 1, 30, 20),
        ("Three trials", 3, 15, 20),
    ]:
        given = [*settings(options, "OTI", epochs, seeds), f"lookback={lookback}"]
        with on_cores(len(CORES)):
            together = command_seconds(options, given)
        comparison(f"{name} of TEGRU: lookback {lookback}, {epochs} epochs", together, command_seconds(options, given))


def encoder(options: Options) -> None:
    header("Scoring, ms a headline", "ablate", "ONNX Runtime", "Ratio")
    ours = bench("encoder_scoring", options.headlines, options.encoder)["headlines_per_s"]
    tried = lines_of(sys.executable, "peers/encoder_scoring.py", options.headlines, options.encoder)
    comparison(Path(options.encoder).name, 1e3 / ours, 1e3 / max(line["headlines_per_s"] for line in tried))


def svm(options: Options) -> None:
    header("RBF SVM, s", "ablate", "scikit-learn", "Ratio")
    for name in (name for name in SVM_CASES if re.search(options.cases, name)):
        ours = bench("svm", name)
        tried = lines_of(sys.executable, "peers/svm.py", *(ours[size] for size in ["rows", "columns", "draws", "skew"]))
        if any(abs(line["mean_size"] - ours["mean_size"]) > 1e-3 for line in tried):
            sys.exit(f"The two solved different problems: {ours} and {tried}")
        fitting = f"{name}: fitting {ours['rows']:,} × {ours['columns']:,}"
        for what, key in [(fitting, "fit_s"), (f"{name}: scoring 10,000", "score_s")]:
            comparison(what, ours[key], min(line[key] for line in tried))


def imports(options: Options) -> None:
    header("CSV to Parquet, ms", "ablate", "The faster of pandas and polars", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        cases = lines_of(programs()["import"], folder)
        tried = lines_of(sys.executable, "peers/csv_to_parquet.py", folder)
    for case in cases:
        name, times = (
            f"{case['case']}: {case['rows']:,} rows",
            [line["ms"] for line in tried if line["case"] == f"{case['case']} {case['rows']}"],
        )
        if times:
            comparison(name, case["ms"], min(times))
        else:
            row(name, figure(case["ms"]), "", "")


# Each group, and the options that it needs.
GROUPS: dict[str, tuple[Callable[[Options], None], list[str]]] = {
    "steps": (lambda options: steps(STANDARD, options), []),
    "untuned": (lambda options: steps(UNTUNED, options), []),
    "instructions": (instructions, []),
    "studies": (studies, ["data"]),
    "cores": (cores, ["data"]),
    "indicators": (indicators, []),
    "encoder": (encoder, ["headlines", "encoder"]),
    "svm": (svm, []),
    "import": (imports, []),
}


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups to run")
    parser.add_argument(
        "--cases", default="", help="a regular expression that picks networks and SVM cases by their row's name"
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="how long a network's steps are timed in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=path, help="a dataset's folder")
    parser.add_argument("--headlines", type=path, help="a file with a headline on each line")
    parser.add_argument("--encoder", help="a classifier's name on the hub, or the absolute path of its folder")
    options = parser.parse_args()
    programs()
    with on_cores(1):
        for name in options.only:
            group, needs = GROUPS[name]
            if missing := [f"--{need}" for need in needs if getattr(options, need) is None]:
                print(f"\nSkipped {name}: it needs {' and '.join(missing)}.")
            else:
                group(options)


if __name__ == "__main__":
    main()
