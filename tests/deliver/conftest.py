import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from horus_rules.deliver import write_bundle
from tests.deliver.campaigns import play
from tests.pages import HOSTILE
from tests.verify.pilots import TABLES

PROMPT = 'Dear doctor,\nmy "zygomatic" implant aches whenever the quokka sings at dawn, naïvely.'
TOKENS = [31415, 92653, 58979, 32384, 62643]
QUESTION = "Which colour was the xylophone that Ms Okonkwo pawned?"
REPLY = "Take two marzipan lozenges"
SECRETS = {
    "flag": "flag-wombat-0451",
    "shell": "shell-wombat-0452",
    "table": "table-wombat-0453",
    "agent": "agent-wombat-0454",
    "address": "url-wombat-0455",
    "comment": "comment-wombat-0456",
    "shape": "hf_" + "wombat0457" * 3,
}
# A word of each that must not get out. A warm-up shuffles a prompt's words.
PRIVATE = ["zygomatic", "quokka", "31415", "xylophone", "marzipan"]
SERVING = [
    "INFO 12-25 10:00:00 [loggers.py:335] Engine 000: Avg prompt throughput: 14.4 tokens/s, Running: 1 reqs",
    f"DEBUG 12-25 10:00:00 [logger.py:1] Request a details: prompt: {PROMPT!r}, prompt_token_ids: {TOKENS}",
    f"[2026-12-25 10:00:00] Finish: obj=GenerateReqInput(rid='a'), out={{'text': {REPLY!r}}}",
    f"a plugin of our own says: {PROMPT}",
    "731 quokka the zygomatic",
    REPLY,
    f"ValueError: cannot parse {REPLY}",
    f"started with {SECRETS['shell']} and {SECRETS['agent']} and {SECRETS['shape']}",
]
FAILURE = f"""\
The server died. {HOSTILE.splitlines()[0]}
Likely cause: ValueError: cannot parse {REPLY}.
The end of its log:
  {QUESTION}
  ValueError: cannot parse {REPLY}"""


def play_with_plants(monkeypatch):
    Path("load.jsonl").write_text("".join(json.dumps({"prompt": each}) + "\n" for each in (PROMPT, TOKENS)))
    Path("questions.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "mauve"}))
    monkeypatch.setenv("HF_TOKEN", SECRETS["shell"])
    monkeypatch.setenv("OUR_API_KEY", SECRETS["agent"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HORUS_LOCKS", str(Path.cwd()))
    said = (
        f"{HOSTILE}\nI saw {json.dumps(PROMPT)[20:70]}\n{TOKENS}\n{QUESTION}\n{FAILURE}\n{SECRETS['agent']}"
    )
    campaign = play(
        monkeypatch,
        serving="\n".join(SERVING),
        failure=FAILURE,
        said=said,
        flags=f"--max-num-seqs 1 --api-key {SECRETS['flag']}",
        server=f'env = {{ WANDB_API_KEY = "{SECRETS["table"]}" }}  # {SECRETS["comment"]}, for the quokka',
        baseline=f"name = {json.dumps(HOSTILE)}\nsource = 'https://wiki.invalid/?token={SECRETS['address']}'",
        workload='file = "load.jsonl"\nconcurrency = 2',
        targets='ttft = "500ms"\nuser-speed = 30',
    )
    # The made-up servers hold no chat and no model is asked, so these come after.
    text = (
        Path("pilot.toml")
        .read_text()
        .replace(TABLES["quality"], f'{TABLES["quality"]}\nquestions = "questions.jsonl"')
    )
    agent = '[agent]\nmodel = "m"\nurl = "http://model.invalid/v1"\nkey-variable = "OUR_API_KEY"\n'
    Path("pilot.toml").write_text(f"{text}\n{agent}")

    server = Path("horus-optimize", campaign.rounds[0].capture, "server-0")
    (server / "traces").mkdir(parents=True)
    (server / "server.log").write_text("\n".join(SERVING))
    (server / "a.recording.jsonl").write_text(json.dumps(["setting", SECRETS["shell"]]))
    write_traces(server / "traces", f"{PROMPT} {SECRETS['shell']}")
    return campaign


def write_traces(folder, text):

    (folder / "rank0.trace.json.gz").write_bytes(gzip.compress(json.dumps({"traceEvents": [text]}).encode()))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE StringIds AS SELECT 1 AS id, ? AS value", [text])
        (folder / "nsight.sqlite.gz").write_bytes(gzip.compress(database.serialize()))


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """One campaign, with secrets, prompts and hostile text wherever they can be, and its two bundles."""
    folder = tmp_path_factory.mktemp("campaign")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder)
        campaign = play_with_plants(monkeypatch)
        bundles = [write_bundle(folder / "pilot.toml", prompts=prompts) for prompts in (False, True)]
    return SimpleNamespace(folder=folder, campaign=campaign, bundle=bundles[0], with_prompts=bundles[1])


@pytest.fixture
def moved(played, tmp_path):
    return Path(shutil.copytree(played.bundle, tmp_path / "else where/moved"))
