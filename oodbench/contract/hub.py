"""Files on the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from oodbench import progress
from oodbench.errors import InputError, describe

_copies: ContextVar[Path | None] = ContextVar("copies", default=None)


@contextmanager
def hub_copies(folder: Path) -> Iterator[None]:
    """Inside, a `HubFile` is first looked for at folder/repo/name."""
    token = _copies.set(folder)
    try:
        yield
    finally:
        _copies.reset(token)


@dataclass(frozen=True)
class HubFile:
    """A file on the Hugging Face hub. A detector or backbone lists those that it reads in `hub_files`.

    Attributes:
        repo: The model's name on the hub.
        name: The file's path within it.
        companions: Patterns of other paths, such as "vocab.*". Those that the model has are downloaded with the file.

    Example:
        >>> weights = oodbench.HubFile("facebook/dinov2-small", "model.safetensors")
        >>> path = weights.fetch()  # doctest: +SKIP
    """

    repo: str
    name: str
    companions: tuple[str, ...] = ()

    def cached(self) -> Path | None:
        """Returns the local copy, or None if there is none."""
        from huggingface_hub import try_to_load_from_cache

        bundled = _copies.get()
        if bundled and (bundled / self.repo / self.name).is_file():
            return bundled / self.repo / self.name
        found = try_to_load_from_cache(self.repo, self.name)
        return Path(found) if isinstance(found, str) else None

    def fetch(self) -> Path:
        """Returns the local copy, which is downloaded if there is none."""
        from huggingface_hub import constants, hf_hub_download, snapshot_download

        url = f"{constants.ENDPOINT}/{self.repo}/resolve/main/{self.name}"
        try:
            copy = self.cached()
            if copy:
                return copy
            progress.say(f"Downloading {url}")
            with quiet_hub():
                if self.companions:  # first, so that they are there if the file is
                    snapshot_download(self.repo, allow_patterns=list(self.companions))
                return Path(hf_hub_download(self.repo, self.name))
        except Exception as error:
            raise InputError(
                f"Cannot get {self.name} of {self.repo} from the Hugging Face hub ({url}: {describe(error)}). Check "
                f"the name, or run `hf download {self.repo}` on a connected machine and point HF_HOME at a copy of "
                "its cache."
            ) from error

    def fetch_all(self) -> dict[str, Path]:
        """Returns the local copies of the file and of its companions, by their paths within the model."""
        copy = self.fetch()
        root = copy.parents[self.name.count("/")]
        companions = sorted(file for pattern in self.companions for file in root.glob(pattern))
        return {file.relative_to(root).as_posix(): file for file in (copy, *companions)}


@contextmanager
def quiet_hub() -> Iterator[None]:
    """Inside, the hub's client sends no usage reports, and draws bars only where oodbench shows its own."""
    from huggingface_hub import constants, utils

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read on import, which may have happened already
    with ExitStack() as afterwards:
        if not progress.is_shown() and not utils.are_progress_bars_disabled():
            utils.disable_progress_bars()
            afterwards.callback(utils.enable_progress_bars)
        yield
