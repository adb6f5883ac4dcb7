"""Between a candidate, as the API takes it, and the fields of the form."""

import shlex

from pydantic import ValidationError

from horus_rules.errors import HorusError
from horus_rules.experiments import Candidate
from horus_rules.tui.experiments.change import FIELDS
from horus_rules.tui.experiments.offers import Offer


def candidate_for(offer: Offer) -> Candidate:
    remedy = offer.remedy.name if offer.remedy and offer.is_ready else None
    return Candidate(finding=offer.finding.rule if offer.finding else None, remedy=remedy)


def as_typed(candidate: Candidate, offer: Offer, engine: str | None) -> dict[str, str]:
    """A remedy is written out."""
    typed = {name: shlex.join(getattr(candidate, name)) for name in ("change", "without", "command")}
    if offer.remedy and not candidate.is_own:
        changes = [each for each in offer.remedy.changes if engine in (None, each.engine)]
        typed["change"] = " ".join(each.spelling for each in changes if each.action == "set")
        typed["without"] = " ".join(each.spelling for each in changes if each.action == "unset")
    return typed | {"log": candidate.log or ""}


def edited(candidate: Candidate, before: dict[str, str], typed: dict[str, str]) -> Candidate:
    """A remedy whose flags are left as they were is still that remedy."""
    is_the_remedy = candidate.remedy and typed | {"log": ""} == before | {"log": ""}
    given = {"remedy": candidate.remedy, "log": typed["log"]} if is_the_remedy else typed
    given = {"finding": candidate.finding, "cache": candidate.cache, **given}
    try:
        result = Candidate.model_validate({name: value for name, value in given.items() if value})
    except ValidationError as error:
        first = error.errors()[0]
        raise HorusError(
            f"{FIELDS[str(first['loc'][0])][0]}: {first['msg'].removeprefix('Value error, ')}."
        ) from None
    if not (result.is_own or result.remedy):
        raise HorusError("Give something to set or to remove, or another command.")
    return result
