"""Readers of file formats. They know nothing of vLLM."""
