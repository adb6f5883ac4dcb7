"""Offers that are pursued at once against the same base, and decided as if one after another.

Of those that win, only the one that began first is kept. Whatever began after it is void, won or lost, and is
tried again on top of it. So no two gains are ever added up unmeasured, and the odds of keeping a false one
are those of a single machine.
"""

from dataclasses import dataclass, field, replace

from horus_rules.agents.campaign import Attempt
from horus_rules.agents.pursuit import Pursuit
from horus_rules.agents.specialists import Offer
from horus_rules.lab.verify.crew import Post


@dataclass
class _Entrant:
    offer: Offer
    post: Post = field(init=False)
    winner: Attempt | None = None


class Race:
    def __init__(self, pursuit: Pursuit) -> None:
        self._pursuit, self._crew = pursuit, pursuit.lab.post.crew
        self._entrants: list[_Entrant] = []

    @property
    def running(self) -> list[Offer]:
        return [each.offer for each in self._entrants if each.post in self._crew.at_work]

    @property
    def is_open(self) -> bool:
        return self._crew.has_room and not any(each.winner for each in self._entrants)

    def enter(self, offer: Offer) -> None:
        def pursue(post: Post) -> None:
            entrant.winner = replace(self._pursuit, lab=replace(self._pursuit.lab, post=post)).pursue(offer)

        self._pursuit.preparation.ask_leave(offer)
        entrant = _Entrant(offer)
        entrant.post = self._crew.begin(pursue)
        self._entrants.append(entrant)

    def wait(self) -> None:
        self._crew.wait()

    def settle(self) -> bool:
        """Whether a change is now kept."""
        if not (first := next((each for each in self._entrants if each.winner), None)):
            return False
        later = self._entrants[self._entrants.index(first) + 1 :]
        self._crew.call_off([each.post for each in later])
        if self._crew.at_work:
            return False
        assert first.winner
        self._pursuit.keep(first.winner, overtaking=[each.offer for each in later])
        return True
