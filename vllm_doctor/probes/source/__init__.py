"""What the installed vLLM does, read from its source."""
