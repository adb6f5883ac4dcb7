"""What a client may change in an experiment. To name a command, a path or a plugin is to run code."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from horus_rules.errors import HorusError, InputError
from horus_rules.text_files import read_typed

if TYPE_CHECKING:
    from horus_rules.lab.verify.pilot import Candidate
    from horus_rules.lab.verify.records import Design


class Permit:
    """For one pilot file, as it was when the user gave it."""

    def __init__(self, pilot: Path, settings: Sequence[str] = ()) -> None:
        from horus_rules.lab.verify.pilot import read_pilot

        read = read_pilot(pilot)
        self.pilot, self.notebook, self.settings = pilot, read.notebook, settings
        self._frozen = read.optimize.frozen
        self._text, self._most, self._started = read_typed(pilot), read.budget.candidates, 0

    @property
    def written_notebook(self) -> Path | None:
        return self.notebook if self.notebook.is_file() else None

    def require_valid(self) -> None:
        if read_typed(self.pilot) != self._text:
            cause = "it has changed since experiments were allowed on it"
            raise InputError(self.pilot, cause, "The user can read it, and start `horus-rules mcp` again.")
        if self._started >= self._most:
            raise HorusError(
                f"{self._most} experiments were started here, which is the pilot's `budget.candidates`. "
                "The user can start `horus-rules mcp` again."
            )

    def count_one(self) -> None:
        self._started += 1

    def require_allowed(self, request: "Candidate", design: "Design") -> None:
        """Judges the command that results, since a remedy in a user's rule can set anything too."""
        from horus_rules.agents.limits import is_frozen, refusal_of_value
        from horus_rules.engines.serving import ENGINES
        from horus_rules.engines.serving.arguments import parse
        from horus_rules.lab.verify.command import flags_in, setting_named

        engine, tuned = ENGINES[design.engine], _tuned_by_rules(design.engine)
        named = {setting_named(word, engine) for word in self.settings}
        if not design.is_same_program:
            raise HorusError("That changes more than flags and variables, which a client may not.")
        # A flag that is given twice shows no change if its last value is the control's, yet some add up.
        for name, value in (parse(flags_in(request.change), engine.aliases) | design.changes).items():
            group = name.partition(".")[0]
            if is_frozen(name, self._frozen, engine):
                raise HorusError(f"`{name}` is frozen by the pilot file.")
            if name in named or group in named or (value is None and tuned.keys() & {name, group}):
                continue
            step = f"The user can allow it with `horus-rules mcp --allow-setting {name}`, or run `verify`."
            if value is None or name not in tuned:
                raise HorusError(f"No built-in rule changes `{name}`, so a client may not. {step}")
            if value not in tuned[name] and (refusal := refusal_of_value(name, value)):
                raise HorusError(f"{refusal} {step}")


def _tuned_by_rules(engine: str) -> dict[str, set[object]]:
    """Each setting, with the values that a remedy writes out for it."""
    from horus_rules.engines.flags import names_of
    from horus_rules.lang.ir import Const
    from horus_rules.lang.program import compile_program

    tuned: dict[str, set[object]] = {}
    remedies = (remedy for rule in compile_program().rules.values() for remedy in rule.remedies)
    for change in (change for remedy in remedies for change in remedy.changes if change.engine == engine):
        written = [change.value.value] if isinstance(change.value, Const) else []
        for name in names_of(engine, change.flag):
            tuned.setdefault(name, set()).update(written)
    return tuned
