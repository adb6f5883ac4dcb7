"""The rules, grammar, templates and guides: inside the package when installed, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_ROOT = PACKAGE if (PACKAGE / "rules").is_dir() else PACKAGE.parent

RULES = _ROOT / "rules"
LIBRARY = RULES / "lib"
KERNELS = _ROOT / "kernels"
GRAMMAR = _ROOT / "grammar" / "horus.lark"
DOCS = _ROOT / "docs"  # of which the wheel has what agents read
GUIDES = DOCS / "guides"
