"""One decoding step with a KV cache object as an input.

Options: --dtypes float32 --modes inference
"""

import torch
from torch import nn
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM, StaticCache


def tiny():
    return LlamaForCausalLM(
        LlamaConfig(
            vocab_size=256,
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=1,
            num_attention_heads=4,
            num_key_value_heads=2,
        )
    )


class DecodeStatic(nn.Module):
    def __init__(self):
        super().__init__()
        self.m = tiny()

    def forward(self, ids, cache, pos):
        return self.m(input_ids=ids, past_key_values=cache, cache_position=pos, use_cache=True).logits

    def get_example_inputs(self):
        c = StaticCache(config=self.m.config, max_cache_len=32)
        with torch.no_grad():
            self.m(
                input_ids=torch.randint(0, 256, (1, 8)),
                past_key_values=c,
                cache_position=torch.arange(8),
                use_cache=True,
            )
        return (torch.randint(0, 256, (1, 1)), c, torch.tensor([8]))


class DecodeDynamic(DecodeStatic):
    def get_example_inputs(self):
        c = DynamicCache(config=self.m.config)
        with torch.no_grad():
            self.m(input_ids=torch.randint(0, 256, (1, 8)), past_key_values=c, use_cache=True)
        return (torch.randint(0, 256, (1, 1)), c, torch.tensor([8]))
