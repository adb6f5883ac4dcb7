"""Says why a server failed, from the end of its log."""

import re
import signal
from pathlib import Path

from horus_rules.masking import Masker

_LINES_SHOWN, _LINE_WIDTH, _BYTES_SEARCHED = 20, 300, 256 * 1024
_KNOWN = {
    r"unrecognized arguments|error: argument |invalid choice:|arguments are required": (
        "the engine refused its command line. Check the flags against this version's --help"
    ),
    r"out of memory|OutOfMemoryError|Free memory on device .* less than": (
        "it ran out of memory. Free the GPU, or lower the engine's memory share or batch size"
    ),
    r"No available memory for the cache|larger than the (available KV|maximum number of tokens)": (
        "the KV cache is too small for the context length. Shorten that, or give the cache more memory"
    ),
    r"Not enough memory\. Please try to increase|leave no GPU memory for the KV cache": (
        "the weights leave no room for the KV cache. Raise the engine's memory share, or use more GPUs"
    ),
    r"Address already in use|EADDRINUSE": "a port that it needs is taken. Choose another",
    r"GatedRepoError|gated repo": "the model is gated. Accept its terms and set HF_TOKEN",
    r"RepositoryNotFound|LocalEntryNotFound|not a local folder|Invalid repository ID|HFValidationError": (
        "the model was not found. Check its name or path"
    ),
    r"No space left on device": "a disk or /dev/shm is full. Make room",
    r"NCCL error|ncclSystemError|Watchdog caught collective": (
        "the GPUs could not talk to each other. Run it again with NCCL_DEBUG=INFO"
    ),
    r"Failed to infer device type|No CUDA GPUs|no NVIDIA driver|driver version is insufficient": (
        "it found no GPU that it can use. Check the driver and CUDA_VISIBLE_DEVICES"
    ),
    r"illegal memory access|device-side assert": "a kernel crashed. Run it again with CUDA_LAUNCH_BLOCKING=1",
    r"ModuleNotFoundError|No module named|ImportError|command not found": (
        "the engine, or something that it needs, is not installed in that environment"
    ),
}
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception): .+")


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as the system does when memory runs out" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status}{hint}"


def explain(log: Path, masker: Masker) -> str:
    """The likely cause and the log's last lines, to follow a sentence that says what happened."""
    text = masker.text(_end_of(log))
    lines = [line[:_LINE_WIDTH] for line in text.splitlines() if line.strip()]
    if not lines:
        return ""
    trouble = _without_warnings(text)
    causes = [cause for pattern, cause in _KNOWN.items() if re.search(pattern, trouble)]
    # An engine's last exception only says that a worker failed; the first says why.
    causes += [found[:_LINE_WIDTH].rstrip(".") for found in _EXCEPTION.findall(trouble)]
    likely = f"\nLikely cause: {causes[0]}." if causes else ""
    return f"{likely}\nThe end of its log:\n" + "\n".join(f"  {line}" for line in lines[-_LINES_SHOWN:])


def _without_warnings(text: str) -> str:
    """Both engines warn of optional imports that failed, which is no cause of anything."""
    return "\n".join(line for line in text.splitlines() if not re.search("WARNING|Ignore import error", line))


def _end_of(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        if log.stat().st_size > _BYTES_SEARCHED:
            file.seek(-_BYTES_SEARCHED, 2)
            file.readline()  # half a line could hold a secret without its name
        return file.read().decode(errors="replace")
