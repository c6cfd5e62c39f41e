"""The options that commands share."""

import argparse
from typing import NoReturn

from ..errors import UsageError
from ..examine import DEFAULT_TIMEOUT


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        # No abbreviations: a script that used one would break when a later release adds an option.
        super().__init__(
            prog=f"vllm-doctor {command}".strip(),
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: "):
            # What follows may be a launch command, with its keys.
            message = f"unknown argument {message.split()[2].partition('=')[0]}" if message.split()[2:] else message
        raise UsageError(f"{message} (see '{self.prog} --help')")

    def add_host_options(self) -> None:
        self.add_argument("--python", metavar="PATH", help="examine this interpreter's environment; default: ours")
        self.add_argument("--only", metavar="IDS", action="append", help="only these checks")
        self.add_argument("--skip", metavar="IDS", action="append", help="leave these checks out")
        self.add_argument(
            "--timeout",
            metavar="S",
            type=float,
            default=DEFAULT_TIMEOUT,
            help=f"deadline for the whole run, in seconds; default: {DEFAULT_TIMEOUT:g}",
        )

    def add_format_options(self, what: str) -> None:
        formats = self.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help=f"print {what} as JSON")
        formats.add_argument("--markdown", action="store_true", help=f"print {what} as Markdown")
