"""One store as all of a server's visitors see it."""

import time

from spectfarm.dashboard.background import Background
from spectfarm.results.results import Results
from spectfarm.store.store import Store

_CHECK_S = 2.0


class Source:
    """The store may not exist yet, and a later run may put another study in it."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.background = Background()
        self._results: Results | None = None
        self._root: bytes | None = None
        self._checked = -_CHECK_S

    def results(self) -> Results:
        """The same object for as long as the store holds the same study; `SpectfarmError` while it holds none."""
        if self._results is None or time.monotonic() - self._checked >= _CHECK_S:
            store = self._results.store if self._results else Store.open(self.location)
            root = store.folder.read("zarr.json")
            if self._results is None or root != self._root:
                self._results = None
                self._results, self._root, self.background = Results(store), root, Background()
            self._checked = time.monotonic()
        return self._results
