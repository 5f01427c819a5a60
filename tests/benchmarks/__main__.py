"""python -m tests.benchmarks [--seed S] [TOPIC ...]: time each feature beside its baseline."""

import argparse
import importlib
import json
import random
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import Row

TOPICS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
MARK = "row:"


def measure_apart(topic, seed, failed):
    """Each topic gets a process of its own, so that none inherits another's caches, threads or memory."""
    words = [sys.executable, "-m", __package__, "--inside", "--seed", str(seed), topic]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as child:
        yield from (Row(*json.loads(line[len(MARK) :])) for line in child.stdout if line.startswith(MARK))
    if child.returncode:
        failed.append(topic)


def line(row):
    baseline = f"{row.baseline_name}: {row.baseline_seconds:.3g} s" if row.ratio else ""
    ratio = "" if not row.ratio else f"{row.ratio:,.0f}x" if row.ratio >= 10 else f"{row.ratio:.2f}x"
    return f"| {' | '.join([*row[:3], f'{row.ours_seconds:.3g} s', baseline, ratio, row.note])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        for row in importlib.import_module(f"{__package__}.bench_{options.topics[0]}").measure(options.seed):
            print(MARK + json.dumps(row, default=float), flush=True)
        return 0
    rows, failed = [], []
    print(f"Seed {options.seed}")
    for topic in options.topics or TOPICS:
        print(f"\n### {topic}\n\n| Feature | Interface | Size | stratsim | Baseline | Ratio | Note |")
        print("|---" * 7 + "|")
        for row in measure_apart(topic, options.seed, failed):
            rows.append(row)
            print(line(row), flush=True)
    print("\nThe smallest ratios:")
    print(*map(line, sorted((row for row in rows if row.ratio), key=lambda row: -row.ratio)[-10:]), sep="\n")
    return f"These topics did not finish: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
