"""A model of transformers together with its static KV cache, as one module.

The cache is held in buffers, so it is cast, copied, restored and compared as any model's state is, and CUDA
graphs may write to it. The position is an input, so every decoding step is the same graph.
"""

from __future__ import annotations

from typing import Any, Sequence

import torch
from transformers import Cache, EncoderDecoderCache


class CacheLayer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Sequence[int], device: str) -> None:
        """`shape` is the batch, the heads, the positions and a head's width."""
        super().__init__()
        self.register_buffer("keys", torch.zeros(shape, device=device))
        self.register_buffer("values", torch.zeros(shape, device=device))


class _CacheView(Cache):  # type: ignore[misc]
    """What one call sees: `start` positions are filled, and it writes the next ones.

    Unlike transformers' own static cache, it counts in no Python integer for a layer with a sliding window,
    which would be compiled again at the second token. The window is applied by the mask alone.
    """

    is_compileable = True

    def __init__(self, layers: Sequence[CacheLayer], start: Any) -> None:
        super().__init__(layers=list(layers))
        self._start = start

    def update(self, keys: Any, values: Any, layer_idx: int, *_: Any, **__: Any) -> tuple[Any, Any]:
        layer = self.layers[layer_idx]
        positions = self._start + torch.arange(keys.shape[2], device=keys.device)
        layer.keys.index_copy_(2, positions, keys.to(layer.keys.dtype))
        layer.values.index_copy_(2, positions, values.to(layer.values.dtype))
        return layer.keys, layer.values

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        return self._start

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return self.layers[layer_idx].keys.shape[2], 0


class TextDecoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, batch: int, positions: int, device: str) -> None:
        super().__init__()
        config = model.config
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (batch, config.num_key_value_heads, positions, width)
        self.model = model
        self.cache = torch.nn.ModuleList(CacheLayer(shape, device) for _ in range(config.num_hidden_layers))

    def forward(self, tokens: Any, start: Any) -> Any:
        """The logits of the next token."""
        cache = _CacheView(self.cache, start)
        return self.model(input_ids=tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits


class SpeechDecoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, batch: int, positions: int, device: str) -> None:
        super().__init__()
        config = model.config
        heads = config.decoder_attention_heads

        def layers(length: int) -> Any:
            shape = (batch, heads, length, config.d_model // heads)
            return torch.nn.ModuleList(CacheLayer(shape, device) for _ in range(config.decoder_layers))

        self.model = model
        self.cache = layers(positions)
        self.audio_cache = layers(config.max_source_positions)

    def forward(self, tokens: Any, start: Any, audio: Any = None) -> Any:
        """The prefill also encodes the audio, and later steps attend to what it left in the cache."""
        heard = self.audio_cache[0].keys
        cache = EncoderDecoderCache(
            _CacheView(self.cache, start),
            _CacheView(self.audio_cache, heard.shape[2] if audio is None else 0),
        )
        # With a filled cache, the encoder's output is only asked to exist.
        source = {"encoder_outputs": (heard,)} if audio is None else {"input_features": audio}
        return self.model(decoder_input_ids=tokens, past_key_values=cache, use_cache=True, **source).logits[
            :, -1:
        ]
