"""What every panel of the dashboard and the report has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from bokeh.models import Column, Row, UIElement, Widget

from spectfarm.dashboard import theme
from spectfarm.dashboard.background import Background, Pending
from spectfarm.errors import SpectfarmError
from spectfarm.results.results import Results

Value = TypeVar("Value")
Control = TypeVar("Control", bound=Widget)
Shared = TypeVar("Shared", bound="Controls")

_SHOWN = {"opacity": "1", "transition": "none"}


class Empty(Exception):
    """Raised by `Panel.draw` with the sentence to show in the panel's place."""


class Controls(ABC):
    """Widgets in the side bar, which several panels of a page share."""

    def __init__(self, view: "View") -> None:
        self.view = view
        self.widgets: list[Any] = self.build()

    @abstractmethod
    def build(self) -> list[Any]: ...

    @property
    def state(self) -> Hashable:
        return tuple(widget.value for widget in self.widgets)


class View:
    """One visitor's page, or a report, which has no `background` and whose controls do nothing."""

    def __init__(self, results: Results, background: Background | None = None, treatment: int | None = None) -> None:
        self.results, self.background, self.first_treatment = results, background, treatment
        self.controls: dict[type, Any] = {}
        #: Called when any control has moved.
        self.changed: Callable[[], None] = lambda: None

    @property
    def interactive(self) -> bool:
        return self.background is not None

    def watch(self, widget: Control) -> Control:
        if self.interactive:
            widget.on_change("value", lambda attr, old, new: self.changed())
        return widget

    def shared(self, kind: type[Shared]) -> Shared:
        if kind not in self.controls:
            self.controls[kind] = kind(self)
        return self.controls[kind]

    def slowly(self, job: str, key: Hashable, work: Callable[[], Value], version: Hashable = None) -> Value:
        """For `draw`: the result of `work`, which must touch no Bokeh model. See `Background.get`."""
        return self.background.get(job, key, work, version) if self.background else work()


class Panel(ABC):
    """`build` makes the figures once, empty; `draw` fills them, and runs again whenever a control of theirs moves.

    `draw` may raise `Empty` or a `SpectfarmError`, whose message then takes the figures' place.
    """

    title: ClassVar[str]
    #: A sentence or two under the title, on how to read the panel.
    caption: ClassVar[str] = ""
    #: The numbers of classes for which it means something.
    classes: ClassVar[tuple[int, ...]] = (2, 3)
    #: How often it is drawn again while the run goes on, and, if it is `live`, afterwards too.
    period_s: ClassVar[float] = 5.0
    live: ClassVar[bool] = False

    def __init__(self, view: View) -> None:
        self.view, self.results = view, view.results
        self.pending = self.empty = False
        self._shared: list[Controls] = []
        self._widgets: list[Any] = []
        self._drawn: Hashable = None
        self._notice = theme.text(visible=False)

    @abstractmethod
    def build(self) -> UIElement: ...

    @abstractmethod
    def draw(self) -> None: ...

    def control(self, widget: Control) -> Control:
        """For `build`: put a widget that has a `value` above the figures. A report leaves it out."""
        self._widgets.append(self.view.watch(widget))
        return widget

    def shared(self, kind: type[Shared]) -> Shared:
        """For `build`: follow controls in the side bar."""
        self._shared.append(controls := self.view.shared(kind))
        return controls

    def require_complete(self) -> None:
        if not self.results.complete:
            raise Empty("This appears when the run is complete.")

    @cached_property
    def root(self) -> Column:
        self._body = self.build()
        above = [Row(children=self._widgets)] if self._widgets and self.view.interactive else []
        return Column(children=[*above, self._notice, self._body], name=type(self).__name__)

    def update(self, force: bool = False) -> None:
        root = self.root
        state = (*(controls.state for controls in self._shared), *(widget.value for widget in self._widgets))
        if state == self._drawn and not (force or self.pending):
            return
        message, self.pending = "", False
        try:
            self.draw()
        except Pending:
            self.pending = True
        except (Empty, SpectfarmError) as error:
            message = str(error)
        self._drawn = state
        # Dimmed, so that figures of the last setting are never taken for those of this one.
        root.styles = {"opacity": "0.3", "transition": "opacity 0.2s 0.3s"} if self.pending else _SHOWN
        if not self.pending:
            self._notice.update(text=theme.tag("div", message, class_="empty"), visible=bool(message))
            self.empty, self._body.visible = bool(message), not message


class TextPanel(Panel):
    """A panel of words and tables alone, which `draw` puts in `self.block.text`."""

    def build(self) -> UIElement:
        self.block = theme.text()
        return self.block
