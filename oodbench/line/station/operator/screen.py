"""All that the operator's page shows, as values for JSON."""

import base64
import io
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from PIL import Image

from oodbench.line.judging.bundle import Bundle
from oodbench.line.judging.defect_boxes import Box
from oodbench.line.judging.verdict import Verdict, worst
from oodbench.line.station.answers import Judgement
from oodbench.line.station.log import IN_LIST, VerdictLog, storable_text
from oodbench.line.station.operator.models import Models
from oodbench.line.station.operator.rejects import Reject, Rejects
from oodbench.line.station.operator.shifts import ShiftCounts
from oodbench.line.station.operator.updating import Attempt, Updater
from oodbench.line.station.pictures import most_similar_good, with_boxes
from oodbench.line.station.station import JudgedPart
from oodbench.wording import printable

TREND = 200  # scores
_TREND_AMONG = 2000  # of the log's last verdicts, so that a new bundle's trend does not search the whole log
LATE_SECONDS = 300  # for which a late verdict that is not good is named
MOST_NAMED = 3  # parts in one warning
PRESENT_SIDE = 800  # pixels, at most, of the present part's pictures


@dataclass
class _Present:
    """The last thing that has happened at the station: a part's verdicts, a refused request, or only the start."""

    judged: JudgedPart | None = None
    refusal: str = ""
    since: float = field(default_factory=time.monotonic)
    pictures: dict[str, str] | None = None  # drawn when a page first asks

    @property
    def arrived(self) -> float:
        return self.judged.arrived if self.judged else self.since


class Screen:
    """Follows a station, and tells any number of pages of its state. It costs the line nothing while none asks."""

    def __init__(
        self, models: Models, rejects: Rejects, updater: Updater, counts: ShiftCounts, log: VerdictLog, idle: float
    ) -> None:
        """After `idle` seconds without a part, the last verdict gives way to an alarm."""
        self._models = models
        self._station = models.station
        self._rejects = rejects
        self._updater = updater
        self._counts = counts
        self._log = log
        self._idle = idle
        self._present = _Present()
        self._late: deque[tuple[float, str]] = deque(maxlen=MOST_NAMED)  # each is a time and a warning
        self._drawing = Lock()  # one picture at a time, so that memory does not grow with the pages
        self._counting = Lock()

    def show(self, judged: JudgedPart) -> None:
        """Makes a part the present one, unless a later one has overtaken it. Sending it again makes it no newer."""
        shown = self._present.judged
        if judged.was_held_back and judged.arrived < self._present.arrived:
            self._note_late(worst(entry.verdict for entry in judged.entries))
        elif not shown or shown.entries[-1].number != judged.entries[-1].number:
            self._present = _Present(judged)

    def show_refusal(self, reason: str) -> None:
        """A part has come and got no verdict, so the last one's must not be taken for it."""
        self._present = _Present(refusal=reason)

    def state(self, seen: int, reject_count: int) -> dict[str, Any]:
        """Returns the whole state. The present part's pictures are left out if its number is `seen`."""
        bundle = self._station.bundle
        family = self._models.family
        overdue = self._station.folder.overdue()
        present = self._present
        with self._counting:
            shift = self._counts.of(family)
        rejects = self._rejects.latest(family, reject_count + 1)
        alarm = self._alarm(present, overdue)
        overtaken = [file for file, arrived in overdue.items() if arrived < present.arrived]
        return {
            "detector": bundle.record.name,
            "model": bundle.model,
            "alarm": alarm,
            "present": self._describe_present(present, seen),
            "warnings": self._warnings(overtaken),
            "shift": shift,
            "trend": self._trend(family),
            "rejects": [self._describe(reject) for reject in rejects[:reject_count]],
            "has_older_rejects": len(rejects) > reject_count,
            "kept_mb": self._rejects.most_bytes / 1e6,
            "update": self._describe_update(),
        }

    def pictures_of(self, reject: Reject, side: int, with_similar: bool) -> dict[str, str]:
        """Returns a reject's picture, and perhaps the most similar good part; or nothing, if its file is gone."""
        bundle = self._station.bundle
        with self._drawing:
            part = reject.part()
            if not part:
                return {}
            verdict = reject.verdict  # from the log, and so without pixels
            if with_similar and bundle.record.kept_images:
                verdict = bundle.decoder.decode(part)[0].verdict
            return _pictures(bundle, part.image, reject.verdict.boxes, verdict, side)

    def _note_late(self, verdict: Verdict) -> None:
        if verdict.verdict != "good":
            warning = f"An earlier part, {_short(verdict.id)}, has got the verdict {verdict.verdict.upper()} late"
            self._late.append((time.monotonic(), f"{warning}: {verdict.error}" if verdict.error else f"{warning}."))

    def _warnings(self, overtaken: list[Path]) -> list[str]:
        """`overtaken` are the incomplete files that came before the present part."""
        folder = self._station.folder
        warnings = [
            self._wrongly_learnt(),
            folder.missing.message or folder.unreadable.message,
            f"An earlier frame is waiting, damaged or half written: {_named(overtaken)}." if overtaken else "",
            *(warning for noted, warning in list(self._late) if time.monotonic() - noted < LATE_SECONDS),
            self._station.bundle.warning,
            self._rejects.fault.message,
        ]
        return [printable(warning) for warning in warnings if warning]

    def _wrongly_learnt(self) -> str:
        """Returns a warning if the model in use was taught parts as good that are now marked as really bad."""
        marks = self._log.marks(sorted(self._models.learnt))
        numbers = [number for number, mark in marks.items() if mark == "right"]
        if not numbers:
            return ""
        ids = [entry.verdict.id for entry in self._log.entries(f"number {IN_LIST}", numbers)]
        steps = self._models.steps_to_forget(numbers)
        remedy = "Serve a bundle from before that update"
        if steps:
            remedy = "Undo the last update" if steps == 1 else f"Undo the last {steps} updates"
        return f"Learnt as good, but marked really bad: {_named(ids)}. Such parts may pass. {remedy}, or mend the mark."

    def _alarm(self, present: _Present, overdue: dict[Path, float]) -> dict[str, str] | None:
        seconds = time.monotonic() - present.since
        cause = self._station.log_fault.message or present.refusal
        if cause:
            return {"title": "No verdict", "cause": printable(cause)}
        waiting = [file for file, arrived in overdue.items() if arrived >= present.arrived]
        if waiting:
            return {"title": "Frame waiting", "cause": f"No verdict yet, damaged or half written: {_named(waiting)}."}
        if seconds > self._idle:
            return {"title": "No frames", "cause": f"No part has come for {_duration(seconds)}."}
        return None

    def _describe_present(self, present: _Present, seen: int) -> dict[str, Any] | None:
        if not present.judged:
            return None
        entries = present.judged.entries
        verdicts = [entry.verdict for entry in entries]
        overall = worst(verdicts)
        number = entries[-1].number
        described = _describe_verdict(number, overall) | {"age": _duration(time.monotonic() - present.since)}
        if number == seen:
            return described
        with self._drawing:
            if present.pictures is None:
                boxes = [box for verdict in verdicts for box in verdict.boxes]
                image = present.judged.part.image
                present.pictures = _pictures(self._station.bundle, image, boxes, overall, PRESENT_SIDE)
        return described | {"pictures": present.pictures}

    def _trend(self, family: list[str]) -> list[Any]:
        """Returns the latest parts' scores, each with its threshold and verdict, the oldest first."""
        return self._log.execute(
            "SELECT score, threshold, verdict FROM verdicts WHERE number > ? AND is_overall AND verdict != 'error' "
            f"AND threshold IS NOT NULL AND model {IN_LIST} ORDER BY number DESC LIMIT ?",
            self._log.last_number() - _TREND_AMONG,
            family,
            TREND,
        )[::-1]

    def _describe(self, reject: Reject) -> dict[str, Any]:
        is_learnt = reject.number in self._models.learnt
        return _describe_verdict(reject.number, reject.verdict) | {"mark": reject.mark, "is_learnt": is_learnt}

    def _describe_update(self) -> dict[str, Any]:
        attempt = self._updater.attempt
        last = next(reversed(self._models.updates), None)
        return {
            "obstacle": self._updater.obstacle,
            "false_alarms": len(self._updater.false_alarms()),
            "last": {"model": last.model, "time": last.time, "learnt": len(last.learnt)} if last else None,
            "attempt": self._describe_attempt(attempt) if attempt else None,
        }

    def _describe_attempt(self, attempt: Attempt) -> dict[str, Any]:
        state = attempt.state
        if state in ("ready", "suspect") and self._updater.is_outdated(attempt):
            state = "outdated"
        described: dict[str, Any] = {"id": attempt.id, "state": state, "refusal": attempt.refusal}
        described["age"] = _duration(time.monotonic() - attempt.begun)
        proposal = attempt.proposal
        if proposal:
            described["figures"] = proposal.figures
            described["lost"] = proposal.lost
            described["suspects"] = [self._describe(one) | {"reason": reason} for one, reason in proposal.suspects]
            described["changes"] = [
                self._describe(change.reject) | {"before": change.before, "after": change.after}
                for change in proposal.changes
            ]
        return described


def _describe_verdict(number: int, verdict: Verdict) -> dict[str, Any]:
    fields = Judgement.of(verdict).model_dump()
    # A watched file's name may hold bytes that are not UTF-8.
    return fields | {"number": number, "id": storable_text(verdict.id), "error": storable_text(verdict.error)}


def _short(part: Path | str) -> str:
    """Returns a serial number as it is, and a watched file's name with only its folder."""
    path = Path(part)
    return printable(f"{path.parent.name}/{path.name}" if path.is_absolute() else str(part))


def _named(parts: Sequence[Path | str]) -> str:
    names = ", ".join(map(_short, parts[:MOST_NAMED]))
    return f"{names} and {len(parts) - MOST_NAMED:,} more" if len(parts) > MOST_NAMED else names


def _pictures(
    bundle: Bundle, content: bytes | None, boxes: Sequence[Box], verdict: Verdict, side: int
) -> dict[str, str]:
    """Returns data URLs of an image with its boxes, and of the good part that is most like the verdict's pixels."""
    try:
        image = bundle.open(content)
    except Exception:  # its verdict says what is wrong with it
        return {}
    pictures = {"part": _data_url(with_boxes(image, boxes, _fitted(image, side)))}
    similar = most_similar_good(bundle, verdict, image.size)
    if similar:
        pictures["similar"] = _data_url(similar.resize(_fitted(similar, side)))
    return pictures


def _fitted(image: Image.Image, side: int) -> tuple[int, int]:
    scale = side / max(image.size)
    return max(1, round(scale * image.width)), max(1, round(scale * image.height))


def _data_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
