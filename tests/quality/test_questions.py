import json
import sys

import numpy as np
import pytest

from horus_rules.errors import HorusError, InputError
from horus_rules.lab.quality import Quality, prepare
from horus_rules.lab.quality.checks import check_marks
from horus_rules.lab.quality.question_file import read_questions
from horus_rules.lab.quality.record import Marks
from tests.quality.servers import FakeServer, take

CHAT = [{"role": "user", "content": "Capital?"}, {"role": "assistant", "content": "New York"}]
ARC = {"label": ["1", "2"], "text": ["x", "y"]}


def marked(both, lost, gained, neither=0, lucky=0):
    arms = ("1" * (both + lost) + "0" * gained, "1" * both + "0" * lost + "1" * gained)
    marks = (Marks(name="q", questions="", right=each + "0" * neither, lucky=lucky) for each in arms)
    return check_marks(*marks, Quality())


@pytest.mark.parametrize(
    ("entry", "right", "wrong"),
    [
        (
            {"question": "q", "answer": "6*200=1200\n#### 1,200"},
            "6 boxes cost $1200.00.",
            "1200 less 5 is 1195",
        ),
        ({"Problem": "q", "Answer": -3}, "<think>4</think>The answer is -3, not 5", "7-3"),
        ({"question": "q", "answer": 0}, "\\boxed{0}", "10"),
        ({"messages": CHAT}, "It is new york.", "New Yorker"),
        ({"prompt": "q", "answers": ["UK", "Britain"]}, "Britain", "Ukraine"),
        ({"question": "q", "choices": ["1", "0"], "answer": 1}, "A good one is (B).", "A"),
        ({"question": "q", "choices": [3, 1, 5], "answer": 5}, "Answer: C", "B"),
        ({"question": "q", "options": ["x", "y"], "answer": "a"}, "A is right", "B"),
        ({"question": "q", "choices": ARC, "answerKey": "1"}, "A. x", "B. y"),
    ],
)
def test_questions_as_people_write_them(tmp_path, entry, right, wrong):
    (path := tmp_path / "questions").write_text(f"{json.dumps(entry)}\r\n\r\n" * 2, encoding="utf-8-sig")
    (question,) = read_questions(path)
    assert question.is_answered_by(right) and not question.is_answered_by(wrong)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no questions"),
        ('\n{"question": "q"', "line 2 is not valid JSON"),
        ('[{"question": "q"}]', "entry 1: it has no `answer`"),
        ('{"question": "q", "choices": ["x", "y"], "answer": 2}', "index from 0"),
    ],
)
def test_a_mistake_is_told_with_its_place(tmp_path, text, cause):
    (path := tmp_path / "questions").write_text(text)
    with pytest.raises(InputError, match=cause):
        prepare(Quality(questions=path))


def test_the_fingerprint_follows_the_content_and_not_the_margins(tmp_path):
    def fingerprint(text, **settings):
        (path := tmp_path / "text").write_text(text * 400)
        return prepare(Quality(text=path, prompts=1, long_prompts=0, **settings)).fingerprint

    assert fingerprint("a") == fingerprint("a", kl_margin=0.1) != fingerprint("b")


def test_with_no_flips_a_pass_needs_as_many_answers_as_the_exact_bound():
    assert 0.95**71 > 0.025 > 0.95**72
    assert (marked(72, 0, 0).outcome, marked(74, 0, 0).outcome) == ("undecided", "pass")


def test_a_set_that_the_control_cannot_answer_is_no_evidence():
    assert marked(0, 0, 0, 400).outcome == marked(105, 0, 0, 295, lucky=100).outcome == "undecided"
    assert marked(0, 50, 0).outcome == "fail"


def test_the_default_set_passes_harmless_flips_and_seldom_a_loss_at_the_margin():
    def passes(*shares):
        draws = np.random.default_rng(0).multinomial(Quality().generated_questions, shares, 300)
        return np.mean([marked(*draw).outcome == "pass" for draw in draws.tolist()])

    assert passes(0.88, 0.02, 0.02, 0.08) > 0.95
    assert passes(0.845, 0.055, 0.01, 0.09) < 0.04


def test_the_samples_of_lm_evaluation_harness_are_ordered_by_document():
    samples = [
        {"doc_id": id, "doc_hash": "", "filter": name, "metrics": ["acc"], "acc": acc, "resps": [[], []]}
        for id, name, acc in [(1, "strict", 1.0), (0, "strict", 0.0), (0, "loose", 1.0)]
    ]
    text = "\n".join(map(json.dumps, samples))
    writes = f"import sys; open(sys.argv[-3] + '/samples_sums_2026.jsonl', 'w').write({text!r})"

    def run(script):
        task = {"lm_eval_tasks": ["sums"], "lm_eval_command": [sys.executable, "-S", "-c", script]}
        return take(
            FakeServer(), "control", Quality(prompts=1, long_prompts=0, generated_questions=0, **task)
        )

    (marks,) = run(writes).marks
    assert (marks.name, marks.right, marks.lucky) == ("lm-eval sums", "01", 1)
    with pytest.raises(HorusError, match="ended with: no such task"):
        run("raise SystemExit('no such task')")
