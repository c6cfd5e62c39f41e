"""The compute capabilities at which vLLM changes its ways."""

AMPERE, ADA, HOPPER, BLACKWELL = (8, 0), (8, 9), (9, 0), (10, 0)
