"""Runs a model of tokens on a batch of sentences, so that each pays for little more than its own length."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

_MOST_PADDING = 32  # tokens in one pass. They cost about as much as another pass would
_MOST_TOKENS = 8192  # in one pass, which bounds its memory


def sentences_in(inputs: Tensor) -> list[str]:
    """Returns the sentences in a batch of the kind `text`. The random inputs on which a network is tried give some."""
    rows = (inputs.detach().flatten(1) * 256).clamp(0, 255).to(torch.uint8).cpu().numpy()
    return [row.tobytes().partition(b"\0")[0].decode(errors="ignore") for row in rows]


def of_similar_length(lengths: Sequence[int], most_padding: int) -> Iterator[list[int]]:
    """Yields the positions in groups, each of which needs at most this much padding in all."""
    group: list[int] = []
    padding = 0
    for position in sorted(range(len(lengths)), key=lambda position: -lengths[position]):
        if group:
            longest = lengths[group[0]]
            padding += longest - lengths[position]
            if padding > most_padding or (len(group) + 1) * longest > _MOST_TOKENS:
                yield group
                group = []
                padding = 0
        group.append(position)
    yield group


class SentenceReader(nn.Module):
    """Maps a batch of the kind `text` to one vector for each sentence.

    Args:
        model: Maps `input_ids` and `attention_mask`, padded on the right, to those vectors.
        tokenizer: transformers' tokenizer.
        max_tokens: Where a longer sentence is cut.
        padding_id: The token that pads. Without one, each sentence has a pass of its own.
        prompt: Is put before each sentence.
        lower_case: Whether sentences are put in lower case first.
    """

    def __init__(
        self,
        model: nn.Module,
        tokenizer: Any,
        max_tokens: int,
        padding_id: int | None,
        prompt: str = "",
        lower_case: bool = False,
    ) -> None:
        super().__init__()
        self.model = model
        self.tokenizer = tokenizer
        self.max_tokens = max_tokens
        self.padding_id = padding_id
        self.prompt = prompt
        self.lower_case = lower_case

    def forward(self, inputs: Tensor) -> Tensor:
        return self.read(sentences_in(inputs), inputs.device)

    def read(self, sentences: Sequence[str], device: torch.device) -> Tensor:
        """Returns the sentences' vectors. A sentence that is there several times is computed once."""
        distinct = list(dict.fromkeys(sentences))
        tokens = self._tokens(distinct)
        lengths = [len(ids) for ids in tokens]
        groups = list(of_similar_length(lengths, self._most_padding(device)))
        vectors = torch.cat([self._one_pass([tokens[position] for position in group], device) for group in groups])
        row_of = {distinct[position]: row for row, position in enumerate(itertools.chain(*groups))}
        return vectors[[row_of[sentence] for sentence in sentences]]

    def _most_padding(self, device: torch.device) -> int:
        """A GPU computes thousands of tokens in the time that it takes to start a pass."""
        if self.padding_id is None:
            return -1
        return _MOST_PADDING if device.type == "cpu" else _MOST_TOKENS // 4

    def _tokens(self, sentences: Sequence[str]) -> list[Tensor]:
        texts = [self.prompt + sentence for sentence in sentences]
        if self.lower_case:
            texts = [text.lower() for text in texts]
        ids = self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]
        return [torch.tensor(row or [0]) for row in ids]  # a blank input has none, unless the tokenizer adds some

    def _one_pass(self, tokens: list[Tensor], device: torch.device) -> Tensor:
        ids = pad_sequence(tokens, batch_first=True, padding_value=self.padding_id or 0)
        mask = pad_sequence([torch.ones_like(row) for row in tokens], batch_first=True)
        return self.model(input_ids=ids.to(device), attention_mask=mask.to(device)).float()
