"""One process's recording. Hooks queue lines and a thread writes them, so a slow disk delays no step."""

from __future__ import annotations

import _thread
import atexit
import gc
import json
import logging
import os
import socket
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

FORMAT, VERSION = "horus-recorder", 1
FLUSH_EVERY_S = 0.25
_HEADER_BYTES = 511  # padded, so that the rank can be filled in once the engine knows it


class Journal:
    def __init__(self, folder: str, engine: str) -> None:
        self._folder, self._engine = Path(folder), engine
        self._lines: deque[str] = deque()
        self.write = self._lines.append
        self._collecting_since = 0
        self._begin()

    def _begin(self) -> None:
        self._lines.clear()
        self._lock = _thread.allocate_lock()
        self._file: int | None = None
        self._failed = False
        self._place: dict[str, int | None] = {"rank": None, "replica": None}
        self._place_written: dict[str, int | None] = {}

    def start(self) -> None:
        gc.callbacks.append(self.on_collection)
        atexit.register(self.flush)
        # vLLM forks its processes, which inherit the hooks and load no plugin again.
        os.register_at_fork(after_in_child=self._start_in_child)
        _thread.start_new_thread(self._keep_flushing, ())

    def place(self, rank: int | None, replica: int | None) -> None:
        self._place = {"rank": rank, "replica": replica}

    def describe(self, kv_tokens: int, effective: dict[str, str]) -> None:
        self.write(json.dumps(["server", kv_tokens, effective]))

    def warn(self, text: str) -> None:
        logging.getLogger("horus_recorder").warning("horus-recorder: %s", text)
        self.write(json.dumps(["warning", text]))

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._collecting_since = time.time_ns()
        elif self._collecting_since:
            self.write(f'["pause",{self._collecting_since},{time.time_ns()},{info["generation"]}]')

    def flush(self) -> None:
        with self._lock:
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            if lines and not self._failed:
                try:
                    self._append(lines)
                except OSError as error:
                    self._failed = True
                    self.warn(f"cannot write to {self._folder} ({error.strerror}); recording has stopped")

    def _start_in_child(self) -> None:
        self._begin()
        _thread.start_new_thread(self._keep_flushing, ())

    def _keep_flushing(self) -> None:
        while True:
            time.sleep(FLUSH_EVERY_S)
            self.flush()

    def _append(self, lines: list[str]) -> None:
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            # Containers that share a folder can share a pid and a host name too.
            path = self._folder / f"{self._engine}-{os.getpid()}-{os.urandom(4).hex()}.recording.jsonl"
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            os.lseek(self._file, _HEADER_BYTES + 1, os.SEEK_SET)
        if self._place is not self._place_written:
            self._place_written = self._place
            os.pwrite(self._file, json.dumps(self._header()).encode().ljust(_HEADER_BYTES) + b"\n", 0)
        data = ("\n".join(lines) + "\n").encode()
        while data:
            data = data[os.write(self._file, data) :]

    def _header(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": VERSION,
            "engine": self._engine,
            "engine_version": str(getattr(sys.modules.get(self._engine), "__version__", ""))[:100] or None,
            "pid": os.getpid(),
            **self._place,
            "host": socket.gethostname()[:64],
        }
