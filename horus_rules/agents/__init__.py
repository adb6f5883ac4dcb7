"""`optimize`: specialists propose changes, and the lab decides. See docs/optimize.md."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from horus_rules.agents.campaign import Campaign
    from horus_rules.api import PathLike
    from horus_rules.experiments import Listener, Nodes

Approve = Callable[[str, str], bool]  # is shown a title and the code


def optimize(
    pilot: "PathLike",
    listener: "Listener | None" = None,
    approve: Approve | None = None,
    model: Any = None,
    nodes: "Nodes | None" = None,
) -> "Campaign":
    """Runs the whole loop, or goes on from where it stopped. Raises `Interrupted` on a signal.

    `approve` is asked before code that a model wrote is run, unless the pilot file allows that. `model` is a
    pydantic-ai model, in place of the one that the pilot file's `[agent]` table names. With `nodes`, the
    servers run on those of a Ray cluster, several candidates at once.
    """
    from horus_rules.agents.loop import run_campaign

    return run_campaign(pilot, listener, approve, model, nodes)
