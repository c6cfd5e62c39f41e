"""The launch, as the installed vLLM would read it."""
