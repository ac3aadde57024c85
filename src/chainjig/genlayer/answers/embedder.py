"""The chain's embeddings model, which runs under `--nondet record` and `live`.

The chain gives BERT's pooler output. sentence-transformers and the servers built on it give the
mean of the tokens, whose distances are far from the chain's, so none of those can stand in.
"""

import functools
import importlib.util
import math
from typing import Any

from chainjig.core.errors import UnsupportedError
from chainjig.core.installation import install_command
from chainjig.genlayer.errors import MissingExtraError, ProviderError
from chainjig.genlayer.sdk.wire import VECTOR_SIZE, Embedding

_LIBRARIES = ("huggingface_hub", "numpy", "safetensors", "tokenizers")
_LAYERS, _HEADS, _MOST_TOKENS = 6, 12, 512
#: A numpy array.
Matrix = Any


def embed(asked: Embedding) -> list[float]:
    """Give a text's vector from the real model, which is downloaded on first use."""
    if not all(map(importlib.util.find_spec, _LIBRARIES)):
        raise MissingExtraError(f"A real embedding needs: {install_command('embeddings')}")
    return _load(asked.model).embed(asked.text)


@functools.cache
def _load(name: str) -> "_Bert":
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    repository = f"sentence-transformers/{name}"
    try:
        weights = hf_hub_download(repository, "model.safetensors")
        vocabulary = hf_hub_download(repository, "tokenizer.json")
    except Exception as error:
        # The library has errors of its own, and passes on those of its HTTP client.
        raise ProviderError(
            f"Cannot get {repository} from Hugging Face ({type(error).__name__}). Try again when "
            "it can be reached, or mock the embedding."
        ) from None
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return _Bert(tokenizer, load_file(weights))


class _Bert:
    """BERT's encoder in numpy, which spares users a deep learning framework."""

    def __init__(self, tokenizer: Any, weights: dict[str, Matrix]) -> None:
        self._tokenizer, self._weights = tokenizer, weights

    def embed(self, text: str) -> list[float]:
        import numpy

        tokens = self._tokenizer.encode(text).ids
        if len(tokens) > _MOST_TOKENS:
            raise UnsupportedError(
                f"The text has {len(tokens)} tokens, and the model takes {_MOST_TOKENS}. Runners "
                "differ in what they do with more: shorten it in the contract."
            )
        words, places, kinds = (
            self._weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        state = self._normed("embeddings", words[tokens] + places[: len(tokens)] + kinds[0])
        for number in range(_LAYERS):
            layer = f"encoder.layer.{number}"
            state = self._added(f"{layer}.attention.output", state, self._attended(layer, state))
            wide = self._dense(f"{layer}.intermediate.dense", state)
            wide *= (1 + numpy.vectorize(math.erf)(wide / math.sqrt(2))) / 2
            state = self._added(f"{layer}.output", state, wide)
        # The shortest text of each number keeps recordings small.
        return [float(str(number)) for number in numpy.tanh(self._dense("pooler.dense", state[0]))]

    def _attended(self, layer: str, state: Matrix) -> Matrix:
        import numpy

        query, key, value = (
            self._dense(f"{layer}.attention.self.{part}", state)
            .reshape(len(state), _HEADS, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(VECTOR_SIZE / _HEADS)
        shares = numpy.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ value
        return mixed.swapaxes(0, 1).reshape(state.shape)

    def _added(self, name: str, state: Matrix, change: Matrix) -> Matrix:
        return self._normed(name, state + self._dense(f"{name}.dense", change))

    def _dense(self, name: str, rows: Matrix) -> Matrix:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normed(self, name: str, rows: Matrix) -> Matrix:
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        spread = (rows.var(-1, keepdims=True) + 1e-12) ** 0.5
        return (rows - rows.mean(-1, keepdims=True)) / spread * scale + shift
