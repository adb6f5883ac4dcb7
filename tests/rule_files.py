"""A tiny run, and a way to put rules and settings beside it."""

import horus_rules
from tests.traces import GEMM, NORM, Trace


def norms_trace(path, lengths=(10, 30, 60), **header):
    """Each rank has a 100 us window, of which a norm fills its length."""
    trace = Trace(**header)
    for trace.device, length in enumerate(lengths):
        trace.kernel(NORM, 1000, length)
        trace.kernel(GEMM, 1000 + length, 100 - length)
    return trace.write(path)


def rule(name, clauses='when true  bound norms  say "x"'):
    return f"""rule {name} {{
      area kernels title "Norms"
      for d in devices
      let norms = [k for k in d.kernels if k.family == "norm"]
      {clauses}
    }}
    """


def write(folder, **files):
    """`a__b` is the file a/b.horus."""
    for name, text in files.items():
        path = folder / (name.replace("__", "/") + ".horus")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def check_own(folder, text, *inputs, **options):
    """Without the built-in rules."""
    write(folder, mine=text)
    settings = horus_rules.Settings(ignore=["pack:built-in"], **options.pop("settings", {}))
    inputs = inputs or [norms_trace(folder / "t.json")]
    return horus_rules.check(*inputs, rules=folder / "mine.horus", settings=settings, **options)
