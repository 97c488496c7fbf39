"""What runs in ultralytics' process."""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

import oodbench

LEAST_CONFIDENCE = 0.01  # low, so that mAP sees the whole curve
_SERVICES = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")
_LOOK_UPS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")


def start() -> None:
    """Turns off analytics and loggers. Should a later release still reach out, Python refuses the call."""
    import torch

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LOOK_UPS and not (event == "socket.connect" and isinstance(arguments[1], str | bytes)):
            raise OSError("the locator's process may not use the network")

    threads = torch.get_num_threads()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.addaudithook(refuse)
    from ultralytics import settings
    from ultralytics.utils import torch_utils

    settings.update({name: False for name in _SERVICES if name in settings})
    torch_utils.NUM_THREADS = threads  # its own choice leaves one core idle


def train(start: str, scratch: Path, settings: dict[str, Any]) -> Path:
    from ultralytics import YOLO

    model = YOLO(start)
    fixed = {"amp": False, "plots": False, "workers": 0, "cache": "ram", "verbose": False}  # amp's check downloads
    model.train(data=str(scratch / "data.yaml"), project=str(scratch), name="run", **fixed, **settings)
    return Path(model.trainer.best)


def convert(weights: Path, features: list[str] | None, folder: Path) -> None:
    """Converts a checkpoint to safetensors and JSON. With `features`, its classes are matched to them by name."""
    from safetensors.torch import save_file
    from ultralytics import YOLO

    model = YOLO(str(weights)).model.float()
    scale = model.yaml.get("scale") or ""
    classes = [_plain(name) for name in model.names.values()]
    order = list(range(len(classes)))
    if features is not None and not len(features) == len(classes) == 1:
        names = [_plain(name) for name in features]
        missing = [name for name in names if name not in classes]
        if missing:
            raise oodbench.InputError(f"{weights.name} has no class '{missing[0]}'; it has {', '.join(classes[:20])}.")
        order = [names.index(name) if name in names else -1 for name in classes]
    state = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    for candidate in dict.fromkeys([*scale, *"nsmlx"]):
        shapes = {name: tensor.shape for name, tensor in _network(candidate, len(order)).state_dict().items()}
        if shapes == {name: tensor.shape for name, tensor in state.items()}:
            save_file(state, folder / "weights.safetensors")
            (folder / "model.json").write_text(json.dumps({"scale": candidate, "features": order}))
            return
    raise oodbench.InputError(f"{weights.name} is not a YOLOv8 detection model.")


def detect(folder: Path, device: str, pixels: np.ndarray) -> np.ndarray:
    import torch
    from ultralytics.utils.nms import non_max_suppression

    network, features = _load(folder, device)
    height, width = pixels.shape[:2]
    top = -height % 32 // 2
    left = -width % 32 // 2
    padded = np.pad(pixels, ((top, -height % 32 - top), (left, -width % 32 - left), (0, 0)), constant_values=114)
    with torch.no_grad():
        raw = network(torch.from_numpy(padded).permute(2, 0, 1)[None].to(device) / 255)
    found = non_max_suppression(raw, LEAST_CONFIDENCE, 0.7, max_time_img=60)[0].cpu().numpy()
    boxes = ((found[:, :4] - [left, top] * 2) / ([width, height] * 2)).clip(0, 1)
    rows = np.column_stack([features[found[:, 5].astype(int)], boxes, found[:, 4]])
    return rows[rows[:, 0] >= 0]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _network(scale: str, classes: int) -> Any:
    """Builds it from ultralytics' own description. Parts of one are evaluated as code, so none is ever stored."""
    from ultralytics.nn.tasks import DetectionModel

    if scale not in tuple("nsmlx"):
        raise oodbench.InputError(f"YOLOv8 has no scale '{scale}'.")
    return DetectionModel(f"yolov8{scale}.yaml", nc=classes, verbose=False)


@functools.cache
def _load(folder: Path, device: str) -> tuple[Any, np.ndarray]:
    from safetensors.torch import load_file

    about = json.loads((folder / "model.json").read_bytes())
    network = _network(about["scale"], len(about["features"]))
    network.load_state_dict(load_file(folder / "weights.safetensors"))
    return network.eval().fuse(verbose=False).to(device), np.array(about["features"])
