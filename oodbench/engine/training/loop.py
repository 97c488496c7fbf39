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
from oodbench.engine.pieces import Pieces
from oodbench.engine.seeding import seed_torch
from oodbench.engine.state import below, prefixed, read_tensors, write_tensors
from oodbench.engine.training import optimizers
from oodbench.engine.training.ddp import Rank
from oodbench.engine.training.schedule import batch_indices, learning_rate
from oodbench.errors import Diverged

LOG_EVERY = 25  # steps; the only times, validation aside, at which the host waits for the device
CHECKPOINT_SECONDS = 60
_PRECISIONS: dict[str, Any] = {"float32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}

Loss = Callable[..., Tensor | Mapping[str, Tensor]]
Validate = Callable[[], float]
Watch = Callable[[Mapping[str, float]], None]


@dataclass
class History:
    """How far a training has come. It is stored in each checkpoint."""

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
        self.model = model
        self.loss = loss

    def forward(self, *indices: Tensor) -> Mapping[str, Tensor]:
        result = self.loss(*indices)
        return {"loss": result} if isinstance(result, Tensor) else result


class Loop:
    """Trains one model. `counts` gives the size of each pool of samples, and `loss` gets indices into each."""

    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        counts: tuple[int, ...],
        training: Training,
        accelerator: Accelerator,
        seed: int,
        rank: Rank | None = None,
    ) -> None:
        from lightning_fabric import Fabric

        if min(counts) < 1:
            raise ValueError("there are no samples to train on")
        logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
        self.model = accelerator.place(model)
        self.counts = counts
        self.training = training
        self.seed = seed
        self.rank = rank or Rank()
        self.per_pool = max(1, min(training.batch_size // len(counts), max(counts)))  # samples in each step
        self.per_pool += -self.per_pool % self.rank.size  # so that every process gets as many
        self.steps = training.steps or math.ceil(training.epochs * sum(counts) / (self.per_pool * len(counts)))
        precision = accelerator.precision if training.mixed_precision else "float32"
        self.fabric = Fabric(
            accelerator=accelerator.device.type,
            devices=[accelerator.device.index] if accelerator.device.type == "cuda" else 1,
            precision=_PRECISIONS[precision],
            **self.rank.fabric_options(),
        )
        if self.rank.size > 1:
            self.fabric.launch()
        # Fabric cannot clip gradients that a fused optimiser unscales itself.
        may_fuse = precision != "fp16" and accelerator.device.type != "mps"
        self.optimizer = optimizers.make_optimizer(model, training, may_fuse)
        self.objective, self.stepper = self.fabric.setup(_Objective(model, loss), self.optimizer)
        self.average = _copy(model) if training.ema else {}
        self.pieces = Pieces(enabled=not accelerator.compile)
        self.best: dict[str, Tensor] = {}
        self.history = History(settings=repr([training, counts]))

    def run(
        self,
        validate: Validate | None,
        watch: Watch | None,
        checkpoint: Path,
        description: str,
    ) -> History:
        """Trains to the end, from the checkpoint if there is one, and leaves the best weights in the model."""
        self._resume(checkpoint)
        history = self.history
        count = self.training.validations
        validation_steps = {math.ceil(self.steps * number / count) for number in range(1, count + 1)}
        started = time.monotonic() - history.seconds
        last_saved = time.monotonic()
        unlogged: list[Mapping[str, Tensor]] = []
        with progress.task(description, self.steps, history.step) as advance:
            while not history.finished:
                unlogged.append(self._step())
                advance(1)
                validates = history.step in validation_steps
                if history.step % LOG_EVERY and not validates:
                    continue
                if self.rank.leads:
                    self._review(unlogged, watch, validate, validates)
                unlogged.clear()
                history.seconds = time.monotonic() - started
                history.finished = self.fabric.broadcast(history.finished or history.step == self.steps)
                if self.rank.leads and (history.finished or time.monotonic() - last_saved > CHECKPOINT_SECONDS):
                    self._save(checkpoint)
                    last_saved = time.monotonic()
        self.model.load_state_dict(self.best or self.model.state_dict())
        self.model.zero_grad()
        self.model.eval()
        return history

    def _review(
        self, unlogged: list[Mapping[str, Tensor]], watch: Watch | None, validate: Validate | None, validates: bool
    ) -> None:
        """Logs the latest steps and, if it is time, validates. Training ends if either finds that it has diverged."""
        try:
            self._log(unlogged, watch)
            if validates:
                self._validate(validate)
        except Diverged as error:
            self._stop(error)

    def _step(self) -> Mapping[str, Tensor]:
        """Takes one step, and returns the values to log."""
        step = self.history.step
        training = self.training
        process = self.rank.index
        seed = np.random.SeedSequence([self.seed, step]).generate_state(process + 1)[process]
        seed_torch(int(seed), self.fabric.device)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(training, step, self.steps)
        if not self.model.training:
            self.model.train()
        indices = [batch_indices(count, self.per_pool, step, self.seed, pool) for pool, count in enumerate(self.counts)]
        with torch.enable_grad(), self.pieces.of("a step"):
            values = self.objective(*(pool.chunk(self.rank.size)[process] for pool in indices))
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

    def _log(self, window: list[Mapping[str, Tensor]], watch: Watch | None) -> None:
        means = {name: torch.stack([values[name] for values in window]).float().mean().item() for name in window[0]}
        self.history.log.append({"step": self.history.step, "lr": self.optimizer.param_groups[0]["lr"], **means})
        if not math.isfinite(means["loss"]):
            raise Diverged("the loss is not finite")
        if watch:
            watch(means)

    def _validate(self, validate: Validate | None) -> None:
        """Keeps the weights if they are at least as good as the best so far. Without `validate`, the latest are."""
        history = self.history
        with self._weights_to_keep():
            if not all(tensor.isfinite().all() for tensor in self.model.parameters()):
                raise Diverged("the weights are not finite")
            value = None if validate is None else self._validation_value(validate)
            if value is None or history.best_value is None or value > history.best_value:
                history.stale = 0
            else:
                history.stale += 1
            is_tie = value == history.best_value
            if history.stale == 0 or is_tie:
                self.best = _copy(self.model)
                history.best_step = history.step
                history.best_value = value
        history.finished = history.stale >= (self.training.patience or math.inf)

    def _validation_value(self, validate: Validate) -> float:
        with torch.no_grad():
            value = float(validate())
        self.history.log[-1]["validation"] = value
        if not math.isfinite(value):
            raise Diverged("the validation result is not finite")
        return value

    @contextmanager
    def _weights_to_keep(self) -> Iterator[None]:
        """Inside, the model is in evaluation mode, and has the averaged weights if there are any."""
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
            fp16_scaler = self.fabric.strategy.precision.state_dict()
            tensors |= prefixed("scaler", {name: torch.tensor(value) for name, value in fp16_scaler.items()})
            tensors |= optimizers.state_as_tensors(self.optimizer)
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
        stored = read_tensors(checkpoint)
        if not stored:
            return
        tensors, about = stored
        if not self._starts_as(History(**about)):
            progress.say("  the loss has changed since the checkpoint, so training starts again")
            self.pieces = Pieces(self.pieces.enabled)  # the first step is measured anew, as in an unbroken run
            return
        self.history = History(**about)
        self.best = below("best", tensors)
        if self.history.finished:
            return
        progress.say(f"  resuming from step {self.history.step:,}")
        self.model.load_state_dict(below("model", tensors))
        for name, tensor in below("average", tensors).items():
            self.average[name].copy_(tensor)
        fp16_scaler = below("scaler", tensors)
        if fp16_scaler:
            self.fabric.strategy.precision.load_state_dict({name: value.item() for name, value in fp16_scaler.items()})
        optimizers.load_state(self.optimizer, tensors)


def _copy(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}
