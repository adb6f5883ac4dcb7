"""One profiling run of a server, written to a folder that `check` reads anywhere."""

from horus_rules.lab.capture.options import CaptureOptions
from horus_rules.lab.capture.run import CaptureError, CaptureInterrupted, CaptureResult, run_capture

__all__ = ["CaptureError", "CaptureInterrupted", "CaptureOptions", "CaptureResult", "run_capture"]
