"""Input limits. docs/inputs.md compares them with real use."""

MIB = 1 << 20
GIB = 1 << 30

MAX_IMAGE_BYTES = 2 * GIB  # one cubin or PTX text, uncompressed
MAX_MEMBER_BYTES = 16 * GIB  # one file in a package, uncompressed
MAX_EXTRACTED_BYTES = 64 * GIB  # the total that one run extracts from packages
MAX_EXPANSION_RATIO = 100  # bytes written to temporary files, per byte read from a package
EXPANSION_ALLOWANCE_BYTES = 1 * GIB  # what one run may write beyond that ratio
MAX_TAR_HEADER_BYTES = 16 * MIB  # the long name and the attributes of one member
MAX_NESTING_DEPTH = 6  # packages and archives inside one another
MAX_SYMBOL_LENGTH = 16_384  # a longer symbol stays mangled
MAX_NAME_LENGTH = 262_144  # a symbol with a longer demangled name stays mangled
MAX_SNAPSHOT_BYTES = 1 * GIB  # uncompressed
