"""A capture of a bench's control, outside any experiment."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.lab.capture.signals import holding_signals
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.crew import Post
from horus_rules.lab.verify.errands import Profiling
from horus_rules.lab.verify.runner import require_free_gpus
from horus_rules.lab.verify.site import Interrupted, Site
from horus_rules.lab.verify.workspace import Live


class SurveyError(HorusError):
    """The server could not be captured."""


def capture_control(
    bench: Bench, post: Post, output: Path, on_live: Callable[[Live], None], patiently: bool
) -> None:
    """What is in `output` is removed. `patiently` is for when a server may just have ended."""

    def tell(_: int, stage: str, done: float) -> None:
        on_live(Live(experiment=0, name="capture", stage=f"capture: {stage}", stage_done=done))

    def capture(site: Site) -> str | None:
        shutil.rmtree(output, ignore_errors=True)
        require_free_gpus(bench, site, post.ground, patiently)
        with site.filling(output) as there:
            made = site.run(
                Profiling(bench, site.carried(bench.control), there), replace(post.ground, tell=tell)
            )
        return made.failure and site.as_here(made.failure)

    with holding_signals(post.signals):
        failure = post.persist(capture)
    if post.signals:
        raise Interrupted(post.signals[0])
    if failure:
        raise SurveyError(failure)
