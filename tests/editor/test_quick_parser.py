"""The quick parser against Lark's own."""

import random

from lark import Token, UnexpectedInput

from horus_rules.lang.parser import parser, quick_parser
from tests.editor.texts import built_in, random_words, scattered


def outline(syntax):
    if syntax is None:
        return None
    if isinstance(syntax, Token):
        return syntax.type, str(syntax), syntax.start_pos
    return syntax.data, syntax.meta.start_pos, syntax.meta.end_pos, [*map(outline, syntax.children)]


def by_lark(text):
    try:
        return parser().parse(text, start="file")
    except UnexpectedInput:
        return None


def test_it_gives_the_same_trees_and_positions_and_accepts_no_more():
    rng = random.Random(0)
    texts = [source.text for source in rng.sample(built_in(), 6)]
    for _ in range(30):
        words = random_words(rng)
        texts.append(scattered(rng, words)[0])
        words[rng.randrange(len(words))] = rng.choice([*words, "", "$"])
        texts.append(" ".join(words))
    found = [outline(quick_parser("file").parse(text)) for text in texts]
    assert found == [outline(by_lark(text)) for text in texts]
    assert 10 < found.count(None) < len(found) - 10
