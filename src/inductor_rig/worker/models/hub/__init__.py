"""The `hub` suite: pretrained Hugging Face models."""
