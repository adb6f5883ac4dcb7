"""Names as people read them. Those of kernels and frames are cut to what tells them apart."""

import re

from horus_rules.render.terminal import inert

_NOISE = re.compile(
    r"^(void |std::enable_if<.*?>::type )|\(anonymous namespace\)::|<unnamed>::|at::native::|at_cuda_detail::"
)
_WRAPPER = re.compile(r"^cutlass::(?:Kernel\d?|device_kernel)<")
_FRAME = re.compile(r"(?:.*/)?((?:[^/]+/)[^/]+\.py\(\d+\): .*)")


def short_name(name: str, width: int = 48) -> str:
    if frame := _FRAME.fullmatch(name):
        return _clipped(frame[1], 2 * width)
    name = _NOISE.sub("", name)
    if not name.startswith(("Memcpy", "Memset", "<", "(")):
        name = re.split(r"<|>|\((?!\d)", _WRAPPER.sub("", name))[0] or name
    return _clipped(name, width)


def _clipped(name: str, width: int) -> str:
    name = inert(name)
    # Generated kernels differ in their tails.
    return name if len(name) <= width else f"{name[: width * 2 // 3 - 3]}...{name[-(width // 3) :]}"
