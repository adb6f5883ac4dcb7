"""The one place that a specialist's words are sent to."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from horus_rules.errors import HorusError
from horus_rules.lab.verify.pilot_agent import AgentTable

_HEADERS = ("accept", "accept-encoding", "content-length", "content-type")


def model_of(table: AgentTable) -> Model:
    key = table.key()
    if table.key_variable and not key:
        raise HorusError(
            f"`agent.key-variable` names {table.key_variable}, which is not set. Export the key."
        )
    if not (key.isascii() and key.isprintable()):
        raise HorusError(f"{table.key_variable} holds characters that no key has. Export it again.")
    if table.url:
        return _at_url(table.model, table.url, key)
    if table.provider:
        return _hosted(table.model, table.provider, key)
    raise HorusError("`agent` needs the `url` of an OpenAI-compatible server, or a hosted `provider`.")


def _at_url(name: str, url: str, key: str) -> Model:
    async def with_our_headers(request: httpx2.Request) -> None:
        """OpenAI's client adds keys and accounts from the environment, and facts about this machine."""
        headers = {name: value for name, value in request.headers.items() if name in _HEADERS}
        headers |= {"host": request.url.netloc.decode(), "user-agent": "horus-rules"}
        request.headers = httpx2.Headers(headers | ({"authorization": f"Bearer {key}"} if key else {}))

    try:
        http = httpx2.AsyncClient(
            event_hooks={"request": [with_our_headers]},
            follow_redirects=False,
            limits=httpx2.Limits(max_keepalive_connections=0),  # a tool may run for minutes between two
            timeout=None,  # the talk has its own
            trust_env=not is_local(url),  # or a proxy would be sent what was meant to stay here
        )
        client = AsyncOpenAI(base_url=url, api_key="unused", http_client=http, timeout=None)
    except (httpx2.InvalidURL, ValueError, ImportError, OSError) as error:
        raise HorusError(f"`agent.url` cannot be used ({error}). Check it, and any proxy.") from None
    return OpenAIChatModel(name, provider=OpenAICompatibleProvider("endpoint", openai_client=client))


def _hosted(name: str, provider: str, key: str) -> Model:
    try:
        keyed = infer_provider_class(provider)(api_key=key)  # type: ignore[call-arg]
        return infer_model(f"{provider}:{name}", lambda _: keyed)
    except Exception as error:  # each provider has its own, for a missing package or setting
        cause = str(error).replace(key, "the key").rstrip(".")
        raise HorusError(f"`agent.provider` cannot be used: {cause}. Mend that, or give `url`.") from None


def is_local(url: str) -> bool:
    """Also for 0.0.0.0, which an engine prints as its own address."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
