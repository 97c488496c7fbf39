"""The shared training loop, on Lightning Fabric.

Each step's samples and random numbers follow from the seed and the step's number. A checkpoint therefore needs no
generator state, and a resumed run takes the same steps as an unbroken one.
"""

import copy
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench import progress
from oodbench.contract.fitting import Training
from oodbench.engine.accelerator import Accelerator
from oodbench.engine.seeding import seed_torch
from oodbench.engine.state import below, prefixed, read_tensors, write_tensors
from oodbench.engine.training.ddp import Rank
from oodbench.engine.training.stable_adamw import StableAdamW
from oodbench.errors import Diverged

LOG_EVERY = 25  # steps; the only times, validation aside, at which the host waits for the device
CHECKPOINT_SECONDS = 60
_PRECISIONS: dict[str, Any] = {"float32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}

Loss = Callable[..., Tensor | Mapping[str, Tensor]]


@dataclass
class History:
    step: int = 0
    finished: bool = False
    best_step: int = 0
    best_value: float | None = None
    stale: int = 0  # validations since the best
    seconds: float = 0
    note: str = ""
    settings: str = ""
    first_step: list[float] = field(default_factory=list)  # its loss, and the size of its gradients
    log: list[dict[str, float]] = field(default_factory=list)


class _Objective(nn.Module):
    """The loss as a module, so that Fabric's precision applies to all of it."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *indices: Tensor) -> Mapping[str, Tensor]:
        result = self.loss(*indices)
        return {"loss": result} if isinstance(result, Tensor) else result


class Loop:
    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        counts: tuple[int, ...],
        training: Training,
        accelerator: Accelerator,
        seed: int,
        seat: Rank | None = None,
    ) -> None:
        from lightning_fabric import Fabric

        if min(counts) < 1:
            raise ValueError("there are no samples to train on")
        logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
        self.model, self.counts, self.training, self.seed = accelerator.place(model), counts, training, seed
        self.share = max(1, min(training.batch_size // len(counts), max(counts)))  # of a batch, for each pool
        self.seat = seat or Rank()
        self.share += -self.share % self.seat.size
        self.steps = training.steps or math.ceil(training.epochs * sum(counts) / (self.share * len(counts)))
        precision = accelerator.precision if training.mixed_precision else "float32"
        self.fabric = Fabric(
            accelerator=accelerator.device.type,
            devices=[accelerator.device.index] if accelerator.device.type == "cuda" else 1,
            precision=_PRECISIONS[precision],
            **self.seat.fabric_options(),
        )
        if self.seat.size > 1:
            self.fabric.launch()
        # Fabric cannot clip gradients that a fused optimiser unscales itself.
        self.optimizer = _optimizer(model, training, fused=precision != "fp16" and accelerator.device.type != "mps")
        self.objective, self.stepper = self.fabric.setup(_Objective(model, loss), self.optimizer)
        self.average = _copy(model) if training.ema else {}
        self.best: dict[str, Tensor] = {}
        self.history = History(settings=repr([training, counts]))

    def run(
        self,
        validate: Callable[[], float] | None,
        watch: Callable[[Mapping[str, float]], None] | None,
        checkpoint: Path,
        description: str,
    ) -> History:
        self._resume(checkpoint)
        history = self.history
        checks = {math.ceil(self.steps * (i + 1) / self.training.validations) for i in range(self.training.validations)}
        started = time.monotonic() - history.seconds
        saved = time.monotonic()
        window: list[Mapping[str, Tensor]] = []
        with progress.task(description, self.steps, history.step) as advance:
            while not history.finished:
                window.append(self._step())
                advance(1)
                if history.step % LOG_EVERY and history.step not in checks:
                    continue
                try:
                    if not self.seat.rank:
                        self._log(window, watch)
                    if not self.seat.rank and history.step in checks:
                        self._validate(validate)
                except Diverged as error:
                    self._stop(error)
                window.clear()
                history.seconds = time.monotonic() - started
                history.finished = self.fabric.broadcast(history.finished or history.step == self.steps)
                if not self.seat.rank and (history.finished or time.monotonic() - saved > CHECKPOINT_SECONDS):
                    self._save(checkpoint)
                    saved = time.monotonic()
        self.model.load_state_dict(self.best or self.model.state_dict())
        self.model.zero_grad()
        self.model.eval()
        return history

    def _step(self) -> Mapping[str, Tensor]:
        step, training, rank = self.history.step, self.training, self.seat.rank
        seed = np.random.SeedSequence([self.seed, step]).generate_state(rank + 1)[rank]
        seed_torch(int(seed), self.fabric.device)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(training, step, self.steps)
        if not self.model.training:
            self.model.train()
        indices = [batch_indices(count, self.share, step, self.seed, pool) for pool, count in enumerate(self.counts)]
        with torch.enable_grad():
            values = self.objective(*(pool.chunk(self.seat.size)[rank] for pool in indices))
            self.stepper.zero_grad()
            self.fabric.backward(values["loss"])
        if step == 0:
            gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
            size = sum(float(gradient.abs().sum()) for gradient in gradients)
            self.history.first_step = [values["loss"].item(), size]
        if training.clip:
            self.fabric.clip_gradients(self.objective, self.stepper, max_norm=training.clip, error_if_nonfinite=False)
        self.stepper.step()
        if training.ema:
            self._update_average(min(training.ema, (1 + step) / (10 + step)))
        self.history.step += 1
        return {name: value.detach() for name, value in values.items()}

    @functools.cached_property
    def _live(self) -> Mapping[str, Tensor]:
        return self.model.state_dict()

    def _update_average(self, decay: float) -> None:
        floats = [name for name, tensor in self._live.items() if tensor.is_floating_point()]
        torch._foreach_lerp_([self.average[name] for name in floats], [self._live[name] for name in floats], 1 - decay)
        for name in self._live.keys() - set(floats):
            self.average[name].copy_(self._live[name])

    def _log(self, window: list[Mapping[str, Tensor]], watch: Callable[[Mapping[str, float]], None] | None) -> None:
        means = {name: torch.stack([values[name] for values in window]).float().mean().item() for name in window[0]}
        self.history.log.append({"step": self.history.step, "lr": self.optimizer.param_groups[0]["lr"], **means})
        if not math.isfinite(means["loss"]):
            raise Diverged("the loss is not finite")
        if watch:
            watch(means)

    def _validate(self, validate: Callable[[], float] | None) -> None:
        history = self.history
        with self._weights_to_keep():
            if not all(tensor.isfinite().all() for tensor in self.model.parameters()):
                raise Diverged("the weights are not finite")
            value = None
            if validate:
                with torch.no_grad():
                    history.log[-1]["validation"] = value = float(validate())
                if not math.isfinite(value):
                    raise Diverged("the validation result is not finite")
            if value is None or history.best_value is None or value >= history.best_value:
                self.best = _copy(self.model)
                history.stale = history.stale + 1 if value is not None and value == history.best_value else 0
                history.best_step, history.best_value = history.step, value
            else:
                history.stale += 1
        history.finished = history.stale >= (self.training.patience or math.inf)

    @contextmanager
    def _weights_to_keep(self) -> Iterator[None]:
        self.model.eval()
        live = _copy(self.model) if self.average else {}
        if live:
            self.model.load_state_dict(self.average)
        yield
        if live:
            self.model.load_state_dict(live)

    def _stop(self, error: Diverged) -> None:
        message = f"Training diverged by step {self.history.step:,} of {self.steps:,}: {error}."
        if not self.best:
            raise Diverged(f"{message} There is no earlier checkpoint. Try a lower learning rate.") from error
        self.history.note = f"{message} The best checkpoint, from step {self.history.best_step:,}, is used."
        self.history.finished = True
        progress.say(f"  {self.history.note}")

    def _save(self, checkpoint: Path) -> None:
        tensors = prefixed("best", self.best)
        if not self.history.finished:
            tensors |= prefixed("model", self.model.state_dict()) | prefixed("average", self.average)
            if scaler := self.fabric.strategy.precision.state_dict():  # of fp16
                tensors |= prefixed("scaler", {name: torch.tensor(value) for name, value in scaler.items()})
            for index, state in self.optimizer.state_dict()["state"].items():
                tensors |= prefixed(f"optimizer{index}", state)
        write_tensors(checkpoint, tensors, vars(self.history))

    def _starts_as(self, earlier: History) -> bool:
        """Returns whether the first step is that of the earlier training. A user's loss may read what no key covers.

        The step is taken back afterwards.
        """
        weights = _copy(self.model)
        optimizer = copy.deepcopy(self.optimizer.state_dict())
        scaler = self.fabric.strategy.precision.state_dict()
        self._step()
        tried = self.history
        self.history = History(settings=tried.settings)
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(optimizer)
        self.fabric.strategy.precision.load_state_dict(scaler)
        self.average = weights if self.average else {}
        tolerance = 1e-4 if self.fabric.device.type == "cpu" else 1e-2
        same = tried.settings == earlier.settings
        same = same and np.allclose(tried.first_step, earlier.first_step, rtol=tolerance, atol=0, equal_nan=True)
        return self.fabric.broadcast(bool(same))

    def _resume(self, checkpoint: Path) -> None:
        if not (stored := read_tensors(checkpoint)):
            return
        tensors, about = stored
        if not self._starts_as(History(**about)):
            progress.say("  the loss has changed since the checkpoint, so training starts again")
            return
        self.history = History(**about)
        self.best = below("best", tensors)
        if self.history.finished:
            return
        progress.say(f"  resuming from step {self.history.step:,}")
        self.model.load_state_dict(below("model", tensors))
        for name, tensor in below("average", tensors).items():
            self.average[name].copy_(tensor)
        if scaler := below("scaler", tensors):
            self.fabric.strategy.precision.load_state_dict({name: value.item() for name, value in scaler.items()})
        state = {}
        for index, parameter in enumerate(self.optimizer.param_groups[0]["params"]):
            # A fused optimiser needs each moment laid out in memory as its parameter is.
            if moments := below(f"optimizer{index}", tensors):
                state[index] = {
                    k: torch.empty_like(parameter).copy_(v) if k != "step" else v for k, v in moments.items()
                }
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})


def learning_rate(training: Training, step: int, steps: int) -> float:
    warmup = int(training.warmup * steps)
    if step < warmup:
        return training.lr * (step + 1) / warmup
    if training.schedule == "constant":
        return training.lr
    cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return training.lr * (training.final_lr + (1 - training.final_lr) * cosine)


def batch_indices(count: int, size: int, step: int, seed: int, pool: int) -> Tensor:
    """Returns a slice of an endless run of shuffled epochs."""
    epochs, positions = np.divmod(np.arange(step * size, (step + 1) * size), count)
    parts = [_shuffled(count, seed, pool, int(epoch))[positions[epochs == epoch]] for epoch in np.unique(epochs)]
    return torch.from_numpy(np.concatenate(parts))


@functools.lru_cache(maxsize=8)
def _shuffled(count: int, seed: int, pool: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, pool, epoch]).permutation(count)


def _optimizer(model: nn.Module, training: Training, fused: bool) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if training.optimizer == "sgd":
        return torch.optim.SGD(parameters, training.lr, momentum=0.9, weight_decay=training.weight_decay, nesterov=True)
    if training.optimizer == "stable_adamw":
        return StableAdamW(parameters, training.lr, training.weight_decay)
    return torch.optim.AdamW(parameters, training.lr, weight_decay=training.weight_decay, fused=fused or None)


def _copy(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}
