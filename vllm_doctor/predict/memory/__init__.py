"""A start's memory on one GPU, as vLLM will log it. docs/memory.md has the method."""
