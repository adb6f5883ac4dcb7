from tests.tui.driving import exploring, in_a_loop


def test_without_a_terminal_it_says_what_to_do(cli):
    result = cli("explore")
    assert result.exit_code == 2 and "needs a terminal" in result.stderr


@in_a_loop
async def test_help_lists_the_keys_and_closes(synthetic):
    async with exploring(synthetic) as user:
        before = user.screen
        await user.press("question_mark")
        assert "─ Help ─" in user.screen and "Here" in user.screen
        await user.press("escape")
        assert user.screen == before
