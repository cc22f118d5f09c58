"""What a reader's browser is told. All of it is built here, so this is where blinding is kept."""

from base64 import b64encode
from functools import lru_cache
from typing import Any

from spectfarm.errors import InputError
from spectfarm.results.readers.protocol import SCALE
from spectfarm.results.readers.study import ReaderStudy


class Sessions:
    """A reader's place is whatever the store holds, so a server has no state to lose."""

    def __init__(self, study: ReaderStudy) -> None:
        self.study, self.protocol = study, study.protocol
        self._pictures = lru_cache(min(len(self.protocol.readers), 16) + 1)(study.readings.pictures)

    def screen(self, reader: int) -> dict[str, Any]:
        """The next image. Pixels go uncompressed, so that not even their length depends on the case or treatment."""
        protocol, planned = self.protocol, self.protocol.readers[reader]
        step = self.study.next_step(reader)
        screen = {"reader": planned.name, "step": step, "steps": len(planned.steps), "scale": SCALE}
        if step >= len(planned.steps):
            return screen
        (block, case), (place, within) = planned.steps[step], divmod(step, len(protocol.cases))
        training = within < protocol.training
        return screen | {
            "sitting": [protocol.sitting(place) + 1, protocol.sittings],
            "rest": place > 0 and within == 0 and protocol.sitting(place) > protocol.sitting(place - 1),
            "block": [place + 1, len(protocol.blocks)],
            "training": training,
            "image": [within + 1, protocol.training]
            if training
            else [within + 1 - protocol.training, len(protocol.cases) - protocol.training],
            "size_cm": protocol.size_cm,
            "crosshair": [round(share, 3) for share in protocol.blocks[block].crosshairs[case]],
            "pixels": b64encode(self._pictures(protocol.blocks[block].pictures)[case].tobytes()).decode(),
        }

    def rate(self, reader: int, step: int, rating: int, seconds: float | None, by_hand: bool) -> dict[str, Any]:
        """Sending a rating twice is harmless. The truth comes back for a training image only, once it is rated."""
        if step > self.study.next_step(reader):
            raise InputError("That image has not been shown yet.")
        answer: dict[str, Any] = {"rating": self.study.rate(reader, step, rating, seconds=seconds, by_hand=by_hand)}
        if (case := self.protocol.readers[reader].steps[step][1]) < self.protocol.training:
            answer["present"] = self.protocol.cases[case].present
        return answer | {"next": self.screen(reader)}
