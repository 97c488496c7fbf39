"""Whether a bundle can be updated, as far as that is known before any image is read."""

from oodbench.contract.members import all_access
from oodbench.errors import InputError
from oodbench.line.judging.bundle import Bundle
from oodbench.line.upkeep.new_images import NewImages, no_samples
from oodbench.line.upkeep.new_threshold import check_rule_applies, choose_source


def check_can_learn(old: Bundle, has_good: bool, has_bad: bool) -> None:
    """Raises an error unless the detector can be extended by such images."""
    name = old.record.name
    fitted = old.fitted  # an ONNX file refuses here
    if (has_good or has_bad) and not fitted.can_extend:
        raise InputError(
            f"{name} cannot be updated: its method cannot learn from new images without the original data. Add them to "
            "the data, and run and export again. --calibrate-on alone sets a new --false-alarm threshold."
        )
    if has_bad and "outliers" not in all_access(fitted.detector):
        raise InputError(f"--bad: {name} learns from good images alone. `oodbench evaluate` measures it on bad ones.")


def check_can_learn_false_alarms(old: Bundle) -> None:
    """Raises the error that an update with good images alone would, whichever they are."""
    check_can_learn(old, has_good=True, has_bad=False)
    check_rule_applies(old, has_calibration=False)
    none = no_samples(old)
    choose_source(old, NewImages(good=none, bad=none, calibration=none, known_bad=none, given=[]))
