"""The one guard against replacing a file: every command asks it before it does any work."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from oodbench.errors import InputError


@dataclass(frozen=True)
class OutputType:
    """A type of file that oodbench writes, and so may write again."""

    name: str  # as it reads after "is not", such as "a bundle"
    is_ours: Callable[[Path], bool]  # asked only of a file that exists

    def matches(self, path: Path) -> bool:
        """Returns whether there is a file of this type at the path."""
        return path.is_file() and self.is_ours(path)

    def may_replace(self, path: Path) -> bool:
        """Returns whether the path is free, or holds a file of this type."""
        return not path.exists() or self.matches(path)


def starts_with(text: str) -> Callable[[Path], bool]:
    """Returns an `is_ours` for the files that begin with this text, whichever line ends they have."""
    mark = text.replace("\r\n", "\n")

    def has_mark(file: Path) -> bool:
        with file.open(encoding="utf-8", errors="replace") as content:
            return content.read(len(mark)) == mark

    return has_mark


def check_output(
    target: Path, replaces: OutputType | None = None, inputs: Iterable[str | Path | None] = (), option: str = "--out"
) -> None:
    """Refuses a target that would replace something of the user's.

    Args:
        target: Where the command is about to write.
        replaces: The only type of file that may be there already. None allows any.
        inputs: What the command reads. The target may be none of these, under any spelling or link.
        option: The option that named the target, for the message.
    """
    if not target.exists():
        return
    for given in filter(None, inputs):
        if Path(given).exists() and target.samefile(given):
            raise InputError(f"{option} {target} is also an input of this command. Choose another name.")
    if replaces and not replaces.matches(target):
        raise InputError(f"{target} exists and is not {replaces.name}. Move it, or choose another {option}.")
