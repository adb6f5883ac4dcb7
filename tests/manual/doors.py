"""The commands that wait for a person or a client. Each is asked one thing, and gives its code and text."""

import asyncio
import os

from benchmarks.terminal import Terminal


def explore(words):
    with Terminal(words, (120, 40)) as terminal:
        shown = terminal.until(lambda text: "Areas" in text or "The demo" in text, patience=120).text
        return terminal.leave("q"), shown


def mcp(words):
    from mcp import Client, StdioServerParameters  # slow to import, and every run collects this file

    server = StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ))

    async def tools():
        async with Client(server) as client:
            return " ".join(tool.name for tool in (await client.list_tools()).tools)

    return 0, asyncio.run(tools())


def lsp(words):
    from lsprotocol import types
    from pygls.lsp.client import LanguageClient

    async def capabilities():
        client = LanguageClient("reader", "1")
        await client.start_io(*words)
        reply = await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
        return repr(reply.capabilities)

    return 0, asyncio.run(asyncio.wait_for(capabilities(), 120))


DOORS = {"explore": explore, "mcp": mcp, "lsp": lsp}
