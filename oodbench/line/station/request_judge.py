"""Judges the server's requests, and puts each verdict on record before it is answered."""

import hashlib
import uuid
from collections.abc import Mapping

from fastapi import HTTPException

from oodbench import progress
from oodbench.errors import InputError, describe, suggest
from oodbench.line import clock
from oodbench.line.judging.decoding import indices_of, is_valid_box
from oodbench.line.judging.inputs import Part
from oodbench.line.judging.variants import known_variant
from oodbench.line.judging.verdict import Verdict
from oodbench.line.station.answers import Answer, answer_of
from oodbench.line.station.log import Entry, VerdictLog
from oodbench.line.station.station import JudgedPart, Station, record_model
from oodbench.line.station.uploads import Refusal, Upload, check_is_image

LONGEST_TEXT = 200  # characters of an id or another parameter
PARAMETERS = ("id", "feature", "template", "box", "variant")
_NO_FILE = "the request"  # stands for the name of a file that came without one


class RequestJudge:
    """Turns uploads into answers. `answer` and `record_refusal` are for one thread at a time."""

    def __init__(self, station: Station, log: VerdictLog, variant: str | None) -> None:
        """`variant` is that of the requests that name none."""
        self._station = station
        self._log = log
        self._variant = variant
        record_model(log, station.bundle)

    def part_of(self, upload: Upload, query: Mapping[str, str | None]) -> Part:
        """Returns the part that a request shows, or raises a `Refusal`. A parameter may be in the query or the form."""
        check_is_image(upload.content)
        for key in (*query, *upload.fields):
            if key not in PARAMETERS:
                shown = key[:LONGEST_TEXT]
                raise Refusal(422, f"There is no parameter '{shown}'.", suggest(shown, PARAMETERS))
        given = {key: _given(key, upload, query) for key in PARAMETERS}
        if any(len(text or "") > LONGEST_TEXT for text in (upload.name, *given.values())):
            raise Refusal(422, f"A parameter or a file's name has at most {LONGEST_TEXT} characters.")
        part_id = given["id"] or upload.name or uuid.uuid4().hex
        box = _parse_box(given["box"])
        variant = given["variant"] or self._variant
        part = Part(upload.content, given["feature"], given["template"], box, upload.name or _NO_FILE, part_id, variant)
        self._check_parameters(part)
        return part

    def record_refusal(self, part: Part, cause: str) -> None:
        """Gives the verdict `error` to the part of a request that was refused."""
        with progress.shown():
            with self._station.turn() as bundle:
                verdict = Verdict(str(part.name), error=cause, id=str(part.id), time=clock.now(), model=bundle.model)
            self._station.announce(JudgedPart(Part(None), self._recorded(part, [verdict])))

    def answer(self, part: Part) -> tuple[Answer, int]:
        """Returns the answer and its status."""
        with progress.shown():
            with self._station.turn() as bundle:
                verdicts = list(bundle.stream([part]))
            entries = self._recorded(part, verdicts)
            self._station.announce(JudgedPart(part, entries))
        answer = answer_of([entry.verdict for entry in entries], has_locator=bundle.decoder.locator is not None)
        is_unscored = answer.score is None and not answer.features
        status = 422 if is_unscored and self._is_unusable(part) else 200
        return answer, status

    def _recorded(self, part: Part, verdicts: list[Verdict]) -> list[Entry]:
        """Returns the verdicts as the log has them. A client that lost its answer and asks again adds none."""
        digest = hashlib.sha256(part.image).hexdigest()
        has_serial_number = part.id != part.name  # a file's name may be the same for every part
        log_fault = self._station.log_fault
        try:
            earlier = self._log.latest(
                len(verdicts), "id = ? AND digest = ? AND model = ?", part.id, digest, verdicts[0].model
            )
            is_repeat = [_gist(entry.verdict) for entry in earlier] == [_gist(verdict) for verdict in verdicts]
            if has_serial_number and is_repeat:
                return earlier
            entries = self._log.add(verdicts, "serve", digest)
        except (OSError, InputError) as error:
            log_fault.begin(f"The log cannot be written ({describe(error)}). No verdict is given until it can.")
            raise HTTPException(507, "The verdict could not be put on record.", {"Retry-After": "1"}) from error
        log_fault.end("The log can be written again.")
        return entries

    def _check_parameters(self, part: Part) -> None:
        missing = self._station.bundle.decoder.missing_in(part)
        if missing:
            raise Refusal(422, f"This bundle must be told these, as query parameters: {', '.join(missing)}.")
        problem = self._station.bundle.decoder.problem
        takes = {"feature": problem.features, "template": problem.templates, "box": problem.boxed}
        for key, is_taken in takes.items():
            if getattr(part, key) is not None and not is_taken:
                raise Refusal(422, f"This bundle takes no {key}.")

    def _is_unusable(self, part: Part) -> bool:
        """Whether the request itself is why there is no score, unlike an image in which a locator finds nothing."""
        bundle = self._station.bundle
        try:
            bundle.open(part.image)
            indices_of(part, bundle.decoder.problem, bundle.decoder.rules)
            if part.variant:
                known_variant(part.variant, bundle.variants)
        except Exception:
            return True
        return part.box is not None and not is_valid_box(part.box)


def refused_part(upload: Upload, query: Mapping[str, str | None]) -> Part | None:
    """Returns the part that a refused request is about, or None if it names none."""
    part_id = _given("id", upload, query) or upload.name
    if not 0 < len(part_id) <= LONGEST_TEXT:
        return None
    return Part(upload.content, name=upload.name[:LONGEST_TEXT] or _NO_FILE, id=part_id)


def _given(key: str, upload: Upload, query: Mapping[str, str | None]) -> str | None:
    return query.get(key) or upload.fields.get(key) or None


def _gist(verdict: Verdict) -> tuple[object, ...]:
    """Returns what must be equal for two verdicts on one image to be the same. Their scores may differ by rounding."""
    return verdict.feature, verdict.variant, verdict.verdict, verdict.error, verdict.boxes, f"{verdict.score:.4g}"


def _parse_box(box: str | None) -> list[float] | None:
    if not box:
        return None
    try:
        return [float(corner) for corner in box.split(",")]
    except ValueError as error:
        raise Refusal(422, "box is four numbers with commas between them.") from error
