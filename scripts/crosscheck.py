#!/usr/bin/env python3
"""Compare cubinsize's numbers with those of NVIDIA's nvdisasm and cuobjdump.

    scripts/crosscheck.py --tools CUDA_13/bin --tools CUDA_12/bin libcurand.so.10 ...

Each cubin goes to the first toolkit that accepts it. A number that differs is a mismatch, unless
the tools' own output shows one of the causes in docs/numbers.md. What `extract` writes is compared
with `cuobjdump -xelf` and `-xptx`. With --record, the tools' numbers are saved for the tests.
"""

import argparse
import graphlib
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cubinsize
from cubinsize.images.codecs import decompress_payload
from cubinsize.measuring.measure import open_measurement
from cubinsize.model.rows import NONE

METRICS = (
    "instructions",
    "registers",
    "stack_bytes",
    "shared_bytes",
    "constant_bytes",
    "parameter_bytes",
    "spills",
)
EQUAL, MISMATCH, UNCHECKED = "equal", "MISMATCH", "no tool reads it"

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:\{\s+)?(.*)", re.MULTILINE)
PADDING = re.compile(r"^(\S+):\n(?:\S+:\n)*\s+/\*\w+\*/\s+BRA\s+`\(\1\)\s*;", re.MULTILINE)
NOP = re.compile(r"NOP\s*;")


def run_tool(toolkits, tool, *arguments, cwd=None):
    for directory in toolkits:
        command = [Path(directory) / tool, *arguments]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=cwd)
        if process.returncode == 0:
            return process.stdout
    return None


def read_disassembly(text):
    """Yield each code section's instruction count, without the closing NOPs and self-branch."""
    for section in re.split(r"^\s*\.section\s+", text, flags=re.MULTILINE)[1:]:
        if not (name := re.match(r"\.text\.([^,\s]+)", section)):
            continue
        lines = list(INSTRUCTION.finditer(section))
        while lines and NOP.match(lines[-1][1]):
            lines.pop()
        if len(lines) > 1 and PADDING.search(section, lines[-2].end(), lines[-1].end()):
            lines.pop()
        opcodes = set(re.findall(r"\*/\s+(?:@\S+\s+)?(CALL|JCAL|STS|LDS|ATOMS)", section))
        numbers = {"instructions": len(lines), "opcodes": sorted(opcodes)}
        yield name[1], numbers | ({"recursive": True} if is_recursive(section) else {})


def is_recursive(section):
    """A callee that is compiled into a kernel starts at a label `$KERNEL$CALLEE`."""
    parts = re.split(r"^(\$\S+):$", section, flags=re.MULTILINE)
    calls = {
        label: re.findall(r"CALL\S*\s+`\((\$[^)]+)\)", code)
        for label, code in zip(parts[1::2], parts[2::2], strict=True)
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        return True
    return False


def read_usage(text):
    for name, line in re.findall(r"^ Function (\S+):\n(.*)", text, re.MULTILINE):
        usage = {
            key: int(value) if value.isdigit() else None
            for key, value in re.findall(r"(\S+):(\S+)", line)
        }
        banks = [size for key, size in usage.items() if re.match(r"CONSTANT\[[1-9]", key)]
        numbers = {
            "registers": usage["REG"],
            "stack_bytes": usage["STACK"],
            "shared_bytes": usage["SHARED"],
            "constant_bytes": sum(banks),
            "local": usage["LOCAL"],
        }
        yield name, numbers


def read_attributes(text):
    records = r"function: (\S+)\(\w+\)\s+(register count|frame size|min stack size): (\w+)"
    for name, key, value in re.findall(records, text):
        yield name, key, int(value, 0)
    for name, body in re.findall(r"^\.nv\.info\.(\S+)\n((?:\t.*\n+)*)", text, re.MULTILINE):
        if size := re.search(r"EIATTR_CBANK_PARAM_SIZE\n.*\n\tValue:\s+(\w+)", body):
            yield name, "parameter size", int(size[1], 0)
        for _ in range(body.count("SpillRefill")):
            yield name, "spill", 1


def query_tools(toolkits, cubin):
    """Return the tools' metrics for each function of `cubin`."""
    dump = run_tool(toolkits, "cuobjdump", "-elf", cubin)
    usage = run_tool(toolkits, "cuobjdump", "-res-usage", cubin)
    if dump is None or usage is None:
        return None
    functions = dict(read_usage(usage))
    disassembly = run_tool(toolkits, "nvdisasm", "--print-code", "--no-dataflow", cubin)
    for name, numbers in read_disassembly(disassembly or ""):
        functions.setdefault(name, {}).update(numbers)
    for numbers in functions.values():
        numbers.update(parameter_bytes=0, spills=0)
    for name, key, value in read_attributes(dump):
        numbers = functions.get(name, {})
        if key == "spill":
            numbers["spills"] = numbers.get("spills", 0) + 1
        elif key == "parameter size":
            numbers["parameter_bytes"] = value
        else:
            numbers.setdefault(key, []).append(value)
    head = dump[:300]
    return {
        "sm": int(re.search(r"sm=(\d+)", head)[1]),
        "final": bool(re.search(r"type=(ET_EXEC|2)\b", head)),
        "functions": functions,
    }


def classify_difference(metric, actual, reference, cubin):
    """Return EQUAL, MISMATCH, UNCHECKED, or the documented cause of a difference.

    None is unknown.
    """
    if metric not in reference:
        return UNCHECKED
    printed = reference[metric]
    if metric == "shared_bytes" and cubin["final"] and cubin["sm"] >= 90 and printed >= 1024:
        return "1,024 reserved bytes" if actual == printed - 1024 else MISMATCH
    if metric == "stack_bytes":
        return classify_stack_difference(actual, reference, cubin)
    if actual == printed:
        return EQUAL
    if metric == "registers" and actual == max(reference.get("register count", [NONE])):
        return "not in the section header"
    if metric == "shared_bytes" and actual is None and not cubin["final"]:
        uses_shared = {"LDS", "STS", "ATOMS"} & set(reference.get("opcodes", ()))
        return "not placed until linked" if uses_shared else MISMATCH
    if metric == "spills" and actual is None:
        is_recorded = any(function["spills"] for function in cubin["functions"].values())
        return MISMATCH if is_recorded else "not recorded"
    return MISMATCH


def classify_stack_difference(actual, reference, cubin):
    printed, opcodes = reference["stack_bytes"], set(reference.get("opcodes", ()))
    recorded = reference.get("min stack size", [])
    if actual is None and not cubin["final"] and not recorded and opcodes & {"CALL", "JCAL"}:
        return "not known until linked"
    if reference.get("recursive") and printed is not None:
        return "recursion left out" if actual is None else MISMATCH
    if reference["local"]:
        expected, cause = reference["local"] + (printed or 0), "local memory without the ABI"
    elif len(set(recorded)) > 1:
        expected, cause = max(recorded), "recorded twice"
    elif not recorded and any(reference.get("frame size", ())):
        expected, cause = max(reference["frame size"]), "only the frame is recorded"
    else:
        expected, cause = printed, EQUAL
    return cause if actual == (None if expected == 0xFFFFFFFF else expected) else MISMATCH


def compare_image(snapshot, image_index, cubin):
    """Yield (symbol, metric, cubinsize's value, classification) for every metric of one image."""
    rows = snapshot.rows
    missing = set(cubin["functions"])
    for row in ((rows.image == image_index) & (rows.symbol != NONE)).nonzero()[0]:
        symbol = snapshot.symbols[rows.symbol[row]]
        missing.discard(symbol)
        if symbol not in cubin["functions"]:
            yield symbol, "functions", None, MISMATCH
            continue
        for metric in METRICS:
            value = int(getattr(rows, metric)[row])
            if metric != "parameter_bytes" or rows.is_kernel[row]:
                actual = value if value >= 0 else None
                yield (
                    symbol,
                    metric,
                    actual,
                    classify_difference(metric, actual, cubin["functions"][symbol], cubin),
                )
    for symbol in sorted(missing):
        yield symbol, "functions", None, MISMATCH


def hash_files(directory):
    files = Path(directory).iterdir()
    return sorted(hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files)


def check_extract(path, toolkits, counts):
    """Check that `extract` writes every image that cuobjdump does, which itself misses some."""
    with tempfile.TemporaryDirectory() as actual, tempfile.TemporaryDirectory() as reference:
        for option in ("-xelf", "-xptx"):
            run_tool(
                toolkits, "cuobjdump", "-all", option, "all", Path(path).resolve(), cwd=reference
            )
        expected = hash_files(reference)
        if expected:
            cubinsize.extract(path, folder=actual)
        missing = (Counter(expected) - Counter(hash_files(actual))).total()
    counts.update({("extract", EQUAL): len(expected) - missing, ("extract", MISMATCH): missing})
    return expected


def check_cubins(path, toolkits, step, counts):
    cubins = {}
    with open_measurement(path) as (snapshot, images), tempfile.TemporaryDirectory() as directory:
        image_indices = [
            image_index
            for image_index, image in enumerate(snapshot.images)
            if image.kind == "cubin" and not image.is_retained_link_input
        ]
        copy = Path(directory) / "image.cubin"
        for image_index in image_indices[::step]:
            job, part = images[image_index]
            with job.region.open() as file:
                copy.write_bytes(
                    decompress_payload(file, job.payload)[part.start : part.start + part.size]
                )
            if (cubin := query_tools(toolkits, copy)) is None:
                counts["cubins", UNCHECKED] += 1
                continue
            cubins[image_index] = cubin
            kernels = snapshot.rows.is_kernel[snapshot.rows.image == image_index].sum()
            counts["kernel copies", f"CUDA {snapshot.images[image_index].toolkit}"] += int(kernels)
            for symbol, metric, actual, outcome in compare_image(snapshot, image_index, cubin):
                counts[metric, outcome] += 1
                if outcome == MISMATCH:
                    reference = cubin["functions"].get(symbol)
                    print(
                        f"{job.format_location(part)}: {symbol}: {metric} is "
                        f"{actual}; they say {reference}"
                    )
    return cubins


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--tools", action="append", required=True, help="a toolkit's bin folder")
    parser.add_argument("--step", type=int, default=1, help="disassemble every Nth cubin only")
    parser.add_argument("--record", type=Path, help="save the tools' numbers in this JSON file")
    options = parser.parse_args()
    toolkits = [Path(directory).resolve() for directory in options.tools]

    counts, record = Counter(), {}
    for path in options.paths:
        record[path] = {
            "extracted": check_extract(path, toolkits, counts),
            "cubins": check_cubins(path, toolkits, options.step, counts),
        }
    for (subject, outcome), count in sorted((+counts).items()):
        print(f"{subject:16} {outcome:30} {count:9,}")
    if options.record:
        lines = (f"{json.dumps(path)}: {json.dumps(entry)}" for path, entry in record.items())
        options.record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    outcomes = {outcome for _, outcome in +counts}
    return int(MISMATCH in outcomes or EQUAL not in outcomes)


if __name__ == "__main__":
    sys.exit(main())
