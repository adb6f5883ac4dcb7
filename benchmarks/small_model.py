"""A small real model advises `optimize`, on the CPU: python -m benchmarks.small_model FOLDER.

One vLLM serves SmolLM2-135M-Instruct as the endpoint, and another is what is optimised. The model is far too
small for the work, so this shows only that the path works and that bad replies do no harm.
"""

import argparse
import sys
from pathlib import Path

from fixtures import real_engine
from fixtures.model_pilot import state_of, write_model_pilot
from horus_rules.agents import optimize
from horus_rules.agents.campaign import Campaign
from horus_rules.cli.verify import listening

ENDPOINT = (
    "--max-model-len 8192 --enable-auto-tool-choice --tool-call-parser hermes --tool-strict-level parameter"
)
AGENT = """\
model = "HuggingFaceTB/SmolLM2-135M-Instruct"
url = "http://127.0.0.1:{port}/v1"
turns = 3
reply-tokens = 400
timeout = "10min"
request = {{ tool_choice = {choice}, seed = {seed}, temperature = 1.0 }}
"""
# Left to itself it calls no tool, so the server is also made to force any call from it, or a proposal.
CHOICES = {
    "auto": '"auto"',
    "any": '"required"',
    "configuration": '{ type = "function", function = { name = "propose_configuration" } }',
    "patch": '{ type = "function", function = { name = "propose_patch" } }',
}
SEEDS = 3  # for each choice, since most replies ramble until they are cut


def advised(folder: Path, agent: str, evidence: Path | None) -> Campaign:
    with listening() as listener:
        campaign = optimize(write_model_pilot("vllm", folder, agent, evidence=evidence), listener)
    for talk in campaign.consultations:
        print(
            f"{folder.name}: {talk.turns} turns, {talk.tokens} tokens. {talk.ended}",
            *talk.refused,
            sep="\n  ",
        )
    return campaign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    installed, campaigns, evidence = state_of("vllm"), list[Campaign](), None
    with real_engine.serve("vllm", ENDPOINT.split(), folder / "endpoint.log") as port:
        for seed, (name, choice) in enumerate([*CHOICES.items()] * SEEDS):
            own = folder / f"{name}-{seed}"
            campaigns.append(advised(own, AGENT.format(port=port, choice=choice, seed=seed), evidence))
            evidence = evidence or own / "horus-optimize" / campaigns[0].rounds[0].capture

    talks = [talk for campaign in campaigns for talk in campaign.consultations]
    claims = {
        "every campaign consulted the model": all(campaign.consultations for campaign in campaigns),
        "it called tools, and was answered": any(talk.turns > 1 for talk in talks),
        "its bad proposals were refused": any(why.startswith("propose") for t in talks for why in t.refused),
        "every campaign came to its end": all(campaign.stopped for campaign in campaigns),
        "nothing was kept without a verdict": all(c.final or c.command == c.baseline for c in campaigns),
        "the installed engine is unchanged": state_of("vllm") == installed,
    }
    for claim, holds in claims.items():
        print(f"{'yes' if holds else 'NO '}  {claim}")
    sys.exit(not all(claims.values()))


if __name__ == "__main__":
    main()
