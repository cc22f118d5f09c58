"""One visitor's page: its panels, and keeping them up to date."""

import time
from contextlib import suppress
from functools import cache
from typing import Any

from bokeh.document import Document
from bokeh.models import Column, CustomJS, Spacer

from spectfarm.dashboard.address import is_loopback
from spectfarm.dashboard.pages import PAGES, TEMPLATE, Page
from spectfarm.dashboard.panel import View
from spectfarm.dashboard.source import Source
from spectfarm.errors import SpectfarmError
from spectfarm.results.results import Results

_TICK_MS, _POLL_MS = 1000, 50
_SIDE = 210

_source = cache(Source)


def open_local_page(store: str, document: Document) -> None:
    """For `bokeh serve`, which listens on every address and asks for no token: other machines are turned away."""
    context: Any = document.session_context
    if not is_loopback(context.request.remote_ip):
        raise PermissionError("To serve other machines, use `spectfarm dashboard --host`, which requires a token.")
    open_page(_source(store), document)


def open_page(source: Source, document: Document) -> None:
    """Fill a session's document with the page and the treatment that its address names."""
    context: Any = document.session_context
    asked = {key: values[-1].decode(errors="replace") for key, values in context.request.arguments.items()}
    variables = {"served": True, "links": {key: page.title for key, page in PAGES.items()}, "sections": {}}
    results, note = _current(source)
    if results:
        key = asked["page"] if asked.get("page") in PAGES else "results" if results.complete else "progress"
        view = View(results, source.background)
        with suppress(KeyError, ValueError):
            view.first_treatment = int(asked["treatment"])
        session = _Session(document, view, PAGES[key])
        variables |= {"study": results.study["name"], "sections": {key: session.panels}, "side": session.has_side}
        document.title = f"{PAGES[key].title}: {results.study['name']}"
    else:
        variables |= {"study": source.location, "note": f"{note} This page opens by itself once the run has begun."}
        document.title = "spectfarm"
    document.template = TEMPLATE
    document.template_variables.update(variables)
    document.js_on_event("connection_lost", CustomJS(code="document.getElementById('lost').hidden = false"))

    reload = Spacer(name="reload")
    reload.js_on_change("tags", CustomJS(code="location.reload()"))
    document.add_root(reload)
    complete = bool(results and results.complete)

    def tick() -> None:
        if _current(source)[0] is not results or (results and results.complete != complete):
            reload.tags = [time.time()]
        elif results and context.session.connection_count:
            session.tick(complete)

    document.add_periodic_callback(tick, _TICK_MS)


def _current(source: Source) -> tuple[Results | None, str]:
    try:
        return source.results(), ""
    except SpectfarmError as error:
        return None, str(error)


class _Session:
    def __init__(self, document: Document, view: View, page: Page) -> None:
        self._document, self._ticks, self._polling = document, 0, False
        self.panels = [panel(view) for panel in page.panels_for(view.results)]
        self.update()
        view.changed = self._changed
        widgets = [widget for controls in view.controls.values() for widget in controls.widgets]
        self.has_side = bool(widgets)
        for widget in widgets:
            widget.width = _SIDE
        with document.models.freeze():
            for panel in self.panels:
                document.add_root(panel.root)
            if widgets:
                document.add_root(Column(children=widgets, name="side"))

    def _changed(self) -> None:
        with self._document.models.freeze():  # Bokeh would walk the whole page after many of the changes.
            self.update()

    def update(self) -> None:
        for panel in self.panels:
            panel.update()
        if not self._polling and any(panel.pending for panel in self.panels):
            self._polling = True
            self._document.add_timeout_callback(self._poll, _POLL_MS)

    def _poll(self) -> None:
        self._polling = False
        self.update()

    def tick(self, complete: bool) -> None:
        self._ticks += 1
        for panel in self.panels:
            if (panel.live or not complete) and self._ticks % (panel.period_s * 1000 / _TICK_MS) == 0:
                panel.update(force=True)
        self.update()
