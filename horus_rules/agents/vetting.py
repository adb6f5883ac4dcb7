"""What may be tried: by the pilot file, and by the user."""

from horus_rules.agents import Approve
from horus_rules.agents.limits import is_frozen
from horus_rules.agents.proposals import Proposal
from horus_rules.engines.controls import CONTROLS
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import SET_FOR_EACH_START, Command, flags_in, setting_named

_OF_THE_MODEL = (
    "served_model_name",
    "chat_template",
    "hf_overrides",
    "json_model_override_args",
    "load_format",
)


class Vetting:
    """Each method gives the reason to refuse, or None."""

    def __init__(self, bench: Bench, approve: Approve | None) -> None:
        self._bench, self._approve = bench, approve
        self._answers: dict[str, bool] = {}

    def of_settings(self, proposal: Proposal) -> str | None:
        engine, wanted = self._bench.engine, proposal.configuration
        if (flags := flags_in(wanted.words)) and not flags[0].startswith("-"):
            return f"`{flags[0]}` is neither a flag nor NAME=VALUE."
        names = {*Command(words=()).changed(engine, wanted.words).settings(engine)}
        names |= {setting_named(word, engine) for word in wanted.without}
        return next(filter(None, (self._of_setting(name, proposal) for name in sorted(names))), None)

    def of_code(self, title: str, code: str) -> str | None:
        """For code that a model wrote. The user is asked once about each text."""
        control, agent = self._bench.control, self._bench.pilot.agent
        if control.masked(self._bench.masker) != control:
            return (
                "The server's command holds a secret, which a model's code could read. Move it to the shell."
            )
        if agent and agent.run_code:
            return None
        if not self._approve:
            return "A model's code runs only with `agent.run-code = true`, or if approved at a terminal."
        if code not in self._answers:
            self._answers[code] = self._approve(title, code)
        return None if self._answers[code] else "A model wrote its code, and it was not approved."

    def allows_unasked(self, proposal: Proposal) -> bool:
        agent = self._bench.pilot.agent
        return not self.of_settings(proposal) and (
            not proposal.has_model_code or bool(agent and agent.run_code)
        )

    def _of_setting(self, name: str, proposal: Proposal) -> str | None:
        engine, group = self._bench.engine, name.partition(".")[0]
        controls = CONTROLS[engine.name]
        if is_frozen(name, self._bench.pilot.optimize.frozen, engine):
            return f"`{name}` is frozen by the pilot file."
        if name in SET_FOR_EACH_START or name in controls.unpinnable:
            return f"`{name}` is set for each start, so it cannot be the change."
        if group in {*controls.identity, *(_OF_THE_MODEL if proposal.author == "model" else ())} - {"dtype"}:
            return f"`{name}` changes what is served."
        if controls.sampling.fullmatch(name):
            return f"`{name}` changes how tokens are sampled, which the quality gate cannot judge."
        return None
