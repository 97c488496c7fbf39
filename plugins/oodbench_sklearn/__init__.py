"""scikit-learn's outlier detectors, on any features. It fits them, and they are kept and scored as tensors."""

import oodbench


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        "isolation_forest": "oodbench_sklearn.forest:IsolationForest",
        "local_outlier_factor": "oodbench_sklearn.density:LocalOutlierFactor",
        "one_class_svm": "oodbench_sklearn.density:OneClassSvm",
    }
