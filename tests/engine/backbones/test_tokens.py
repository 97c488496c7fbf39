import numpy as np
import pytest
import torch

import oodbench
from oodbench.data.tensors import token_arrays
from oodbench.engine.backbones.network import Network
from oodbench.engine.backbones.tokens import TokenBackbone, token_width


def test_a_sample_is_one_array_however_it_was_padded():
    ragged = {"input_ids": [[5, 0, 7], [8]]}
    right = {"input_ids": torch.tensor([[5, 0, 7], [8, 1, 1]]), "attention_mask": torch.tensor([[1, 1, 1], [1, 0, 0]])}
    left = {"input_ids": [[5, 0, 7], [1, 1, 8]], "attention_mask": [[1, 1, 1], [0, 0, 1]]}
    for batch in (ragged, right, left):
        np.testing.assert_array_equal(token_arrays(batch, 4)[:, 0], [[6, 1, 8, 0], [9, 0, 0, 0]])
    with pytest.raises(oodbench.InputError, match="sample 0 of a batch has 3 tokens, and the model takes 1 to 2"):
        token_arrays(ragged, 2)


def test_a_model_gives_each_sample_the_logits_that_it_has_alone():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = BertConfig(vocab_size=20, max_position_embeddings=12, num_labels=3, initializer_range=0.5, **sizes)
    model = BertForSequenceClassification(config).eval()
    batch = {"input_ids": [[2, 5, 3, 9, 3], [2, 7, 3]], "token_type_ids": [[0, 0, 0, 1, 1], [0, 0, 0]]}
    alone = [model(**{key: torch.tensor(rows[row : row + 1]) for key, rows in batch.items()}).logits for row in (0, 1)]
    arrays = token_arrays(batch, token_width(model))
    network = Network(TokenBackbone(module=model), (2, 12), 3).eval()
    torch.testing.assert_close(network(torch.from_numpy(arrays)), torch.cat(alone))
    assert network.head_name == "classifier"
