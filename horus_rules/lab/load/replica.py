"""One server: what it calls its models, and one streamed request to it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from horus_rules.errors import HorusError, did_you_mean
from horus_rules.lab.load.stream import Reply, RequestError


class _Model(msgspec.Struct):
    id: str
    owned_by: str | None = None
    parent: str | None = None  # of an adapter


class _Models(msgspec.Struct):
    data: list[_Model]


@asynccontextmanager
async def open_session(api_key: str | None, timeout: float) -> AsyncIterator[aiohttp.ClientSession]:
    _allow_many_sockets()
    key = (api_key or "").strip()
    if not key.isprintable():
        raise HorusError("The API key has a line break or another control character in it.")
    async with aiohttp.ClientSession(
        # Both engines close a connection after 5 idle seconds; a request sent just then would be lost.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout),
        headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {}),
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,  # a proxy's delays would pass for the server's
    ) as session:
        yield session


def _allow_many_sockets() -> None:
    with suppress(ImportError, ValueError, OSError):
        import resource  # not on Windows

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 65_536:
            resource.setrlimit(resource.RLIMIT_NOFILE, (65_536 if hard < 0 else min(hard, 65_536), hard))


def base_url(address: str) -> str:
    """From `host:port`, or a URL with or without `/v1`."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"http://{address}")
        if "@" in url.netloc or url.query:
            raise HorusError("An address takes no password or query. Give the key as the API key.")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"
    raise HorusError(f"`{address}` is not an address. Write one such as http://127.0.0.1:8000.")


@dataclass(frozen=True)
class Replica:
    session: aiohttp.ClientSession
    url: str
    models: list[_Model]  # empty behind a gateway that does not list them

    @classmethod
    async def connect(cls, session: aiohttp.ClientSession, address: str) -> "Replica":
        url = base_url(address)
        try:
            async with session.get(f"{url}/v1/models", allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise HorusError(f"{url} does not answer ({cause}). Check that the server is up there.") from None
        if status in (401, 403):
            raise HorusError(f"{url} answered HTTP {status}. Give the API key that the server was given.")
        try:
            return cls(session, url, msgspec.json.decode(body, type=_Models).data)
        except msgspec.DecodeError:
            return cls(session, url, [])

    def served_name(self, name: str | None) -> str:
        """Checked here, since SGLang answers for any name with its base model."""
        if not self.models:
            if name:
                return name
            raise HorusError(f"{self.url}/v1/models lists no model. Check the address, or name the model.")
        # SGLang lists an adapter by its own name, and applies it only as `base:adapter`.
        names = {
            model.id: f"{model.parent}:{model.id}"
            if model.parent and model.owned_by == "sglang"
            else model.id
            for model in self.models
        }
        if name and name in names.values():
            return name
        if name is None or name in names:
            return names[name or self.models[0].id]
        raise HorusError(f"{self.url} serves no model or adapter `{name}`{did_you_mean(name, names)}")

    def encode(self, body: dict[str, Any], request_id: str) -> bytes:
        body = body | {"stream": True, "stream_options": {"include_usage": True}}
        # vLLM takes the id from a header, and some releases log each field that they do not know.
        if not any(model.owned_by == "vllm" for model in self.models):
            body["rid"] = request_id
        return msgspec.json.encode(body, enc_hook=lambda tokens: tokens.tolist())

    async def post(
        self, route: str, body: bytes, request_id: str, reply: Reply, now: Callable[[], int]
    ) -> None:
        """Streams the answer into `reply`, or raises `RequestError`."""
        headers = {"Content-Type": "application/json", "X-Request-Id": request_id}
        try:
            async with self.session.post(
                self.url + route, data=body, headers=headers, allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise RequestError(f"HTTP {response.status}", await response.text(errors="replace"))
                async for data in response.content.iter_any():
                    reply.feed(data, now())
        except TimeoutError:
            raise RequestError("timeout", "the server sent nothing for the whole time limit") from None
        except aiohttp.ClientConnectorError as error:
            raise RequestError("no connection", str(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise RequestError("cut stream", f"the connection broke ({type(error).__name__})") from None
        reply.close(now())
