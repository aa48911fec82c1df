#!/usr/bin/env python3
"""Coverage-guided fuzzing of the source scanner. Needs `pip install atheris`.

    scripts/fuzz_definitions.py CORPUS_DIRECTORY -max_total_time=120 -timeout=5

The folder is seeded from testdata/, and the other arguments are libFuzzer's. The run stops at any
exception, and at a definition that a snapshot would refuse or whose line is not in its file.
"""

import re
import sys
from pathlib import Path

import atheris
import msgspec

with atheris.instrument_imports(include=["cubinsize"]):
    from cubinsize.definitions.declarations import RequestedNames
    from cubinsize.definitions.scanner import scan_files
    from cubinsize.definitions.tree import SourceFile
    from cubinsize.model.definitions import Definition
    from cubinsize.query.definitions import DefinitionIndex

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"


def run_input(data):
    identifiers = set(re.findall(r"\w+", data.decode(errors="replace")))
    files = [SourceFile(f"/{name}", name, data) for name in ("a.cuh", "b.cu")]
    scanned = scan_files(files, RequestedNames(identifiers, identifiers))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(scanned), type=list[Definition]) == scanned
    definitions = DefinitionIndex(scanned)
    for definition in scanned:
        assert definition.location.line <= data.count(b"\n") + 1
        name = "::".join((*definition.namespace, definition.name))
        definitions.match_kernel(f"{name}<float, 4>(float*)")
        definitions.get_class_parameter_names(f"{name}<true>")


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for path in TESTDATA.glob("*/*.cu*"):
        if path.suffix in (".cu", ".cuh"):
            (corpus / f"{path.parent.name}-{path.name}").write_bytes(path.read_bytes())
    atheris.Setup(sys.argv, run_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
