"""Replay a series of commits through the budget that `init` writes, and count the failures.

    python scripts/replay.py SNAPSHOTS [--seeded DIRECTORY] [--verbose]

SNAPSHOTS has one snapshot per commit, in the order of their names. The first gets `init`. Each
later one is checked against its predecessor, and a failure is accepted with `--update`. Each
snapshot in DIRECTORY is a regression of the last commit, and must fail.
"""

import argparse
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import cubinsize


def describe_violations(result: cubinsize.Check) -> str:
    metrics_by_subject: dict[str, set[str]] = {}
    for entry in result.violations:
        subject = entry.template or entry.subject or entry.kind
        metrics_by_subject.setdefault(subject, set()).add(entry.metric or entry.kind)
    return "; ".join(
        f"{subject} ({', '.join(sorted(metrics))})"
        for subject, metrics in metrics_by_subject.items()
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("snapshots", type=Path)
    parser.add_argument("--seeded", type=Path, metavar="DIRECTORY")
    parser.add_argument("--verbose", action="store_true", help="print the review of each failure")
    options = parser.parse_args()
    paths = sorted(options.snapshots.iterdir())
    seeded_paths = sorted(options.seeded.iterdir()) if options.seeded else []

    with tempfile.TemporaryDirectory() as directory:
        budget = Path(directory, "cubinsize.toml")
        cubinsize.init_budget(paths[0], budget)

        def check_build(path: Path, baseline: Path) -> cubinsize.Check:
            result = cubinsize.check(path, budget, baseline=baseline)
            if not result.passed:
                print(f"{path.name}: {describe_violations(result)}")
                if options.verbose:
                    print(cubinsize.render(result))
            return result

        failure_count = warning_count = 0
        for baseline, path in pairwise(paths):
            result = check_build(path, baseline)
            warning_count += result.passed and bool(result.warnings)
            if not result.passed:
                failure_count += 1
                cubinsize.update_budget(path, budget, baseline=baseline)
        print(f"{failure_count} of {len(paths) - 1} commits failed; {warning_count} only warned.")
        missed = [path.name for path in seeded_paths if check_build(path, paths[-1]).passed]
    if seeded_paths:
        print(f"{len(missed)} of {len(seeded_paths)} regressions passed.", *missed)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
