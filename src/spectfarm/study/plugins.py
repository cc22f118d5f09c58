"""Users' own functions as steps of a study. Only `PlugIn.apply` runs them, and only workers call that."""

import inspect
import json
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spectfarm.errors import InputError, SpectfarmError
from spectfarm.geometry import Array
from spectfarm.study import settings
from spectfarm.study.code import Code
from spectfarm.study.inputs import InputFile, Inputs
from spectfarm.study.stages.product import Keyed
from spectfarm.study.wording import blaming

#: For each role: how many arguments come first, and the keywords that a function gets if it names them.
_CALLS = {"filter": (1, ("pixel_cm",)), "reconstructor": (2, ()), "channels": (3, ())}


@dataclass(frozen=True, eq=False)
class PlugIn(Keyed):
    """`name` is `module:function`, `source` the digest of its code, and each parameter's value is JSON text."""

    role: str
    name: str
    source: str
    parameters: tuple[tuple[str, str], ...]
    files: tuple[tuple[str, InputFile], ...]
    folder: Path = field(compare=False)

    def apply(self, arguments: Sequence[Any], shape: tuple[int, ...], axes: str, **offered: Any) -> Array:
        """The function's result as float32, checked to be finite and of `shape`."""
        with self._blamed():
            self._check_files()
            function = _function(self, self.folder)
            keywords = {}
            with suppress(ValueError):  # Compiled functions may have no signature.
                keywords = {name: offered[name] for name in inspect.signature(function).parameters if name in offered}
            keywords |= {name: json.loads(text) for name, text in self.parameters}
            returned = function(*arguments, **keywords, **{name: file.path for name, file in self.files})
            self._check_files()
            result = np.asarray(returned)
            if result.dtype.kind not in "buif":
                found = "nothing" if returned is None else f"{result.dtype} values"
                raise InputError(f"it returned {found}. Return an array of real numbers, [{axes}].")
            if result.shape != shape:
                raise InputError(f"it returned shape {result.shape}, but [{axes}] must be {shape}.")
            with np.errstate(over="ignore"):
                result = result.astype(np.float32)
            if not np.isfinite(result).all():
                raise InputError("it returned NaN or infinite values. Return finite ones.")
            return result

    def _check_files(self) -> None:
        for _, file in self.files:
            file.check()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.folder)]
            own = [frame for frame in own if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
            reason = str(error) if isinstance(error, SpectfarmError) else f"it raised {type(error).__name__}: {error}"
            place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
            raise InputError(f"The {self.role} plug-in {self.name} failed: {reason}{place}") from None


@lru_cache(32)
def _function(plug_in: PlugIn, folder: Path) -> Callable[..., Any]:
    module, _, name = plug_in.name.partition(":")
    code = Code(module, folder)
    if code.digest != plug_in.source:
        raise InputError("its source has changed since the study was planned. Run the study again to use it.")
    return getattr(code.run(), name)


@lru_cache(64)
def _code(module: str, inputs: Inputs) -> Code:
    return Code(module, inputs.folder)


@lru_cache(1024)
def plug_in(role: str, table: settings.PlugIn, inputs: Inputs) -> PlugIn | None:
    """What a `[filter]`, `[reconstructor]` or `[channels]` table names. Its module is read, and not imported."""
    if table.function is None and (table.parameters or table.files):
        raise InputError(f'{role}.function is missing. Give "module:function", or "none" to leave it out.')
    if table.function in (None, "none"):
        return None
    module, _, function = str(table.function).partition(":")
    keywords = [name for name, _ in (*table.parameters, *table.files)]
    with blaming(f'{role}.function = "{table.function}": '):
        if len(set(keywords)) < len(keywords):
            raise InputError("a name stands under both parameters and files. Keep one.")
        source = inputs.digest(f"{module}:", lambda: _code(module, inputs).digest)
        if not inputs.pinned:
            _code(module, inputs).check(function, _CALLS[role][0], keywords, _CALLS[role][1])
        files = tuple((name, inputs.file(path)) for name, path in table.files)
    return PlugIn(role, str(table.function), source, table.parameters, files, inputs.folder)
