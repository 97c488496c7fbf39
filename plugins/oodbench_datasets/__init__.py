"""Public data sets, and the file formats of genomes."""

import oodbench


@oodbench.hookimpl
def oodbench_datasets() -> dict[str, str]:
    return {
        "cifar10": "oodbench_datasets.catalogue:CIFAR10",
        "cifar100": "oodbench_datasets.catalogue:CIFAR100",
        "svhn": "oodbench_datasets.catalogue:SVHN",
        "mnist": "oodbench_datasets.catalogue:MNIST",
        "fashion_mnist": "oodbench_datasets.catalogue:FASHION_MNIST",
        "dtd": "oodbench_datasets.catalogue:DTD",
        "places365": "oodbench_datasets.catalogue:PLACES365",
        "stl10": "oodbench_datasets.catalogue:STL10",
        "food101": "oodbench_datasets.catalogue:FOOD101",
        "miniplaces": "oodbench_datasets.catalogue:MINIPLACES",
        "tiny_imagenet": "oodbench_datasets.catalogue:TINY_IMAGENET",
        "imagenet_sample": "oodbench_datasets.catalogue:IMAGENET_SAMPLE",
        "dtd_256": "oodbench_datasets.catalogue:DTD_256",
        "clinc150": "oodbench_datasets.clinc:CLINC150",
        "digits": "oodbench_datasets.digits:DIGITS",
        "inkjet_prints": "oodbench_datasets.inkjet:INKJET_PRINTS",
    }


@oodbench.hookimpl
def oodbench_formats() -> dict[str, str]:
    fasta = dict.fromkeys((".fa", ".fasta", ".fna"), "oodbench_datasets.genome:read_fasta")
    return {".tfrecord": "oodbench_datasets.genome:read_tfrecords", **fasta}


@oodbench.hookimpl
def oodbench_kinds() -> dict[str, str]:
    return {"sequence": "oodbench_datasets.sequences:Sequences"}
