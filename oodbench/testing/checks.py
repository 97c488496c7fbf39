"""`oodbench check`: fits a detector on the easy problem, and tries each promise of the contract."""

import dataclasses
import inspect
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oodbench.contract.detector import Detector
from oodbench.contract.fitting import Training
from oodbench.contract.members import all_needs
from oodbench.engine.fitted import Fitted
from oodbench.engine.seeding import seeded
from oodbench.errors import Skip, describe
from oodbench.protocol import layers
from oodbench.protocol.members import with_members_built
from oodbench.protocol.validation import build
from oodbench.registry import Registry
from oodbench.testing import promises
from oodbench.testing.under_test import DetectorUnderTest

SHORT_TRAINING = {"steps": 60, "batch_size": 16, "validations": 2}
ADVICE_ON_ERRORS: dict[Callable[[DetectorUnderTest], str], str] = {
    promises.batch_sizes: " A batch may hold a single sample: give squeeze a dimension.",
    promises.finite_scores: " Return one finite number for each sample, as a tensor of shape (len(batch),).",
    promises.save_and_load: " Build modules in setup, with shapes that do not depend on the fit.",
}


@dataclass(frozen=True)
class Finding:
    """The outcome of one check.

    Attributes:
        check: Its name, such as "batch sizes".
        problem: What is wrong and what to change. Empty if the check passed.

    Example:
        >>> oodbench.testing.Finding("order").passed
        True
    """

    check: str
    problem: str = ""

    @property
    def passed(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problem


def check(
    detector: str | Detector | type[Detector],
    params: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> list[Finding]:
    """Tries each promise of the contract on a detector. It stops early if the detector cannot fit or score.

    Args:
        detector: A registered name, a class or an instance. A name or a class is built with short training and its
            `check_params`, and so is each member that is given by name.
        params: Values of its parameters, by dotted key, which go over those.
        plugins: Plugin files in which to look for names.

    Returns:
        A finding for each check that was made.

    Example:
        >>> findings = oodbench.testing.check("knn", {"k": 3})
        >>> all(finding.passed for finding in findings)
        True
    """
    registry = Registry(plugins)
    given = registry.load("detectors", detector) if isinstance(detector, str) else detector
    prototype = with_members_built(_build(given, params or {}), "params", registry, Path(), presets=_small_settings)
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as folder, seeded(0):
        subject = _on_suitable_input(prototype, Path(folder))
        for promise in promises.PROMISES:
            finding = Finding(promise.__name__.replace("_", " "), _try(promise, subject))
            findings.append(finding)
            if promise in promises.ESSENTIAL and not finding.passed:
                break
    return findings


def assert_conforms(
    detector: str | Detector | type[Detector],
    params: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> None:
    """Runs `check`, and fails the calling test with all that it found.

    Args:
        detector: A registered name, a class or an instance.
        params: Values of its parameters, by dotted key.
        plugins: Plugin files in which to look for names.

    Raises:
        AssertionError: With a line for each check that failed.

    Example:
        >>> oodbench.testing.assert_conforms("energy")
    """
    __tracebackhide__ = True
    failed = [finding for finding in check(detector, params, plugins) if not finding.passed]
    if failed:
        raise AssertionError("\n".join(f"{finding.check}: {finding.problem}" for finding in failed))


def _small_settings(cls: type[Detector]) -> Mapping[str, Any]:
    """Returns the parameters with which a class fits the easy problem quickly."""
    trainings = [field.name for field in dataclasses.fields(cls) if isinstance(field.default, Training)]
    return layers.merge(dict.fromkeys(trainings, SHORT_TRAINING), cls.check_params)


def _build(given: Detector | type[Detector], params: Mapping[str, Any]) -> Detector:
    settings = {} if isinstance(given, Detector) else _small_settings(given)
    for key, value in params.items():
        settings = layers.merge(settings, layers.nest(key, value))
    if not isinstance(given, Detector):
        return build(given, settings, "params", Path())
    return build(type(given), settings, "params", Path(), given) if settings else given


def _on_suitable_input(prototype: Detector, folder: Path) -> DetectorUnderTest:
    """Returns the detector on the first kind of input that the detector does not skip."""
    for kind in ["sequence"] if "sequences" in all_needs(prototype) else ["image", "grey"]:
        subject = DetectorUnderTest(prototype, folder / kind, kind)
        with suppress(Exception):  # a mistake is reported by the first check
            subject.set_up()
            return subject
    return subject


def _try(promise: Callable[[DetectorUnderTest], str], subject: DetectorUnderTest) -> str:
    """Returns what the promise found, or the error that it ran into."""
    try:
        return promise(subject)
    except Skip as reason:
        return f"It skips the check's problem ({reason}). Give it `check_params` that suit 32×32 images."
    except Exception as error:
        return f"{describe(error)}{_place_in_detector(error)}.{ADVICE_ON_ERRORS.get(promise, '')}"


def _place_in_detector(error: Exception) -> str:
    """Returns in which method and line of the detector's own code the error came about, if it did."""
    ours = (inspect.getfile(Fitted), inspect.getfile(DetectorUnderTest))
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename not in ours and frame.name in ("setup", "fit", "calibrate", "score"):
            return f" in {frame.name} ({Path(frame.filename).name}, line {frame.lineno})"
    return ""
