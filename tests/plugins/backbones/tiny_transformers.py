"""Tiny tokenizers and the sizes of tiny models, so that no test downloads one."""

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = (
    "a photo of drawing top middle low stripe the cat dog sat ran on mat far pay my bill card rain sun na null query"
)
VOCABULARY = {word: number for number, word in enumerate(["[UNK]", "[PAD]", "[CLS]", "[SEP]", *WORDS.split()])}
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TOKEN_IDS = {"vocab_size": len(VOCABULARY), "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}


def save_tokenizer(folder, **settings):
    """Saves and returns a tokenizer with a token for each of `WORDS`."""
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel(VOCABULARY, "[UNK]"))
    words.normalizer = normalizers.Lowercase()
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 2), ("[SEP]", 3)])
    settings = {"model_input_names": ["input_ids", "attention_mask"], "pad_token": "[PAD]"} | settings
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, **settings)
    tokenizer.save_pretrained(folder)
    return tokenizer
