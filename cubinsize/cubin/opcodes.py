"""Classify SASS instructions by opcode, from sm_70 to sm_121.

The low 9 bits of an instruction select its operation, and the next 3 the form of its operands. The
table holds nvdisasm's mnemonic for each opcode in 510 million instructions of NVIDIA's libraries
and PyTorch. Any other opcode counts as `other`.
"""

from functools import cache

from cubinsize.arrays import Ints, to_ints
from cubinsize.model.mix import CLASSES

OPCODE_COUNT = 1 << 9
_OTHER = "other"

# Opcodes are hexadecimal. A uniform-datapath operation has the class of its regular equivalent.
_OPCODES = {
    "fp64": "DMUL 028, DADD 029, DSETP 02a, DFMA 02b",
    "fp32": """FSEL 008, FMNMX 009, FSET 00a, FSETP 00b, FMUL 020, FADD 021, FFMA 023, FFMA2 049,
        FMUL2 04a, FADD2 04b, UFSEL 051, UFSETP 053, UFADD 054, UFFMA 055, UFMUL 056, FMNMX3 076,
        FCHK 102""",
    "fp16": "HADD2 030, HFMA2 031 035, HMUL2 032, HSET2 033, HSETP2 034, HMNMX2 040",
    "tensor": """IMMA 037, HMMA 03c, BMMA 03d, DMMA 03f, QMMA 07a, OMMA 07f, UTCCP 1e7,
        UTCHMMA 1ea, STTM 1ed, LDTM 1ee, HGMMA 1f0, IGMMA 1f1, QGMMA 1f3""",
    "special_function": "MUFU 108",
    "integer": """ISETP 00c, VIMNMX3 00f, IADD3 010, LEA 011, LOP3 012, IABS 013, VABSDIFF 014,
        VABSDIFF4 015, IMNMX 017, SHF 019, SGXT 01a, BMSK 01b, PLOP3 01c, IMAD 024 025 027, IDP 026,
        VIADD 036, VIADDMNMX 046, VIMNMX 048, UIMNMX 085, UISETP 08c, UIADD3 090 097, ULEA 091,
        ULOP3 092, USHF 099, USGXT 09a, UBMSK 09b, UPLOP3 09c, UIMAD 0a4 0a5 0a6, UFLO 0bd,
        UPOPC 0bf, FLO 100, BREV 101, POPC 109""",
    "conversion": """I2I 038, I2IP 039, F2FP 03e, F2IP 043, I2FP 045, UI2F 05a, UF2F 05b, UF2I 05c,
        UFRND 05d, UI2FP 05e, UF2FP 0ba, F2F 104 110, F2I 105 111, I2F 106 112, FRND 107 113""",
    "move": """MOV 002, P2R 003, R2P 004, CS2R 005, SEL 007, PRMT 016, MOVM 03a, UMOV 082,
        UP2UR 083, USEL 087, UPRMT 096, R2UR 0ca 1c2, CS2UR 0cb, S2R 119, S2UR 1c3""",
    "global_memory": """TEX 160, TLD4 163, TLD 166, TXD 16c, TXQ 16f, LDG 17e 181, STG 17f 186,
        LD 180, ST 185, ATOM 18a 18b 1a2, RED 18e, SULD 199, SUST 19d, SURED 19f,
        ATOMG 1a3 1a8 1a9, LDGMC 1a4 1a5, REDG 1a6, LDGSTS 1ae, UTMALDG 1b4, UTMASTG 1b5,
        UTMAPF 1b8, UBLKCP 1ba, UBLKRED 1bb""",
    "shared_memory": "LDSM 03b, STSM 044, LDS 184, STS 188, ATOMS 18c 18d, STAS 1bd",
    "local_memory": "LDL 183, STL 187",
    "constant_memory": "ULDC 0b9 0bb, LDC 182, LDCU 1ac",
    "warp": "VOTE 006, ELECT 02f, VOTEU 086, CREDUX 0cc, SHFL 189, MATCH 1a1, REDUX 1c4",
    "barrier": """DEPBAR 11a, B2R 11c, BAR 11d, WARPSYNC 148, MEMBAR 192, SYNCS 1a7 1b1 1b2,
        ERRBAR 1ab, LDGDEPBAR 1af, ARRIVES 1b0, WARPGROUP 1c5, FENCE 1c6, UCGABAR 1c7,
        UTCBAR 1e9""",
    "branch": "BSYNC 141, BREAK 142, BSSY 145, BRA 147, BRX 149, EXIT 14d, RET 150, BRXU 158",
    "call": "CALL 143 144",
    _OTHER: "NOP 118",
}
# Three opcodes mean something else on some architectures.
_CLASS_OVERRIDES = (
    (range(70, 80), 0x036, "tensor"),  # HMMA
    (range(100, 1 << 16), 0x035, "integer"),  # IADD
    (range(120, 1 << 16), 0x04A, "integer"),  # UVIMNMX
)
_CLASS_BY_OPCODE = {
    int(opcode, 16): name
    for name, operations in _OPCODES.items()
    for operation in operations.split(",")
    for opcode in operation.split()[1:]
}


@cache
def get_opcode_classes(sm: int) -> Ints:
    """Return each opcode's index in CLASSES."""
    class_by_opcode = _CLASS_BY_OPCODE | {
        opcode: name for sm_range, opcode, name in _CLASS_OVERRIDES if sm in sm_range
    }
    return to_ints(
        [CLASSES.index(class_by_opcode.get(opcode, _OTHER)) for opcode in range(OPCODE_COUNT)]
    )
