"""pytorch-ood's detectors, fed from the shared backbone and its cache."""

import oodbench

_CLASSES = {
    "logits": "EnergyBased Entropy GEN KLMatching MaxLogit MaxSoftmax OpenMax TemperatureScaling",
    "features": "DICE FDBD GMM KNN LTS Mahalanobis NCI NNGuide PNML RMD SHE ViM",
    "maps": "ASH Gram MultiMahalanobis RankFeat ReAct SCALE VRA",
    "gradients": "GradNorm GradUncertainty MahalanobisODIN NACUE ODIN",
}


@oodbench.hookimpl
def oodbench_detectors() -> dict[str, str]:
    return {
        f"pytorch_ood_{name.lower()}": f"oodbench_pytorch_ood.{module}:{name}"
        for module, names in _CLASSES.items()
        for name in names.split()
    }
