"""Words, versions, deadlines and safe text. Nothing here knows of vLLM."""
