"""What vLLM, FlashInfer and the driver will do, as pure functions of the facts. The checks share these."""
