"""These tests need torch, triton and pytest, and nothing else. With no GPU they run under the interpreter."""

import os
from importlib.util import find_spec

if find_spec("torch") and find_spec("triton"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
        torch.set_num_threads(1)
else:
    collect_ignore_glob = ["*"]
