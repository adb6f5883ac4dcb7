"""What `optimize` would do, before anything is started."""

from horus_rules import api
from horus_rules.agents.campaign import FILE_NAME
from horus_rules.agents.loop import bench_for
from horus_rules.agents.proposals import Proposal
from horus_rules.agents.pursuit import TO_CONFIRM
from horus_rules.agents.specialists import Specialist
from horus_rules.agents.vetting import Vetting
from horus_rules.experiments import check_options
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.pilot import Budget


class Foreseen(Record):
    proposal: Proposal
    refusal: str | None


class Preview(Record):
    baseline: Command
    budget: Budget
    to_confirm: tuple[int, int]  # the fewest starts and the most
    most_starts: int  # if every candidate is kept, and no pair is void
    areas: tuple[str, ...]
    frozen: tuple[str, ...]
    model: str | None
    runs_code: bool
    folder: str
    resumes: bool
    candidates: list[Foreseen] | None  # None without evidence


def preview(path: api.PathLike, on_nodes: bool = False) -> Preview:
    bench = bench_for(path, on_nodes=on_nodes)
    pilot, timed = bench.pilot, 2 * bench.most_pairs
    budget, terms, agent = pilot.budget, pilot.optimize, pilot.agent
    # Its screens, pairs and capture; then the same again, as it is taken out from among the others.
    each = (terms.trials + 1 + timed + 1) + (1 + timed)
    most = 1 + budget.candidates * each + timed
    return Preview(
        baseline=bench.control.masked(bench.masker),
        budget=budget,
        to_confirm=(TO_CONFIRM + 1, timed + 1),
        most_starts=min(most, budget.runs or most),
        areas=terms.areas,
        frozen=terms.frozen,
        model=bench.masker.text(" at ".join(filter(None, [agent.model, agent.url]))) if agent else None,
        runs_code=bool(agent and agent.run_code),
        folder=str(terms.folder),
        resumes=(terms.folder / FILE_NAME).exists(),
        candidates=_candidates(bench) if pilot.evidence else None,
    )


def _candidates(bench: Bench) -> list[Foreseen]:
    pilot, vetting = bench.pilot, Vetting(bench, approve=None)
    report = api.check(*pilot.evidence, **check_options(pilot))
    specialists = (
        Specialist(area, report, bench.engine, pilot.decision.margin) for area in pilot.optimize.areas
    )
    offers = sorted(
        (offer for each in specialists for offer in each.offers()), key=lambda offer: -offer.worth
    )
    return [
        Foreseen(proposal=offer.proposal, refusal=vetting.of_settings(offer.proposal)) for offer in offers
    ]
