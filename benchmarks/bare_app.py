"""The least that a Textual app can do: fill the screen with other plain text at each key."""

from textual.app import App, ComposeResult
from textual.widgets import Static


class Bare(App[None]):
    presses = 0

    def compose(self) -> ComposeResult:
        yield Static("Bare")

    def on_key(self) -> None:
        self.presses += 1
        line = str(self.presses % 10) * self.size.width
        self.query_one(Static).update("\n".join([line] * self.size.height))


if __name__ == "__main__":
    Bare().run()
