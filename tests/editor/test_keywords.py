"""The lists of keywords that are kept outside the grammar."""

import json
import re

from horus_rules.lang.literals import WORDS
from horus_rules.lang.outline import KEYWORDS
from horus_rules.lang.parser import parser
from horus_rules.resources import GRAMMAR


def spellings():
    return {t.name: t.pattern.value for t in parser().terminals if t.pattern.value.isalpha()}


def test_textmate_knows_each_keyword():
    grammar = json.loads((GRAMMAR.parent / "vscode" / "horus.tmLanguage.json").read_text(encoding="utf-8"))
    patterns = grammar["patterns"] + grammar["repository"]["expression"]["patterns"]
    lists = re.findall(r"[(:](\w+(?:\|\w+)+)\)", " ".join(each.get("match", "") for each in patterns))
    assert set("|".join(lists).split("|")) == {*spellings().values(), *WORDS}


def test_vim_knows_each_keyword():
    script = (GRAMMAR.parent / "vim" / "syntax" / "horus.vim").read_text(encoding="utf-8")
    lists = re.findall(r"^(?:let s:(?:opening|inner) =|syntax keyword \w+) (.*)", script, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(lists))) == {*spellings().values(), *WORDS}


def test_the_outline_knows_what_starts_each_clause():
    def first_words(symbol):
        starts = {r.expansion[0].name for r in parser().rules if r.origin.name == symbol and r.expansion}
        return (
            {spellings()[symbol]} if symbol.isupper() else set().union(*map(first_words, starts - {symbol}))
        )

    for block, words in KEYWORDS.items():
        assert set(words) == first_words("file" if block == "file" else f"_{block}_clause")
