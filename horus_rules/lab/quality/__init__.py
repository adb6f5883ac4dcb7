"""The quality gate: whether a candidate's answers are no worse than the control's."""

from horus_rules.lab.quality.gate import Check, Gate, judge
from horus_rules.lab.quality.material import Material, Terms, prepare
from horus_rules.lab.quality.options import Quality
from horus_rules.lab.quality.probing import probe
from horus_rules.lab.quality.record import Probe
from horus_rules.lab.quality.roles import is_wanted

__all__ = ["Check", "Gate", "Material", "Probe", "Quality", "Terms", "is_wanted", "judge", "prepare", "probe"]
