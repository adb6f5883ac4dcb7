"""One server of the deployment, as seen over HTTP."""

import ipaddress
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from horus_rules.engines.serving import Description
from horus_rules.errors import HorusError


class ServerError(HorusError):
    """What happened, with no full stop. The likely cause and the end of the log are added to it."""

    def __init__(self, what: str, server: "Server") -> None:
        super().__init__(what)
        self.server = server


@dataclass(eq=False)
class Server:
    url: str
    staging: Path  # its files as they come, secrets and all
    api_key: str | None = field(repr=False)
    description: Description = field(default_factory=lambda: Description(None, {}))

    @property
    def name(self) -> str:
        return self.staging.name

    @property
    def log(self) -> Path:
        return self.staging / "server.log"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (443 if self.url.startswith("https") else 80)

    def close_log(self) -> None:
        """What an engine says while it is being ended reads like a crash, so that goes to a deleted file."""
        if self.log.exists():
            Path(shutil.copyfile(self.log, self.log.with_suffix(".closed"))).replace(self.log)

    async def ask(
        self, route: str, timeout: float, body: object = None, key: str | None = None
    ) -> tuple[int, str]:
        """The status and the text. The status is 0 when there was no answer."""
        key = key or self.api_key
        try:
            async with aiohttp.request(
                "GET" if body is None else "POST",
                self.url + route,
                json=body,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=aiohttp.ClientTimeout(total=timeout),
                allow_redirects=False,
            ) as response:
                return response.status, await response.text(errors="replace")
        except TimeoutError:
            return 0, f"no answer in {timeout:g} s"
        except (aiohttp.ClientError, OSError) as error:
            return 0, f"no answer ({getattr(error, 'strerror', None) or type(error).__name__})"

    async def document(self, route: str, timeout: float) -> dict[str, Any]:
        status, text = await self.ask(route, timeout)
        with suppress(ValueError):
            if status == 200 and isinstance(document := json.loads(text), dict):
                return document
        return {}

    async def metrics(self, timeout: float) -> tuple[int, str]:
        status, text = await self.ask("/metrics", timeout)
        # SGLang mounts the route as a folder.
        return await self.ask("/metrics/", timeout) if status == 307 else (status, text)

    async def is_healthy(self, timeout: float) -> bool:
        return (await self.ask("/health", timeout))[0] == 200


def refusal(route: str, status: int, text: str) -> str:
    return f"{route} answered HTTP {status}" if status else f"{route} gave {text}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"
