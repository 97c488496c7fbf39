"""DNA reads from FASTA files and TFRecords."""

import pytest

import oodbench
from oodbench.protocol.schema import Input
from tests.data.sources.support import fetch


def test_genome_formats(tmp_path):
    from tfrecord.writer import TFRecordWriter

    writer = TFRecordWriter("reads.tfrecord")
    for x, y in ((b"0 1 2 3", 11), (b"3 3 0 1", 2)):
        writer.write({"x": (x, "byte"), "y": (y, "int"), "z": (b"origin", "byte")})
    writer.close()
    (tmp_path / "reads.fasta").write_bytes(b">one\r\nAC\r\ngt\r\n\r\n>two\r\nTTACGG\r\n")
    spec = Input(kind="sequence", size=4)
    for path in ("reads.fasta", "reads.tfrecord"):
        assert (samples := fetch(tmp_path, spec, path=path)).read().tolist() == [[0, 1, 2, 3], [3, 3, 0, 1]]
    assert [samples.classes[label] for label in samples.labels] == ["11", "2"]
    (tmp_path / "cut.tfrecord").write_bytes((tmp_path / "reads.tfrecord").read_bytes()[:-9])
    (tmp_path / "n.fa").write_text(">read\nACNT\n")
    for path, message in (("cut.tfrecord", "cut short"), ("n.fa", "n.fa:read cannot be read.*'N'")):
        with pytest.raises(oodbench.InputError, match=message):
            fetch(tmp_path, spec, path=path)


def test_real_genome_sample(tmp_path, real_data):
    samples = fetch(tmp_path, Input(kind="sequence", size=250), path=str(real_data / "genomics_ood/before_2011_in_tr"))
    assert (samples.read().shape, samples.read().max(), len(samples.classes)) == ((1001, 250), 3, 10)
