"""Why a server fails, by what it says as it does. The first that fits is the likeliest."""

import re

_CAUSES = {
    r"unrecognized arguments|error: argument |invalid choice:|arguments are required": (
        "the engine refused its command line. Check the flags against this version's --help"
    ),
    r"Free memory on device .* less than": (
        "another process holds GPU memory. Stop it, or lower the engine's memory share"
    ),
    r"out of memory|OutOfMemory": (
        "it ran out of memory. Free the GPU, or lower the engine's memory share or batch size"
    ),
    r"Not enough memory\. Please try to increase|leave no GPU memory": (
        "the weights leave no room for the KV cache. Raise the engine's memory share, or use more GPUs"
    ),
    r"No available memory for the cache|KV cache is needed"
    r"|larger than the (available KV|maximum number of tokens)": (
        "the KV cache is too small for the context length. Shorten that, or give the cache more memory"
    ),
    r"[Aa]ddress already in use|EADDRINUSE": "a port that it needs is taken. Choose another",
    r"GatedRepoError|gated repo": "the model is gated. Accept its terms and set HF_TOKEN",
    r"RepositoryNotFound|LocalEntryNotFound|not a local folder|Invalid repository ID|HFValidationError": (
        "the model was not found. Check its name or path"
    ),
    r"No space left on device": "a disk or /dev/shm is full. Make room",
    r"NCCL (error|communicator was aborted)|nccl\w+Error|Watchdog caught collective": (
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


def known_cause(said: str) -> str | None:
    """The cause and the next step, with no capital at the start and no full stop at the end."""
    return next((cause for sign, cause in _CAUSES.items() if re.search(sign, said)), None)
