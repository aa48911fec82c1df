"""Print what `nvdisasm -g` and `-gi` say of each instruction: record.py NVDISASM CUBIN."""

import json
import re
import subprocess
import sys

SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+)")
SOURCE_LINE = re.compile(r'\s*//## File "(?:[^"]*/)?([^"/]+)", line (\d+)')
INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/[\s{]+(?:@!?U?P\w+\s+)?([A-Z][A-Z0-9_]*)")
ROUTINE = re.compile(r"(\$\S+):")


def iter_instructions(nvdisasm, cubin, option):
    """Yield each instruction's function, offset, mnemonic, helper and preceding locations."""
    command = [nvdisasm, "-c", option, cubin]
    function = routine = None
    locations = []
    for line in subprocess.check_output(command, text=True).splitlines():
        if match := SECTION.match(line):
            function, routine, locations = match[1], None, []
        elif match := ROUTINE.match(line):
            routine = match[1]
        elif match := SOURCE_LINE.match(line):
            locations.append(f"{match[1]}:{match[2]}")
        elif match := INSTRUCTION.match(line):
            yield function, int(match[1], 16), match[2], routine, locations
            locations = []


def main(nvdisasm, cubin):
    """Per function, a list of [offset, mnemonic, routine, line, chain of inlining].

    A line holds until the next one, within one routine. The chain is only there where printed.
    """
    functions = {}
    both = zip(
        iter_instructions(nvdisasm, cubin, "-g"),
        iter_instructions(nvdisasm, cubin, "-gi"),
        strict=True,
    )
    for (function, offset, mnemonic, routine, locations), (*_, chain) in both:
        so_far = functions.setdefault(function, [])
        inherited = so_far[-1][3] if so_far and so_far[-1][2] == routine else None
        so_far.append([offset, mnemonic, routine, locations[-1] if locations else inherited, chain])
    print(json.dumps(functions, separators=(",", ":")))


main(*sys.argv[1:])
