"""The bodies of the server's answers. Their names and descriptions appear in openapi.json."""

import math
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field

from oodbench.line.judging.verdict import Verdict, worst


class Judgement(BaseModel):
    """The verdict on an image, or on one feature of it."""

    verdict: Literal["good", "review", "bad", "error"]
    score: float | None = Field(description="Higher is more anomalous")
    p_value: float | None = Field(description="About the share of good parts that score as high")
    error: str = Field(description="Why the verdict is `error`")
    warning: str = Field(description="Set while the latest scores are unlike those of the calibration")
    boxes: list[tuple[int, int, int, int]] = Field(description="Left, top, right and bottom, in the image's pixels")
    feature: str
    id: str = Field(description="The part's serial number")
    time: str = Field(description="When it was judged, in UTC")
    model: str = Field(description="The hash of the bundle that judged it")
    resembles: str = Field(description="The known kind of defect that a reject looks like, if any")
    variant: str = Field(description="The product that it was judged as, if the bundle has several")
    threshold: float | None = Field(description="The one that its score was held to")
    prediction: str = Field(description="The class, if the bundle guards a classifier. Trust it if the verdict is good")
    logits: list[float] = Field(description="That classifier's")

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        """Returns a verdict as JSON can hold it, which has no NaN."""
        fields = {name: getattr(verdict, name) for name in cls.model_fields}
        if math.isnan(verdict.score):
            fields |= {"score": None, "p_value": None}
        if math.isnan(verdict.threshold):
            fields["threshold"] = None
        return cls(**fields)


class Answer(Judgement):
    """The verdict on an image. If a locator found several features in it, that of the worst."""

    features: list[Judgement] = Field(description="The verdict on each feature, if the bundle has a locator")


class Health(BaseModel):
    """The state of the server."""

    status: Literal["ok"]
    detector: str
    waiting: int = Field(description="Requests that have arrived whole, and have no answer yet")
    warning: str = Field(description="Of drift, or that the log cannot be written")
    model: str = Field(description="The hash of the bundle that is being served")


def answer_of(verdicts: Sequence[Verdict], has_locator: bool) -> Answer:
    """Returns the answer for the verdicts on one image."""
    features = []
    if has_locator and any(verdict.feature for verdict in verdicts):
        features = [Judgement.of(verdict) for verdict in verdicts]
    overall = Judgement.of(worst(verdicts))
    return Answer(**overall.model_dump(), features=features)
