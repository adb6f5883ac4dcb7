"""`optimize`: specialists propose changes, and the lab decides. See docs/optimize.md."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from horus_rules.agents.campaign import Campaign
    from horus_rules.api import PathLike
    from horus_rules.experiments import Listener

Approve = Callable[[str, str], bool]  # is shown a title and the code


def optimize(
    pilot: "PathLike",
    listener: "Listener | None" = None,
    approve: Approve | None = None,
    model: Any = None,
    ray: str | None = None,
    nodes: Sequence[str] = (),
) -> "Campaign":
    """Runs the whole loop, or goes on from where it stopped. Raises `Interrupted` on a signal.

    `approve` is asked before code that a model wrote is run, unless the pilot file allows that. `model` is a
    pydantic-ai model, in place of the one that the pilot file's `[agent]` table names. With `ray`, a
    cluster's address, candidates run at once on its nodes, or on the `nodes` named.
    """
    from horus_rules.agents.loop import run_campaign
    from horus_rules.lab.verify.site import Nodes

    return run_campaign(pilot, listener, approve, model, Nodes.of(ray, nodes))
