#!/usr/bin/env python3
"""Build testdata/launches in many ways, and hold `unreachable` to what each build launches.

    scripts/reachability_matrix.py DIRECTORY [PATTERN]

Needs nvcc, g++, gold, and clang++ with lld ($CLANG names another). Each build is run against a
stand-in for the CUDA runtime, which says what was launched. PATTERN picks builds by name.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

from cubinsize.host.reachability.analysis import analyze_reachability
from cubinsize.inputs.region import FileRegion

SOURCES = Path(__file__).resolve().parent.parent / "testdata" / "launches"
CLANG = os.environ.get("CLANG", "clang++")
COMPILERS = {"nvcc+gcc": "g++", "nvcc+clang": CLANG, "clang": CLANG}
NVCC = "nvcc -w -gencode arch=compute_80,code=sm_80 -Xfatbin -compress-all"
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-Og", "-Oz")
OUTPUTS = {  # flags to compile, and to link
    "library": ("-fPIC", "-shared"),
    "pie": ("-fPIE", "-pie"),
    "fixed": ("-fno-pie", "-no-pie"),
}
# Tried at -O2. An entry gives flags for routes.cu, and for other.cu if those differ.
NO_UNWIND = "-fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables"
CODEGEN_FLAGS = {
    "no-unwind": (NO_UNWIND,),
    "other-no-unwind": ("", NO_UNWIND),
    "large": ("-mcmodel=large",),
    "other-large": ("", "-mcmodel=large"),
    "medium": ("-mcmodel=medium",),
    "no-plt": ("-fno-plt",),
    "lto": ("-flto", ""),  # two units of nvcc's cannot be joined: each defines fatbinData
    "hardened": ("-fcf-protection -fstack-protector-all -fno-omit-frame-pointer",),
    "patchable": ("-fpatchable-function-entry=8,4",),
    "sections": ("-ffunction-sections -fdata-sections",),
}
CLANG_CODEGEN_FLAGS = {
    "blocks": ("-ffunction-sections -fbasic-block-sections=all",),
    "split": ("-fsplit-machine-functions -mllvm -mfs-split-ehcode",),
    "relative-vtables": ("-fexperimental-relative-c++-abi-vtables",),
}
LINKS = {
    "bfd": "-fuse-ld=bfd",
    "bfd-stripped-relr": "-fuse-ld=bfd -s -Wl,-z,pack-relative-relocs,-z,now",
    "bfd-unrelaxed": "-fuse-ld=bfd -Wl,--no-relax,--emit-relocs,-Bsymbolic,-z,noseparate-code",
    "gold-stripped-folded": "-fuse-ld=gold -s -Wl,--icf=all,--gc-sections",
    "lld": "-fuse-ld=lld -Wl,--optimize-bb-jumps",
    "lld-stripped-relr": "-fuse-ld=lld -s -Wl,-z,pack-relative-relocs,--icf=all,--gc-sections",
    "lld-rel": "-fuse-ld=lld -Wl,-z,rel,--no-relax",
    "static": "-s -static",
}
# Static programs lack the first route, and the large code model the second.
NOT_IN_EVERY_BUILD = {b"live_in_last_function", b"live_by_indirect_function"}
LOAD_AND_RUN = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run()"


def run_shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


@cache
def prepare_host_source(compiler, unit, defines):
    """Return the compiler's input and flags. nvcc's output does not depend on the level."""
    source, stem = SOURCES / f"{unit}.cu", re.sub(r"\W", "", compiler + unit + defines)
    if compiler == "clang":
        run_shell(f"{NVCC} -fatbin {defines} {source} -o {stem}.fatbin")
        return (
            f"{defines} -x cuda --cuda-host-only -nocudainc -nocudalib"
            f" -Xclang -fcuda-include-gpubinary -Xclang {stem}.fatbin {source}"
        )
    run_shell(f"{NVCC} --cuda -ccbin {COMPILERS[compiler]} {defines} {source} -o {stem}.ii")
    return f"{stem}.ii"


@cache
def compile_unit(compiler, unit, output, flags):
    defines = "-DLIBRARY" if output == "library" else ""
    defines += " -U__cpp_exceptions" if "-fno-exceptions" in flags else ""
    defines += " -DNO_IFUNC" if "-mcmodel=large" in flags else ""
    target = re.sub(r"\W", "", compiler + unit + output + flags)[:200] + ".o"
    source = prepare_host_source(compiler, unit, defines)
    run_shell(f"{COMPILERS[compiler]} -w -c {OUTPUTS[output][0]} {flags} {source} -o {target}")
    return target


def build_and_run(compiler, level, output, code, link):
    flags = {"plain": ("",), **CODEGEN_FLAGS, **CLANG_CODEGEN_FLAGS}[code]
    routes = compile_unit(compiler, "routes", output, f"{level} {flags[0]}")
    other = compile_unit(compiler, "other", output, f"{level} {flags[-1]}")
    kind, runtime = OUTPUTS[output][1], "./runtime.so"
    if link == "static":
        kind, runtime = "-static-pie" if output == "pie" else LINKS[link], "runtime.o"
    run_shell(
        f"{COMPILERS[compiler]} {level} {flags[0]} {kind} {LINKS[link].replace('-static', '')}"
        f" -Wl,-fini,last_function {routes} {other} assembly.o {runtime} -o built"
    )
    if link == "lld-rel":  # glibc cannot load it, so only the kernels' names say what is live
        return ""
    return run_shell(
        f"{sys.executable} -Sc '{LOAD_AND_RUN}' ./built" if "shared" in kind else "./built"
    )


def iter_configurations():
    for compiler, output, link in product(COMPILERS, OUTPUTS, LINKS):
        if (output, link) != ("library", "static"):
            codes = [*CODEGEN_FLAGS, *(CLANG_CODEGEN_FLAGS if "clang" in compiler else ())]
            if compiler == "nvcc+gcc" and "lld" in link:
                codes.remove("lto")
            yield from ((compiler, level, output, "plain", link) for level in LEVELS)
            yield from ((compiler, "-O2", output, code, link) for code in codes)


def check_configuration(configuration):
    Path("launched").write_text(build_and_run(*configuration))
    launched = set(Path("launched").read_bytes().split())
    with FileRegion("built", 0, Path("built").stat().st_size).open() as file:
        reachability = analyze_reachability(file)
    live = {name for name in reachability.unreachable if b"dead" not in name} - NOT_IN_EVERY_BUILD
    if false_positives := live | (reachability.unreachable & launched):
        return "UNSOUND", false_positives
    if missed := {name for name in reachability.reachable if b"dead" in name}:
        return "some dead kept", missed
    return ("all found", ()) if reachability.unreachable else ("not judged", ())


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    run_shell(f"gcc -c -O1 -fPIC {SOURCES}/runtime.c {SOURCES}/assembly.S")
    run_shell("gcc -shared runtime.o -o runtime.so")
    outcomes = Counter()
    for configuration in iter_configurations():
        if re.search("".join(sys.argv[2:]), name := " ".join(configuration)):
            try:
                outcome, kernels = check_configuration(configuration)
            except subprocess.CalledProcessError as error:
                outcome, kernels = "does not build or run", [error.stderr[:200].encode()]
            outcomes[outcome] += 1
            print(f"{name}: {outcome}", *sorted(kernel.decode() for kernel in kernels), flush=True)
    print(dict(outcomes))
    sys.exit("UNSOUND" in outcomes)


if __name__ == "__main__":
    main()
