"""Says where in a protocol an error comes from."""

from collections.abc import Iterator
from contextlib import contextmanager

from oodbench.errors import InputError, describe


@contextmanager
def blaming(place: str, errors: type[Exception] = InputError) -> Iterator[None]:
    """Raises these errors again as an `InputError` that starts with `place`, which is a key or a file."""
    try:
        yield
    except errors as error:
        message = str(error) if isinstance(error, InputError) else describe(error)
        raise InputError(f"{place}: {message}") from error
