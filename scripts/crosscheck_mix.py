#!/usr/bin/env python3
"""Compare each function's instruction mix with what nvdisasm lists.

    python -m scripts.crosscheck_mix --tools CUDA_13/bin --tools CUDA_12/bin libcurand.so.10 ...

Each cubin goes to the first toolkit that accepts it. The classes come from the mnemonics, by the
table of the tests. The cubins are a seeded sample.
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from cubinsize.images.codecs import decompress_payload
from cubinsize.measuring.measure import open_measurement
from cubinsize.model.mix import COLUMNS, DIVISIONS, HELPER_BITS, LOOPS
from scripts.crosscheck import run_tool
from tests.commands.test_explain_lines import classify_mnemonic

LINE = re.compile(r"^(\S+):$|^\s+/\*[0-9a-f]{4,}\*/\s+(?:@\S+\s+)?([\w.]+)(.*)", re.MULTILINE)
MAX_CUBIN_BYTES = 2_000_000


def parse_mix(section):
    labels, instructions = set(), []
    for label, mnemonic, operands in LINE.findall(section):
        labels.add(label)
        if mnemonic:
            target = re.search(r"`\((.*)\)", operands)
            is_backward = mnemonic.startswith("BRA") and target and target[1] in labels
            instructions.append((mnemonic, bool(is_backward)))
    while instructions[-1][0] == "NOP":
        instructions.pop()
    if instructions[-1] == ("BRA", True):  # the padding's branch to itself
        instructions.pop()
    mnemonics, mix = Counter(mnemonic for mnemonic, _ in instructions), Counter()
    for mnemonic, count in mnemonics.items():
        mix[classify_mnemonic(mnemonic.partition(".")[0])] += count
    rounded_up = sum(
        n for m, n in mnemonics.items() if re.fullmatch(r"U?I2F(\.[US](8|16|32))?\.RP", m)
    )
    mix[DIVISIONS] = min(rounded_up, mnemonics["MUFU.RCP"])
    mix[LOOPS] = sum(is_backward for _, is_backward in instructions)
    return +mix


def compare_file(path, toolkits, max_functions, cubin, equal, differing):
    with open_measurement(path) as (snapshot, images):
        rows, checked = snapshot.rows, Counter()
        for image_index in random.Random(0).sample(range(len(images)), len(images)):
            (job, part), arch = images[image_index], snapshot.images[image_index].arch
            image_rows = ((rows.image == image_index) & (rows.mix[:, 0] >= 0)).nonzero()[0]
            if not len(image_rows) or checked[arch] >= max_functions or part.size > MAX_CUBIN_BYTES:
                continue
            with job.region.open() as file:
                cubin.write_bytes(
                    decompress_payload(file, job.payload)[part.start : part.start + part.size]
                )
            listing = run_tool(toolkits, "nvdisasm", "--print-code", "--no-dataflow", cubin) or ""
            sections = re.split(r"^\s*\.section\s+\.text\.([^,\s]+)", listing, flags=re.MULTILINE)
            reference = dict(zip(sections[1::2], sections[2::2], strict=True))
            for row in image_rows:
                if (symbol := snapshot.symbols[rows.symbol[row]]) in reference:
                    actual = Counter(dict(zip(COLUMNS, rows.mix[row].tolist(), strict=True)))
                    del actual[HELPER_BITS]
                    expected = parse_mix(reference[symbol])
                    checked[arch] += 1
                    (equal if +actual == expected else differing)[arch] += 1
                    if +actual != expected:
                        print(
                            f"{arch} {symbol[:60]}: ours {actual - expected}, not "
                            f"{expected - actual}"
                        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--tools", action="append", required=True, metavar="DIRECTORY")
    parser.add_argument("--functions", type=int, default=150, help="per file and architecture")
    options, equal, differing = parser.parse_args(), Counter(), Counter()
    with tempfile.TemporaryDirectory() as directory:
        for path in options.paths:
            compare_file(
                path, options.tools, options.functions, Path(directory, "c"), equal, differing
            )
    print(
        f"{equal.total():,} equal: {dict(equal)}\n{differing.total():,} differ: {dict(differing)}"
    )
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
