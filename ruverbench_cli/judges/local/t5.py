"""T5 in numpy, as far as a yes-or-no question needs it: the encoder and one decoder step."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

Floats = NDArray[np.float32]


class T5Config(BaseModel, frozen=True):
    """The fields of `config.json` that the shapes of the weights do not give away."""

    model_type: Literal["t5", "mt5"]
    num_heads: PositiveInt
    num_layers: PositiveInt
    num_decoder_layers: PositiveInt | None = None
    feed_forward_proj: Literal["relu", "gated-gelu"] = "relu"
    relative_attention_max_distance: PositiveInt = 128
    layer_norm_epsilon: float = 1e-6
    decoder_start_token_id: int = 0


class T5:
    def __init__(self, config: T5Config, weights: Mapping[str, Floats]) -> None:
        self._config = config
        self._weights = {
            name.removesuffix(".weight"): np.asarray(array, dtype=np.float32)
            for name, array in weights.items()
        }

    def first_logits(self, prompt: Sequence[int], candidates: Sequence[int]) -> Floats:
        """The logit of each candidate token as the first token of the reply."""
        state = self._decode(self._encode(prompt))[0]
        head = self._weights.get("lm_head")
        if head is None:  # Tied to the embeddings, which T5 scales down for this use.
            head, state = self._weights["shared"], state * len(state) ** -0.5
        logits: Floats = head[list(candidates)] @ state
        return logits

    def _encode(self, prompt: Sequence[int]) -> Floats:
        state = self._weights["shared"][list(prompt)]
        bias = self._position_bias(len(prompt))
        for block in range(self._config.num_layers):
            layer = f"encoder.block.{block}.layer"
            state += self._self_attention(f"{layer}.0", state, bias)
            state += self._feed_forward(f"{layer}.1", state)
        return self._norm("encoder.final_layer_norm", state)

    def _decode(self, encoded: Floats) -> Floats:
        state = self._weights["shared"][[self._config.decoder_start_token_id]]
        for block in range(self._config.num_decoder_layers or self._config.num_layers):
            layer = f"decoder.block.{block}.layer"
            # The first token can attend only to itself, so queries and keys play no part.
            normed = self._norm(f"{layer}.0.layer_norm", state)
            value = self._linear(f"{layer}.0.SelfAttention.v", normed)
            state += self._linear(f"{layer}.0.SelfAttention.o", value)
            state += self._cross_attention(f"{layer}.1", state, encoded)
            state += self._feed_forward(f"{layer}.2", state)
        return self._norm("decoder.final_layer_norm", state)

    def _self_attention(self, layer: str, state: Floats, bias: Floats) -> Floats:
        normed = self._norm(f"{layer}.layer_norm", state)
        query, key, value = (
            self._linear(f"{layer}.SelfAttention.{part}", normed)
            .reshape(len(state), self._config.num_heads, -1)
            .swapaxes(0, 1)
            for part in "qkv"
        )
        mixed = _softmax(query @ key.mT + bias) @ value
        return self._linear(f"{layer}.SelfAttention.o", np.hstack(tuple(mixed)))

    def _cross_attention(self, layer: str, state: Floats, encoded: Floats) -> Floats:
        name, heads = f"{layer}.EncDecAttention", self._config.num_heads
        query = self._linear(f"{name}.q", self._norm(f"{layer}.layer_norm", state))
        to_key, to_value = (
            self._weights[f"{name}.{part}"].reshape(heads, -1, encoded.shape[1]) for part in "kv"
        )
        # With one query, projecting it and the mixture is far cheaper than projecting every token.
        attention = _softmax(query.reshape(heads, 1, -1) @ to_key @ encoded.T)
        return self._linear(f"{name}.o", (attention @ encoded @ to_value.mT).reshape(1, -1))

    def _feed_forward(self, layer: str, state: Floats) -> Floats:
        name = f"{layer}.DenseReluDense"
        normed = self._norm(f"{layer}.layer_norm", state)
        if self._config.feed_forward_proj == "relu":
            hidden = np.maximum(self._linear(f"{name}.wi", normed), 0)
        else:
            gate = _gelu(self._linear(f"{name}.wi_0", normed))
            hidden = gate * self._linear(f"{name}.wi_1", normed)
        return self._linear(f"{name}.wo", hidden)

    def _position_bias(self, length: int) -> Floats:
        """Half the buckets serve each direction: exact when near, logarithmic when far."""
        table = self._weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias"]
        per_direction, exact = len(table) // 2, len(table) // 4
        offset = np.arange(length) - np.arange(length)[:, None]
        distance = np.abs(offset)
        reach = math.log2(self._config.relative_attention_max_distance / exact)
        far = exact + np.log2(np.maximum(distance, exact) / exact) / reach * (per_direction - exact)
        bucket = np.where(distance < exact, distance, np.minimum(far, per_direction - 1))
        bias: Floats = table.T.take(bucket.astype(int) + per_direction * (offset > 0), axis=1)
        return bias

    def _linear(self, name: str, state: Floats) -> Floats:
        projected: Floats = state @ self._weights[name].T
        return projected

    def _norm(self, name: str, state: Floats) -> Floats:
        power: Floats = np.square(state).mean(axis=-1, keepdims=True)
        return state * (power + self._config.layer_norm_epsilon) ** -0.5 * self._weights[name]


def _softmax(scores: Floats) -> Floats:
    # The floor keeps weights out of the subnormal range, where some CPUs are very slow.
    weights: Floats = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -50))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def _gelu(x: Floats) -> Floats:
    gated: Floats = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return gated
