"""The line at the bottom: the keys that work now."""

from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from horus_rules.tui.text import plain

_BETWEEN = Content("  ")


class KeyBar(Widget):
    """Textual's footer mounts a widget a key whenever any changes, which takes longer than a key may."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False  # which would underline them all
        self.screen.bindings_updated_signal.subscribe(self, lambda screen: self.refresh())

    def render(self) -> Content:
        """Where there is no room for all, the app's own stay: one of them lists the rest."""
        own: dict[str, Content] = {}
        general: dict[str, Content] = {}
        for node, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show and binding.description:
                key = plain(self.app.get_key_display(binding), "bold $text-accent" if enabled else "")
                whole = (key + plain(f" {binding.description}")).stylize("" if enabled else "$foreground 40%")
                click = Style.from_meta({"@click": f"press({binding.key!r})"})
                (general if node is self.app else own).setdefault(binding.action, whole.stylize(click))
        left, right = [*own.values()], _BETWEEN.join(general.values())
        room = self.size.width - right.cell_length - len(_BETWEEN)
        while left and _BETWEEN.join(left).cell_length > room:
            left.pop()
        line = _BETWEEN.join(left)
        return line + right.pad_left(self.size.width - line.cell_length - right.cell_length)

    def action_press(self, key: str) -> None:
        self.app.simulate_key(key)
