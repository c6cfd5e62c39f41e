"""Where this interpreter would import some top-level modules from."""

from __future__ import annotations

import sys

from .channel import say
from .interpreter import locate


def main(*names: str) -> None:
    say(places={name: locate(name, sys.path) for name in names})
