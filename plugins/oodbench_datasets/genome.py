"""DNA reads: the TFRecords of Ren et al.'s genomics OOD benchmark, and FASTA."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import oodbench

_BASES = bytes.maketrans(b"0123", b"ACGT")


def read_tfrecords(path: Path) -> oodbench.Records:
    """Reads the benchmark's records, in which `x` holds the bases as digits between spaces, and `y` the class."""
    from tfrecord.reader import tfrecord_loader

    files = _files(path, (".tfrecord",))
    reads = []
    labels = []
    for file in files:
        try:
            for example in tfrecord_loader(str(file), None, {"x": "byte", "y": "int"}):
                reads.append(bytes(example["x"]).translate(_BASES, b" ").decode("ascii"))
                labels.append(int(example["y"][0]))
        except Exception as error:
            raise oodbench.InputError(f"{file} is cut short, or is not a TFRecord of x and y ({error}).") from error
    classes, indices = np.unique(labels, return_inverse=True)
    return oodbench.Records(reads, None, indices, [str(name) for name in classes], files)


def read_fasta(path: Path) -> oodbench.Records:
    """Reads each FASTA record as one sample. In a folder, each file is one class, named as the file is."""
    files = _files(path, (".fa", ".fasta", ".fna"))
    reads = []
    ids = []
    labels = []
    for label, file in enumerate(files):
        before, *records = ("\n" + file.read_text("utf-8-sig")).split("\n>")
        if before.strip() or not records:
            raise oodbench.InputError(f"{file} is not FASTA: it should start with a line that begins with '>'.")
        for record in records:
            header, _, sequence = record.partition("\n")
            reads.append("".join(sequence.split()))
            ids.append(f"{file.name}:{header.strip()}")
            labels.append(label)
    return oodbench.Records(reads, ids, labels if path.is_dir() else None, [file.stem for file in files], files)


def _files(path: Path, suffixes: Sequence[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith("."))
