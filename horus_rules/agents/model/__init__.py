"""A specialist with a language model. See docs/agents.md.

pydantic-ai is an extra, and is imported on use.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from horus_rules.agents.briefing import Advice, Briefing
from horus_rules.errors import HorusError
from horus_rules.lab.verify.pilot_agent import AgentTable

if TYPE_CHECKING:
    from pydantic_ai.models import Model


def require(table: AgentTable) -> None:
    """Raises `HorusError` if the table cannot work. It contacts nothing."""
    _model_of(table)


def consult(briefing: Briefing, table: AgentTable, folder: Path, model: "Model | None" = None) -> Advice:
    """A fault of the model or its endpoint is not raised: it ends the talk, and what was proposed stands."""
    from horus_rules.agents.model.specialist import advise

    return advise(briefing, table, folder, model or _model_of(table))


def _model_of(table: AgentTable) -> "Model":
    try:
        from horus_rules.agents.model.endpoint import model_of
    except ImportError as error:
        step = "Run `pip install 'horus-rules[agents]'`."
        raise HorusError(f"The pilot file names a model, which needs pydantic-ai ({error}). {step}") from None
    return model_of(table)
