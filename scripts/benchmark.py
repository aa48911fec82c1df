"""Time cubinsize beside cubloaty on real libraries. docs/performance.md has the results.

    python scripts/benchmark.py [targets] [libraries] [commands] [scaling] [--cache DIR] [--runs N]

It needs Linux, GNU time, unzip and nvcc. Its first run downloads about 3 GB of wheels.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from cubinsize.measuring.batch import PayloadJob, decompress_jobs, split_into_batches
from cubinsize.measuring.measure import open_measurement
from cubinsize.workers import count_usable_cpus, map_parallel

ROOT = Path(__file__).parent.parent
CUBINSIZE = Path(sys.executable).with_name("cubinsize")
PEER_REQUIREMENT = "cubloaty==0.2.0b1"

TORCH = ("torch==2.14.1", "libtorch_cuda.so")
OLDER_TORCH = ("torch==2.12.1", "libtorch_cuda.so")
MID_SIZED = ("nvidia-curand==10.4.0.35", "libcurand.so.10")
WITH_LZ4 = ("xgboost==3.2.0", "libxgboost.so")
NPP = ("nvidia-npp==13.2.0.93", "libnppidei.so.13")
LARGE = [
    TORCH,
    ("nvidia-cublas==13.1.1.3", "libcublasLt.so.13"),
    ("nvidia-cusparse==12.6.3.3", "libcusparse.so.12"),
    ("nvidia-cufft==12.0.0.61", "libcufft.so.12"),
    ("nvidia-nccl-cu13==2.30.7", "libnccl.so.2"),
]
OTHERS = [
    MID_SIZED,
    ("vllm==0.36.0", "_C_stable_libtorch.abi3.so"),
    ("libcudf-cu13==26.10.2", "libcudf.so"),
    ("onnxruntime-gpu==1.32.0", "libonnxruntime_providers_cuda.so"),
    WITH_LZ4,
    ("cupy-cuda13x==14.3.0", "thrust.cpython"),
]
TINY = ROOT / "testdata/questions/warp.cubin"
SMALL = ROOT / "testdata/attention/compressed/libattention.so"
SMALL_EDITED = ROOT / "testdata/attention/compressed-unroll/libattention.so"
SCALING_COMMANDS = ("report", "report --findings", "report --format html", "gpus", "diff", "whatif")
# With a second thread alive, the workers are threads, as on macOS and Windows and in notebooks.
WITH_THREADS = (
    "import sys, threading, cubinsize as c; "
    "threading.Thread(target=threading.Event().wait, daemon=True).start(); "
    "c.render(c.report(sys.argv[1]))"
)
RDC_SOURCE = """
template <int N> __global__ void step_UNIT(float* x) {
  for (int i = threadIdx.x; i < N; i += 32) x[i] = x[i] * N + UNIT;
}
template <int N> void launch_UNIT(float* x) {
  step_UNIT<N><<<1, 32>>>(x);
  if constexpr (N > 1) launch_UNIT<N - 1>(x);
}
void run_UNIT(float* x) { launch_UNIT<150>(x); }
"""


class Timing(NamedTuple):
    seconds: float
    mebibytes: int  # the peak of the largest process


class Benchmark:
    def __init__(self, cache: Path, runs: int) -> None:
        self.cache = cache
        self.runs = runs

    def download_wheel(self, requirement: str) -> Path:
        directory = self.cache / requirement
        if not any(directory.glob("*.whl")):
            pip = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "--only-binary=:all:",
            ]
            subprocess.run([*pip, "-d", directory, requirement], check=True)
        return next(directory.glob("*.whl"))

    def extract_library(self, requirement: str, name: str) -> Path:
        path = self.cache / requirement / name
        if not path.exists():
            with zipfile.ZipFile(self.download_wheel(requirement)) as wheel:
                member = next(
                    member_name
                    for member_name in wheel.namelist()
                    if f"/{name}" in member_name and ".so" in member_name
                )
                path.write_bytes(wheel.read(member))
        return path

    def build_rdc_library(self) -> Path:
        """Build a library of about 3 MB, for which start-up is half of cubinsize's time."""
        path = self.cache / "rdc/librdc.so"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            sources = [path.with_name(f"unit{index}.cu") for index in range(8)]
            for index, source in enumerate(sources):
                source.write_text(RDC_SOURCE.replace("UNIT", str(index)))
            archs = [
                f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80, 86, 89, 90, 100, 120)
            ]
            flags = [
                "-rdc=true",
                "-shared",
                "-t0",
                "-Xcompiler=-fPIC,-O2,-s",
                "-Xfatbin=-compress-all",
                *archs,
            ]
            subprocess.run(["nvcc", *flags, "-o", path, *sources], check=True)
        return path

    def install_peer(self) -> Path:
        directory = self.cache / PEER_REQUIREMENT
        if not (directory / "bin/cubloaty").exists():
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
            subprocess.run([directory / "bin/pip", "install", "-q", PEER_REQUIREMENT], check=True)
        return directory / "bin/cubloaty"

    def time_commands(self, *commands: list[object]) -> list[Timing]:
        """Return the median time of each command.

        Runs are interleaved, so noise affects all alike.
        """
        rounds = [[time_command(command) for command in commands] for _ in range(self.runs)]
        return [
            Timing(statistics.median(t.seconds for t in samples), max(t.mebibytes for t in samples))
            for samples in zip(*rounds, strict=True)
        ]


def time_command(command: list[object]) -> Timing:
    # GNU time starts from a small process. A child of this one would inherit its peak memory.
    with tempfile.NamedTemporaryFile("r") as memory:
        timed = ["time", "-q", "-f", "%M", "-o", memory.name, *map(str, command)]
        start = time.perf_counter()
        process = subprocess.run(
            timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"{command} failed:\n{process.stderr}")
        return Timing(seconds, int(memory.read()) // 1024)


def decompress_and_discard(jobs: list[PayloadJob]) -> None:
    decompress_jobs(jobs)


def time_decompression(path: Path) -> float:
    """Return the seconds to decompress the images of `path`, a lower bound on any report."""
    with open_measurement(path) as code:
        work = list(split_into_batches(dict.fromkeys(job for job, _ in code.images)))
        times = []
        for _ in range(3):
            start = time.perf_counter()
            list(map_parallel(decompress_and_discard, work))
            times.append(time.perf_counter() - start)
    return min(times)


def run_targets_suite(bench: Benchmark) -> None:
    """Print the time ratio of each pair of commands, with its target."""
    torch, peer = bench.extract_library(*TORCH), bench.install_peer()
    wheel, lz4_wheel = bench.download_wheel(TORCH[0]), bench.download_wheel(WITH_LZ4[0])

    def make_command(*arguments: object) -> list[object]:
        return [CUBINSIZE, *arguments]

    def pair_with_peer(path: Path) -> tuple[list[object], list[object]]:
        return [peer, path], make_command("report", path)

    with tempfile.TemporaryDirectory() as directory:
        builds = Path(directory, "old"), Path(directory, "new")
        for build, small in zip(builds, (SMALL, SMALL_EDITED), strict=True):
            build.mkdir()
            for path in (torch, small):
                shutil.copy(path, build)
        report = make_command("report", torch)
        pairs = {
            "cubloaty over `report`: libtorch_cuda.so": ("6x or more", *pair_with_peer(torch)),
            "The same: a 3 MB `-rdc` library": (
                "2x or more",
                *pair_with_peer(bench.build_rdc_library()),
            ),
            "The same: cuRAND": ("", *pair_with_peer(bench.extract_library(*MID_SIZED))),
            "The same: a 9 MB library of NPP": (
                "2x or more",
                *pair_with_peer(bench.extract_library(*NPP)),
            ),
            "`unzip -p` over `report`: the PyTorch wheel": (
                "1.2x or more",
                ["unzip", "-p", wheel],
                make_command("report", wheel),
            ),
            "The `whatif` menu over `report`: the XGBoost wheel": (
                "3.5x or less",
                make_command("whatif", lz4_wheel),
                make_command("report", lz4_wheel),
            ),
            "`--format html` over `report`: libtorch_cuda.so": (
                "1.7x or less",
                [*report, "--format", "html"],
                report,
            ),
            "`--by operation` over `report`": (
                "1.3x or less",
                [*report, "--by", "operation"],
                report,
            ),
            "`diff` of builds that differ in one kernel, over `report`": (
                "1.5x or less",
                make_command("diff", *builds),
                report,
            ),
            "`snapshot` over `report`": (
                "1.5x or less",
                make_command("snapshot", torch, "-o", Path(directory, "saved")),
                report,
            ),
        }
        rows = []
        for name, (target, *pair) in pairs.items():
            a, b = (timing.seconds for timing in bench.time_commands(*pair))
            rows.append([name, f"{a:.2f} s / {b:.2f} s", f"{a / b:.1f}x", target])
    print_table(rows, "Compared", "Times", "Ratio", "Target")


def run_libraries_suite(bench: Benchmark) -> None:
    rows, ratios = [], []
    for requirement, name in LARGE + OTHERS:
        path = bench.extract_library(requirement, name)
        # This also brings the file into the page cache.
        decompression_seconds = time_decompression(path)
        timing, peer_timing = bench.time_commands(
            [CUBINSIZE, "report", path], [bench.install_peer(), path]
        )
        ratios.append(peer_timing.seconds / timing.seconds)
        rows.append(
            [
                f"{name} ({requirement.replace('==', ' ')})",
                f"{path.stat().st_size / 1e6:,.0f} MB",
                *(
                    f"{result.seconds:.2f} s, {result.mebibytes} MiB"
                    for result in (timing, peer_timing)
                ),
                f"{ratios[-1]:.1f}x",
                f"{decompression_seconds:.2f} s",
            ]
        )
    print_table(rows, "Library", "Size", "cubinsize", "cubloaty", "Ratio", "Unpacking alone")
    mean = statistics.geometric_mean(ratios[: len(LARGE)])
    print(f"Geometric mean of the first {len(LARGE)}: {mean:.1f}x\n")


def run_commands_suite(bench: Benchmark) -> None:
    inputs = {
        "Tiny cubin": (TINY, "*"),
        "cuRAND": (bench.extract_library(*MID_SIZED), "gen_sequenced"),
        "PyTorch": (bench.extract_library(*TORCH), "flash_fwd_splitkv_kernel"),
    }
    with tempfile.TemporaryDirectory() as directory:
        columns = [
            _time_every_command(bench, Path(directory), *arguments) for arguments in inputs.values()
        ]
        print_table(
            [[name, *(column[name] for column in columns)] for name in columns[0]],
            "Command",
            *inputs,
        )

        old, new, torch = (
            Path(directory, "old"),
            Path(directory, "new"),
            bench.extract_library(*TORCH),
        )
        time_command([CUBINSIZE, "snapshot", bench.extract_library(*OLDER_TORCH), "-o", old])
        time_command([CUBINSIZE, "snapshot", torch, "-o", new])
        others = {
            "`--help`": [CUBINSIZE, "--help"],
            "`python -c 'import numpy'`": [sys.executable, "-c", "import numpy"],
            "`diff` of the PyTorch 2.12.1 and 2.14.1 snapshots": [CUBINSIZE, "diff", old, new],
            "`whatif --fit` of the XGBoost wheel": [
                CUBINSIZE,
                "whatif",
                bench.download_wheel(WITH_LZ4[0]),
                "--fit",
                "100MiB",
            ],
            "cubloaty's JSON for PyTorch": [bench.install_peer(), torch, "--format", "json"],
        }
        timings = zip(others, bench.time_commands(*others.values()), strict=True)
        print_table(
            [[name, f"{timing.seconds:.2f} s"] for name, timing in timings], "Command", "Time"
        )


def _time_every_command(
    bench: Benchmark, directory: Path, path: Path, pattern: str
) -> dict[str, str]:
    snapshot, budget = directory / "saved", directory / f"{path.name}.toml"
    time_command([CUBINSIZE, "snapshot", path, "-o", snapshot])
    time_command([CUBINSIZE, "init", snapshot, "--budget", budget])
    script = "import sys, cubinsize as c; c.report(c.measure(sys.argv[1])).rows"
    arguments_by_name: dict[str, list[object]] = {
        "`report`": ["report", path],
        **{
            f"`report --format {name}`": ["report", path, "--format", name]
            for name in ("markdown", "json", "csv", "html")
        },
        "`report --by operation`": ["report", path, "--by", "operation"],
        "`report --findings`": ["report", path, "--findings"],
        "`gpus`": ["gpus", path],
        "`explain`": ["explain", path, "--match", pattern],
        "`snapshot`": ["snapshot", path, "-o", snapshot],
        "`report` of the snapshot": ["report", snapshot],
        "`diff` of the snapshot with itself": ["diff", snapshot, snapshot],
        "`check` of the snapshot": ["check", snapshot, "--budget", budget],
        "The same with `--baseline`": [
            "check",
            snapshot,
            "--budget",
            budget,
            "--baseline",
            snapshot,
        ],
    }
    timed = {name: [CUBINSIZE, *arguments] for name, arguments in arguments_by_name.items()}
    timed["Python: `report(measure(path)).rows`"] = [sys.executable, "-c", script, path]
    timed["Python, with thread workers: `report(path)`"] = [
        sys.executable,
        "-c",
        WITH_THREADS,
        path,
    ]
    timings = dict(zip(timed, bench.time_commands(*timed.values()), strict=True))
    # These are slow, or leave files behind, and run once.
    timings["`init` of the snapshot"] = time_command(
        [CUBINSIZE, "init", snapshot, "--budget", directory / "again"]
    )
    timings["`extract`"] = time_command([CUBINSIZE, "extract", path, "-o", directory / "images"])
    timings["`whatif` (the menu)"] = time_command([CUBINSIZE, "whatif", path])
    shutil.rmtree(directory / "images")
    (directory / "again").unlink()
    return {name: f"{timing.seconds:.2f} s" for name, timing in timings.items()}


def run_scaling_suite(bench: Benchmark) -> None:
    """Ten times the input should cost at most twelve times the time."""
    fatbin = (ROOT / "testdata/findings/explosion.fatbin").read_bytes()

    def write_wheel(path: Path, count: int) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
            for index in range(count):
                package.write(SMALL, f"app/lib{index}.so")

    def write_directory(path: Path, count: int) -> None:
        path.mkdir()
        for index in range(count):
            shutil.copy(SMALL, path / f"lib{index}.so")

    def write_images(path: Path, count: int) -> None:
        path.write_bytes(fatbin * count)

    def write_kernels(path: Path, count: int) -> None:
        entries = (f".visible .entry _Z1kILi{n}EEvv()\n{{\nret;\n}}\n" for n in range(count))
        path.write_text(".version 8.0\n.target sm_90\n" + "".join(entries))

    rows = []
    for description, write_input, count in (
        ("libraries in a wheel", write_wheel, 100),
        ("files in a folder", write_directory, 500),
        ("images in a file", write_images, 500),
        ("kernels in an image", write_kernels, 20_000),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            paths = Path(scratch, "small"), Path(scratch, "large")
            write_input(paths[0], count)
            write_input(paths[1], 10 * count)
            ratios = [_measure_scaling(bench, paths, command) for command in SCALING_COMMANDS]
        rows.append([f"{count:,} {description}", *ratios])
    print_table(rows, "Ten times as many as", *(f"`{command}`" for command in SCALING_COMMANDS))


def _measure_scaling(bench: Benchmark, paths: tuple[Path, Path], command: str) -> str:
    def make_command(path: Path) -> list[object]:
        return [CUBINSIZE, *command.split(), *[path] * (2 if command == "diff" else 1)]

    small, large = bench.time_commands(*map(make_command, paths))
    return f"{large.seconds:.1f} s, {large.seconds / small.seconds:.1f}x"


def print_table(rows: list[list[str]], *headers: str) -> None:
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)


def main() -> None:
    suites = {
        suite.__name__: suite
        for suite in (run_targets_suite, run_libraries_suite, run_commands_suite, run_scaling_suite)
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; default: all")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/benchmark")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no such suite: {', '.join(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"{count_usable_cpus()} CPUs, Python {sys.version.split()[0]}\n")
    for name in options.suites or suites:
        suites[name](Benchmark(options.cache, options.runs))


if __name__ == "__main__":
    main()
