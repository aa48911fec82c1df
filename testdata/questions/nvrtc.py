"""Compile with NVRTC, and save its cubin and PTX as it returns them: nvrtc.py SOURCE STEM FLAGS."""

import ctypes
import os
import sys
from pathlib import Path

source, stem, *flags = sys.argv[1:]
nvrtc = ctypes.CDLL(os.environ.get("LIBNVRTC", "libnvrtc.so"))


def call_nvrtc(name, *arguments):
    if status := getattr(nvrtc, name)(*arguments):
        sys.exit(f"{name} failed with status {status}")


program = ctypes.c_void_p()
text = Path(source).read_bytes()
call_nvrtc("nvrtcCreateProgram", ctypes.byref(program), text, source.encode(), 0, None, None)
options = (ctypes.c_char_p * len(flags))(*map(str.encode, flags))
call_nvrtc("nvrtcCompileProgram", program, len(flags), options)
for kind in ("CUBIN", "PTX"):
    size = ctypes.c_size_t()
    call_nvrtc(f"nvrtcGet{kind}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    call_nvrtc(f"nvrtcGet{kind}", program, buffer)
    Path(f"{stem}.{kind.lower()}").write_bytes(buffer.raw)
