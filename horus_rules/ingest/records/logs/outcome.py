"""How a start of a server went: whether it came up, and what ended it."""

import re

from horus_rules.engines.failures import known_cause
from horus_rules.masking import mask_text

_READY = re.compile(r"Application startup complete|fired up and ready to roll")
_STOPPED = re.compile(
    r"\[shutdown\]|SIGTERM received|KeyboardInterrupt|Shutting down FastAPI"
    r"|INFO: +Shutting down$|Gracefully exiting"
)
_FATAL = re.compile(
    r"(?:EngineCore|WorkerProc) (?:failed to start|encountered a fatal error|hit an exception)"
    r"|Engine core initialization failed|died unexpectedly|Engine background task failed|EngineDeadError"
    r"|(?:Scheduler|Controller|DetokenizerManager) hit an exception|Received sigquit|SIGQUIT received"
    r"|[Ww]atchdog timeout|Segmentation fault|Fatal Python error|^(?:.*: line \d+: +\d+ )?Killed\b"
    r"|crashed with exit code|scheduler is dead"
)
_EXCEPTION = re.compile(r"(?:^|\]: |Z (?:std\w+ F )?|\| )((?:\w+\.)*\w*(?:Error|Exception)(?:: .*|$))")
# These only pass on a failure that another process has already reported.
_ECHO = re.compile(
    r"EngineDeadError|See (?:root cause|stack trace)|initialization failed|CancelledError|EOFError"
)
_KILLED = re.compile(r"Killed|exit code:? -9")


class Outcome:
    def __init__(self) -> None:
        self.ready = self.stopped = False
        self.fatal = self._error = self._last = ""
        self._error_is_final = False

    @property
    def ended(self) -> bool:
        return self.stopped or bool(self.fatal)

    def went_on(self) -> None:
        """The engine logged as usual, so an error before that was not its end."""
        if not self.fatal:
            self._error = ""

    def see(self, message: str, is_engines: bool, level: str) -> None:
        if is_engines:
            self._last = message
            if self._error and level != "ERROR" and not _FATAL.search(message):
                self.went_on()
        if self.stopped:
            return  # an orderly shutdown prints errors too
        if _READY.search(message):
            self.ready = True
        elif _STOPPED.search(message) and not self.fatal:
            self.stopped = True
        elif _FATAL.search(message):
            self.fatal = self.fatal or message
        error = _EXCEPTION.search(message) if level != "WARNING" else None
        if error and not self._error_is_final and not _ECHO.search(error[1]):
            self._error, self._error_is_final = error[1], bool(self.fatal)

    def warnings(self, saw_launch: bool) -> list[str]:
        if self.fatal or (self._error and saw_launch and not self.ready):
            cause = self._error or self.fatal
            what = "crashed while serving" if self.ready else "failed to start"
            return [f"The server {what}: `{_quoted(cause)}`. {_advice(cause)}".rstrip()]
        if self.ready or not saw_launch:
            return []
        why = (
            "It was told to stop."
            if self.stopped
            else "It gives no error, so the server was still starting, or was killed, as for lack of memory."
        )
        return [f"The log is cut short before the server was ready, at `{_quoted(self._last)}`. {why}"]


def _advice(error: str) -> str:
    if cause := known_cause(error):
        return f"{cause[0].upper()}{cause[1:]}."
    return "It was killed, most often for lack of host memory: see `dmesg`." if _KILLED.search(error) else ""


def _quoted(message: str) -> str:
    return mask_text(message[:2000])[:300].rstrip(". ")
