"""The exceptions that carry a message for the user."""

import difflib
import errno
from collections.abc import Iterable


class InputError(Exception):
    """A protocol, option or file is wrong. The command line prints the message and exits with status 2.

    Example:
        >>> try:
        ...     oodbench.run("digits", profile="smoek")
        ... except oodbench.InputError as error:
        ...     print(str(error).partition(": ")[2])
        there is no profile 'smoek'. Did you mean 'smoke'?
    """


class Skip(Exception):
    """A detector does not apply to this protocol. Its row shows the reason, and the run still succeeds.

    Example:
        >>> def setup(self):
        ...     if len(self.context.classes) < 2:
        ...         raise oodbench.Skip("it compares classes, and there is only one")
    """


class Diverged(Exception):
    """Training went out of bounds. The training loop stops, and goes back to its best checkpoint.

    Example:
        >>> def watch(means):
        ...     if means["loss"] > 1000:
        ...         raise oodbench.Diverged("the loss has exploded")
    """


def suggest(name: object, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest valid name, or lists them when none is near."""
    known = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    if not known:
        return "There are none to choose from."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else '.'}"


def is_full_disk(error: BaseException | None) -> bool:
    """Tells whether this error, or what caused it, says that there is no room to write."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    return error is not None and is_full_disk(error.__cause__)


def describe(error: BaseException) -> str:
    """Returns the error's message on one line, after its type unless it was written for the user."""
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError | Skip | Diverged) else f"{type(error).__name__}: {text}"
