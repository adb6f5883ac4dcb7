"""`horus-rules capture`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from horus_rules.cli.common import BAD_INPUT, say
from horus_rules.cli.progress import progress_bar
from horus_rules.errors import HorusError
from horus_rules.progress import Progress
from horus_rules.render.terminal import inert
from horus_rules.units import counted

if TYPE_CHECKING:
    from horus_rules.lab.capture import CaptureResult


def _option(name: str, metavar: str, text: str, *more_names: str, **settings: Any) -> Any:
    return typer.Option(name, *more_names, metavar=metavar, help=text, **settings)


def capture(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Such as: vllm serve MODEL")
    ] = None,
    output: Annotated[
        Path | None, _option("--output", "FOLDER", "A new folder. By default capture-DATE-TIME.", "-o")
    ] = None,
    profiler: Annotated[Literal["torch", "nsys", "none"], typer.Option(help="What traces it.")] = "torch",
    profile_after: Annotated[
        float | None, _option("--profile-after", "SECONDS", "By default, after a fifth of the requests.")
    ] = None,
    profile_seconds: Annotated[float, _option("--profile-seconds", "SECONDS", "The most to profile.")] = 2,
    workload: Annotated[
        Path | None, _option("--workload", "FILE", "Your own requests, as JSON Lines.", readable=False)
    ] = None,
    requests: Annotated[int | None, _option("--requests", "N", "64, or all of the file.")] = None,
    input_tokens: Annotated[int | None, _option("--input-tokens", "N", "Of a synthetic prompt: 256.")] = None,
    output_tokens: Annotated[int | None, _option("--output-tokens", "N", "128, or the file's own.")] = None,
    shared_prefix: Annotated[int, _option("--shared-prefix", "N", "Tokens that prompts share.")] = 0,
    prefixes: Annotated[int, _option("--prefixes", "N", "How many different shared prefixes.")] = 1,
    fixed_output: Annotated[
        bool | None, typer.Option(help="Ignore the end-of-text token. By default only if synthetic.")
    ] = None,
    model: Annotated[str | None, _option("--model", "NAME", "The model or adapter to ask for.")] = None,
    concurrency: Annotated[int | None, _option("--concurrency", "N", "Requests at a time: 8.")] = None,
    rate: Annotated[float | None, _option("--rate", "N", "Poisson arrivals a second instead.")] = None,
    seed: Annotated[int, _option("--seed", "N", "For synthetic prompts and arrivals.")] = 0,
    warm_up: Annotated[int | None, _option("--warm-up", "N", "Requests: twice the concurrency.")] = None,
    engine: Annotated[str | None, _option("--engine", "vllm|sglang", "If the command does not tell.")] = None,
    address: Annotated[
        list[str] | None, _option("--address", "URL", "Where the server will listen. Repeat with --start.")
    ] = None,
    attach: Annotated[list[str] | None, _option("--attach", "URL", "A running server. Repeatable.")] = None,
    start: Annotated[str | None, _option("--start", "SHELL", "Starts a server that is not local.")] = None,
    stop: Annotated[str | None, _option("--stop", "SHELL", "Stops it.")] = None,
    fetch: Annotated[str | None, _option("--fetch", "SHELL", "Copies its files into $HORUS_INTO.")] = None,
    remote_folder: Annotated[str, _option("--remote-folder", "PATH", "Where it may write.")] = "/tmp",
    router: Annotated[str | None, _option("--router", "URL", "Takes the load for several servers.")] = None,
    api_key: Annotated[
        str | None, _option("--api-key", "KEY", "The server's key.", envvar="HORUS_API_KEY")
    ] = None,
    admin_key: Annotated[
        str | None, _option("--admin-key", "KEY", "SGLang's --admin-api-key.", envvar="HORUS_ADMIN_KEY")
    ] = None,
    engine_source: Annotated[
        Path | None, _option("--engine-source", "PATH", "The engine's package, if it is not found.")
    ] = None,
    source_index: Annotated[bool, typer.Option(help="Index the engine's source.")] = True,
    start_timeout: Annotated[float, _option("--start-timeout", "SECONDS", "To become ready.")] = 1800,
    timeout: Annotated[float, _option("--timeout", "SECONDS", "Silence that counts as a hang.")] = 300,
) -> None:
    """Start a server, warm it up, drive a load, profile a stretch of it, and write a folder for `check`."""
    from horus_rules.lab.capture import CaptureError, CaptureInterrupted, CaptureOptions, run_capture
    from horus_rules.lab.load import Workload

    try:
        load = Workload(
            file=workload,
            requests=requests,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            shared_prefix=shared_prefix,
            prefixes=prefixes,
            seed=seed,
            fixed_output=fixed_output,
            model=model,
            concurrency=concurrency,
            rate=rate,
        )
        options = CaptureOptions(
            command=command or (),
            attach=attach or (),
            start=start,
            stop=stop,
            fetch=fetch,
            addresses=address or (),
            router=router,
            remote_folder=remote_folder,
            engine=engine,
            output=output,
            workload=load,
            warm_up=warm_up,
            profiler=profiler,
            profile_after=profile_after,
            profile_seconds=profile_seconds,
            start_timeout=start_timeout,
            timeout=timeout,
            engine_source=engine_source,
            source_index=source_index,
            api_key=api_key,
            admin_key=admin_key,
        )
        with _stages() as progress:
            result = run_capture(options, progress)
    except CaptureInterrupted as interruption:
        for warning in interruption.result.manifest.warnings:
            say(f"warning: {warning}")
        say(f"Interrupted. What was captured is in {interruption.result.folder}.")
        raise typer.Exit(128 + interruption.signal_number) from None
    except HorusError as error:
        for warning in error.result.manifest.warnings if isinstance(error, CaptureError) else ():
            say(f"warning: {warning}")
        say(f"error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    _show(result)


def _show(result: "CaptureResult") -> None:
    summary, manifest = result.summary, result.manifest
    for warning in (*result.warnings, *(summary.warnings if summary else ())):
        say(f"warning: {warning}")
    served = " ".join(filter(None, [manifest.engine, manifest.engine_version, manifest.model]))
    gpus = f", {counted(manifest.gpus, 'GPU')}" if manifest.gpus else ""
    print(inert(f"Captured {served} on {counted(len(manifest.servers), 'server')}{gpus}."))
    if summary:
        print(f"{counted(summary.completed, 'request')} completed, and {summary.failed} failed.")
    print(inert(f"Next: horus-rules check {shlex.quote(str(result.folder))}"))


@contextmanager
def _stages() -> Iterator[Progress]:
    """A capture takes minutes, so with no terminal for a bar each stage gets a line."""
    said: set[str] = set()

    def say_once(stage: str, _: float) -> None:
        if stage not in said:
            said.add(stage)
            say(f"{stage}...")

    with progress_bar() as bar:
        yield bar or say_once
