"""The API under each process and thread model, and interrupted runs."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import cubinsize
from cubinsize import workers
from cubinsize.measuring import batch
from tests.samples import (
    SAMPLES_DIRECTORY,
    get_kernel_metrics,
    get_totals,
    make_zip,
    read_sample,
    write_file,
)

# With batches this small, even the test binaries keep several workers busy.
PRELUDE = f"""
import multiprocessing, os, signal, sys, threading
import cubinsize
from cubinsize.cli.main import run_process
from cubinsize.measuring import batch
batch._BATCH_BYTES = 1

def print_count():
    snapshot = cubinsize.measure({str(SAMPLES_DIRECTORY / "libsmall.so")!r}, workers=2)
    print(cubinsize.report(snapshot).totals.copies, flush=True)

def run_in_workers(action):
    decompress_jobs = batch.decompress_jobs
    batch.decompress_jobs = lambda jobs: (action(), decompress_jobs(jobs))[1]
"""
COPIES = "6\n"  # two kernels in three images

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="workers are processes on Linux")


@pytest.fixture
def run_script(tmp_path):
    """Run Python code as a script, and check that it leaves no temporary file."""

    def run(code, *arguments, stdout=subprocess.PIPE):
        path = write_file(tmp_path / "script.py", (PRELUDE + textwrap.dedent(code)).encode())
        temporary = tmp_path / "temporary"
        temporary.mkdir()
        process = subprocess.run(
            [sys.executable, "-B", path, *map(str, arguments)],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(temporary), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            timeout=60,
        )
        assert list(temporary.iterdir()) == []
        return process.returncode, process.stdout, process.stderr

    return run


@pytest.fixture
def wheel(tmp_path):
    return write_file(
        tmp_path / "app.whl", make_zip({f"{n}.so": read_sample("libsmall.so") for n in range(9)})
    )


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_input_measures_same_as_file(kind):
    assert get_kernel_metrics(kind(read_sample("small.sm_80.cubin"))) == get_kernel_metrics(
        SAMPLES_DIRECTORY / "small.sm_80.cubin"
    )


def test_paths_and_bytes_can_be_mixed():
    assert (
        get_totals(
            SAMPLES_DIRECTORY / "helper.o",
            [read_sample("small.ptx"), str(SAMPLES_DIRECTORY / "small.o")],
        ).kernels
        == 3
    )


@pytest.mark.parametrize(("workers", "batch_bytes"), [(1, 1), (2, 1), (5, 1), (3, 50_000)])
def test_output_is_independent_of_workers_and_batch_size(workers, batch_bytes, monkeypatch):
    def render_json(workers):
        snapshot = cubinsize.measure(
            f"{SAMPLES_DIRECTORY}/*.fatbin", f"{SAMPLES_DIRECTORY}/*.so", workers=workers
        )
        return cubinsize.render(cubinsize.report(snapshot, by="symbol,arch,file"), "json")

    expected = render_json(1)
    monkeypatch.setattr(batch, "_BATCH_BYTES", batch_bytes)
    assert render_json(workers) == expected


CALLERS = {
    "no __main__ guard": "print_count()",
    "spawn": "multiprocessing.set_start_method('spawn'); print_count()",
    "another thread": "threading.Thread(target=signal.pause, daemon=True).start(); print_count()",
    "not the main thread": "t = threading.Thread(target=print_count); t.start(); t.join()",
    "daemon process": """
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=print_count, daemon=True)
            child.start()
            child.join()
    """,
}


@pytest.mark.parametrize("caller", CALLERS)
def test_api_works_under_any_process_or_thread_model(caller, run_script):
    assert run_script(CALLERS[caller]) == (0, COPIES, "")


@linux_only
def test_killed_worker_reports_one_error_line(run_script, wheel):
    code = "run_in_workers(lambda: os.kill(os.getpid(), signal.SIGKILL)); run_process()"
    exit_code, out, err = run_script(code, "report", wheel, "-j2")
    assert (exit_code, out) == (2, "")
    assert err.startswith("cubinsize: a worker process was killed")
    assert err.count("\n") == 1


@linux_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_to_process_group_exits_silently(name, run_script, wheel, tmp_path):
    code = f"""
        signal.signal(signal.{name}, signal.SIG_DFL)  # a background job ignores it
        once = multiprocessing.get_context("fork").Lock()
        run_in_workers(lambda: once.acquire(False) and os.killpg(0, signal.{name}))
        run_process()
    """
    output = write_file(tmp_path / "report.txt", b"earlier")
    assert run_script(code, "report", wheel, "-j2", "-o", output) == (
        128 + signal.Signals[name],
        "",
        "",
    )
    assert output.read_bytes() == b"earlier"


@linux_only
def test_repeated_signals_do_not_wait_for_busy_workers(run_script, wheel):
    code = """
        import time
        parent = os.getpid()
        def pester_and_work():
            for _ in range(2):
                os.kill(parent, signal.SIGTERM)
            time.sleep(600)
        run_in_workers(pester_and_work)
        run_process()
    """
    assert run_script(code, "report", wheel, "-j2") == (128 + signal.SIGTERM, "", "")


@linux_only
def test_ignored_sighup_does_not_stop_run(run_script, wheel):
    code = """
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        run_in_workers(lambda: os.killpg(0, signal.SIGHUP))
        run_process()
    """
    assert run_script(code, "snapshot", wheel, "-j2", "-o", os.devnull) == (0, "", "")


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_internal_error_reports_one_line_and_exits_with_2(jobs, run_script, wheel):
    exit_code, out, err = run_script(
        "run_in_workers(lambda: 1 / 0); run_process()", "report", wheel, jobs
    )
    assert (exit_code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("cubinsize: internal error in cubinsize.")
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(("path", "exit_code"), [("libsmall.so", 0), ("gone.so", 2)])
def test_closed_standard_streams_do_not_change_exit_code(path, exit_code, run_script):
    code = "sys.stdout = sys.stderr = None; run_process()"
    assert run_script(code, "report", SAMPLES_DIRECTORY / path) == (exit_code, "", "")


V1 = "4:memory:/job\n3:cpu,cpuacct:/ci/job\n0::/job"


@linux_only
@pytest.mark.parametrize(
    ("cgroup_text", "quotas", "cpus"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/ci/job", {"ci/job/cpu.max": "max 100000", "ci/cpu.max": "200000 100000"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (V1, {"cpu/ci/job/cpu.cfs_quota_us": "4000", "cpu/ci/job/cpu.cfs_period_us": "1000"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cgroup_cpu_quota_limits_worker_count(cgroup_text, quotas, cpus, tmp_path, monkeypatch):
    for name, text in quotas.items():
        write_file(tmp_path / name, f"{text}\n".encode())
    monkeypatch.setattr(
        workers, "_PROCESS_CGROUPS", write_file(tmp_path / "own", cgroup_text.encode())
    )
    monkeypatch.setattr(workers, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert workers.count_usable_cpus() == cpus


# The scripts run with -B: under this limit, Python would leave truncated .pyc files.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); run_process()"


@linux_only
def test_full_temporary_directory_reports_one_error_line(run_script, wheel):
    exit_code, out, err = run_script(FULL_DISK, "report", wheel)
    assert (exit_code, out, err.count("\n")) == (2, "", 1)
    assert "set TMPDIR" in err


@linux_only
@pytest.mark.parametrize("command", ["report", "snapshot", "extract"])
def test_full_disk_leaves_existing_output_unchanged(command, run_script, tmp_path):
    existing_file = write_file(tmp_path / "out" / "earlier", b"earlier")
    output = existing_file.parent if command == "extract" else existing_file
    exit_code, _, err = run_script(
        FULL_DISK, command, SAMPLES_DIRECTORY / "libsmall.so", "-o", output, "-j1"
    )
    assert (exit_code, err.count("\n")) == (2, 1)
    assert [path.read_bytes() for path in existing_file.parent.iterdir()] == [b"earlier"]


def test_closed_output_pipe_exits_silently(run_script, wheel):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert run_script("run_process()", "report", wheel, stdout=pipe) == (0, None, "")
