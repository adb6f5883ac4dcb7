"""How much input is read before it is refused. docs/damaged-input.md sets these beside real use."""

MIB = 2**20

UNPACKING_RATIO = 500  # unpacked bytes to packed ones,
UNPACKED_FREELY = 64 * MIB  # once this much has been unpacked
EVENT_BYTES = 16 * MIB  # one event of a JSON trace
HEADER_BYTES = 64 * MIB  # the JSON before a trace's events, and again after them
TRACKS = 2_048  # processes in one trace, and again GPUs
LINE_BYTES = 64 * MIB
LOG_MESSAGE = 100_000  # characters; the rest of a longer line is passed over
DOCUMENT_BYTES = 1024 * MIB  # a file that is read whole: metrics, results, a workload, questions
SOURCE_BYTES = 512 * MIB  # the Python files in an engine's wheel, unpacked, and again its index
TOML_BYTES = 4 * MIB
NESTING = 100  # of a TOML key, and of the settings that a server logs
