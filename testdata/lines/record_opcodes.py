"""Print what nvdisasm calls each opcode in some binaries, from sm_70 on.

    record_opcodes.py BINARY... > opcodes.json

CUDA_12_4 and CUDA_13_5 are as for build.sh. The recorded file is of cuBLASLt, cuFFT, cuRAND,
cuSPARSE, NCCL and PyTorch, and of small kernels that use textures, surfaces and binary MMA.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict

import numpy as np

from cubinsize.cubin.build import read_toolchains
from cubinsize.cubin.ownership import find_owners
from cubinsize.cubin.tables import Cubins
from cubinsize.images.arena import ImageSpan
from cubinsize.measuring.batch import decompress_jobs, split_into_batches
from cubinsize.measuring.measure import open_measurement

INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?([A-Z][A-Z0-9_]*)")
SAMPLES = 6  # per architecture and opcode


def iter_cubins(paths):
    with open_measurement(paths) as code:
        jobs = dict.fromkeys(job for job, image in code.images if image.kind == "cubin")
        for batch in split_into_batches(jobs):
            arena, starts = decompress_jobs(batch)
            spans = [
                ImageSpan(0, start + image.start, image.size)
                for job, start in zip(batch, starts, strict=True)
                for image in job.payload.images
            ]
            yield Cubins(arena, spans)


def sample_instructions(paths):
    samples = defaultdict(lambda: defaultdict(set))
    for cubins in iter_cubins(paths):
        builds = read_toolchains(cubins, find_owners(cubins)).builds
        archs = np.array([build.arch for build in builds])[cubins.functions.cubin]
        for arch in {name for name in archs.tolist() if parse_sm(name) >= 70}:
            code, _ = cubins.read_records(
                cubins.functions.section[archs == arch], np.dtype(("<u2", 8))
            )
            last = np.full(1 << 12, -1)
            last[code[:, 0] & 0xFFF] = np.arange(len(code))
            for opcode in (last >= 0).nonzero()[0].tolist():
                if len(samples[arch][opcode]) < SAMPLES:
                    samples[arch][opcode].add(code[last[opcode]].tobytes())
    return samples


def parse_sm(arch):
    return int(arch[3:].rstrip("af"))


def main(paths):
    sms_by_opcode = defaultdict(set)
    for arch, by_opcode in sample_instructions(paths).items():
        items = [
            (opcode, instruction)
            for opcode, instructions in by_opcode.items()
            for instruction in instructions
        ]
        toolkit = os.environ["CUDA_12_4" if parse_sm(arch) < 75 else "CUDA_13_5"]
        with tempfile.NamedTemporaryFile() as file:
            file.write(b"".join(instruction for _, instruction in items))
            file.flush()
            command = [f"{toolkit}/nvdisasm", "-ndf", "-b", f"SM{arch[3:]}", file.name]
            listing = subprocess.check_output(command, text=True)
        for offset, mnemonic in INSTRUCTION.findall(listing):
            sms_by_opcode[f"{mnemonic} {items[int(offset, 16) // 16][0]:03x}"].add(parse_sm(arch))
    lines = (f'"{key}": {json.dumps(sorted(sms_by_opcode[key]))}' for key in sorted(sms_by_opcode))
    print("{\n" + ",\n".join(lines) + "\n}")


main(sys.argv[1:])
