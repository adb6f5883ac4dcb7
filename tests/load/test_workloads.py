import gzip
import json

import numpy as np
import pytest

from horus_rules.errors import HorusError, InputError
from horus_rules.lab.load import Workload, prepare
from horus_rules.units import MS, SECOND

HELLO = {"role": "user", "content": "Hello"}
LINES = '{"prompt": "één\u2028two", "max_tokens": 4}\n{"prompt": "three", "max_tokens": 5}\n'


@pytest.fixture
def plan_of(tmp_path):
    def plan_of(*entries, **settings):
        path = tmp_path / "requests.jsonl"
        raw = entries and isinstance(entries[0], bytes)
        path.write_bytes(entries[0] if raw else "\n".join(map(json.dumps, entries)).encode())
        return prepare(Workload(file=path, **settings))

    return plan_of


def prompts(plan):
    return [tuple(conversation.prompt) for conversation in plan.conversations]


def arrivals(plan):
    return [conversation.arrival for conversation in plan.conversations]


def test_synthetic_prompts_have_exact_lengths_and_share_only_their_prefixes():
    made = prompts(prepare(Workload(requests=12, input_tokens=40, shared_prefix=16, prefixes=3)))
    assert {len(prompt) for prompt in made} == {40}
    heads = [prompt[:16] for prompt in made]
    assert [heads.count(head) for head in set(heads)] == [4, 4, 4]
    assert len({prompt[16:18] for prompt in made}) == 12
    assert len(set(heads[::3])) > 1  # as one of three replicas sees them


def test_the_seed_decides_the_prompts_and_the_rate_does_not():
    assert prompts(prepare(Workload(seed=1))) == prompts(prepare(Workload(seed=1, rate=5)))
    assert not set(prompts(prepare(Workload(seed=1)))) & set(prompts(prepare(Workload(seed=2))))


def test_poisson_arrivals_have_the_rate_and_exponential_gaps():
    plan = prepare(Workload(requests=2000, input_tokens=1, rate=50))
    gaps = np.diff(arrivals(plan))
    assert plan.concurrency is None
    assert gaps.mean() == pytest.approx(20 * MS, rel=0.005)
    assert gaps.std() == pytest.approx(20 * MS, rel=0.1)


def test_a_warm_up_has_the_lengths_and_none_of_the_prefixes():
    plan = prepare(Workload(requests=3, input_tokens=40, shared_prefix=16, concurrency=2))
    warm_up = plan.for_warm_up(5)
    assert [len(prompt) for prompt in prompts(warm_up)] == [40] * 5
    assert not {prompt[:2] for prompt in prompts(warm_up)} & {prompt[:2] for prompt in prompts(plan)}
    assert warm_up.concurrency == 2


@pytest.mark.parametrize("text", ["You are a careful and kind assistant. " * 9, "你好世界" * 80])
def test_a_warm_up_disguises_text(plan_of, text):
    plan = plan_of(
        {"prompt": text, "arrival": 0},
        {"system": text, "turns": ["a", "b"], "arrival": 900},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": text}]}], "arrival": 901},
    )
    warm_up = plan.for_warm_up(3)
    completion, chat, parts = warm_up.conversations
    for disguised in (
        completion.prompt,
        chat.messages[0]["content"],
        parts.messages[0]["content"][0]["text"],
    ):
        assert disguised[0] != text[0]
        assert len(disguised) == pytest.approx(len(text), rel=0.05)
    assert (warm_up.requests, arrivals(warm_up)) == (3, [None] * 3)
    assert plan.conversations[1].messages[0]["content"] == text


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r\n\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        LINES.replace("\n", "\n\ufeff").encode(),
        LINES.replace(", ", ",\n  ").replace("4", '"4"').replace("5", "5.0").encode(),
        ("[" + LINES.replace("\n", ",\n", 1) + "]").encode(),
        gzip.compress(LINES.encode(), mtime=0),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "joined", "indented", "array", "gzip"],
)
def test_files_as_people_save_them(plan_of, data):
    read = [(each.prompt, each.max_tokens) for each in plan_of(data).conversations]
    assert read == [("één\u2028two", 4), ("three", 5)]


def test_a_batch_entry_keeps_its_model_and_options(plan_of):
    body = {"model": "m", "messages": [HELLO], "max_completion_tokens": 7, "temperature": 0, "stream": False}
    entry = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body}
    (read,) = plan_of(entry).conversations
    assert (read.messages, read.model, read.max_tokens, read.fixed_output) == ((HELLO,), "m", 7, False)
    assert read.options == {"temperature": 0}
    (read,) = plan_of(entry, model="other", output_tokens=3, fixed_output=True).conversations
    assert (read.model, read.max_tokens, read.fixed_output) == ("other", 3, True)


def test_sharegpt_keeps_the_users_turns(plan_of):
    script = [("system", "Be brief"), ("human", "Hello"), ("gpt", "Hi"), (" Human", "Why?"), ("gpt", "So")]
    (read,) = plan_of({"conversations": [{"from": who, "value": text} for who, text in script]}).conversations
    assert read.messages == ({"role": "system", "content": "Be brief"}, HELLO)
    assert read.follow_ups == ({"role": "user", "content": "Why?"},)


def test_lengths_and_token_ids(plan_of):
    lengths, ids = plan_of({"input_length": 9, "output_length": 3}, {"prompt": [5, 6]}).conversations
    assert (len(lengths.prompt), lengths.max_tokens, list(ids.prompt)) == (9, 3, [5, 6])


@pytest.mark.parametrize(
    ("key", "later", "earlier"),
    [
        ("arrival", 11.5, 10),
        ("arrival", "1500ms", "0"),
        ("arrival_ms", 1500, 0),
        ("timestamp", 1_750_000_001_500, 1_750_000_000_000),
        ("timestamp", 1_750_000_001.5, 1_750_000_000),
        ("timestamp", "2026-01-01T01:00:01.5+01:00", "2026-01-01T00:00:00Z"),
    ],
)
def test_arrivals_count_from_the_first(plan_of, key, later, earlier):
    plan = plan_of({"prompt": "b", key: later}, {"prompt": "a", key: earlier})
    assert arrivals(plan) == pytest.approx([0, 1.5 * SECOND], abs=1000)
    assert (prompts(plan), plan.concurrency) == ([("a",), ("b",)], None)


def test_a_concurrency_replaces_the_files_arrivals(plan_of):
    plan = plan_of(
        {"prompt": "a", "timestamp": 5}, {"prompt": "b"}, {"prompt": "c"}, concurrency=3, requests=2
    )
    assert (plan.concurrency, arrivals(plan)) == (3, [None, None])


@pytest.mark.parametrize(
    ("entry", "settings", "warning"),
    [
        ({"prompt": "a", "max_token": 3}, {}, "did you mean `max_tokens`"),
        ({"prompt": "a"}, {"requests": 5}, "only 1 of the 5"),
        ({"messages": [HELLO, {"role": "assistant", "content": "Hi"}]}, {}, "last message is left out"),
        ({"input_length": 9, "hash_ids": [1]}, {}, "share no prefix"),
    ],
)
def test_what_is_changed_or_doubtful_is_said(plan_of, entry, settings, warning):
    (said,) = plan_of(entry, **settings).warnings
    assert warning in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "a", "temperature": NaN}', "not valid JSON"),
        (b'{"prompt": "caf\xe9"}', "not UTF-8"),
        (b'{"prompt": "half \\ud83d"}', "half of a character"),
        (b'"text"', "not a JSON object"),
        (b'{"question": "a"}', r"no prompt among its keys \(question\)"),
        (b'{"prompt": ""}', "empty"),
        (b'{"prompt": ["a", "b"]}', "not one prompt"),
        (b'{"prompt": "a", "turns": ["b"]}', "both"),
        (b'{"prompt": "a", "max_tokens": 0}', "`max_tokens` is 0"),
        (b'{"prompt": "a", "max_tokens": true}', "`max_tokens` is True"),
        (b'{"prompt": "a", "ignore_eos": true}', "no length"),
        (b'{"prompt": "a", "n": 2}', "several replies"),
        (b'{"prompt": "a", "arrival": 1}', "only some"),
        (b'{"prompt": "a", "arrival": "soon"}', "`arrival` is 'soon'"),
        (b'{"prompt": "a", "timestamp": 250}', "seconds or milliseconds"),
        (b'{"messages": [{"role": "user"}]}', "lacks"),
        (b'{"conversations": [{"from": "gpt", "value": "a"}]}', "no turn of the user's"),
        (b'{"url": "/v1/embeddings", "body": {"input": "a"}}', "`url`"),
    ],
)
def test_a_mistake_names_the_file_and_line(plan_of, line, cause):
    with pytest.raises(InputError, match=rf"requests\.jsonl: line 3\b.*{cause}"):
        plan_of(b'{"prompt": "fine"}\r\n\r\n' + line)


def test_an_empty_or_missing_file(plan_of, tmp_path):
    with pytest.raises(InputError, match="no requests"):
        plan_of(b"\n")
    with pytest.raises(InputError, match="no such file"):
        prepare(Workload(file=tmp_path / "absent"))


@pytest.mark.parametrize(
    "settings",
    [
        {"requests": 0},
        {"rate": float("nan")},
        {"rate": 1, "concurrency": 1},
        {"prefixes": 2},
        {"input_tokens": 4, "shared_prefix": 5},
    ],
)
def test_impossible_settings(settings):
    with pytest.raises(HorusError):
        prepare(Workload(**settings))
