"""The `llm` suite: language and speech models that decode with a static KV cache."""
