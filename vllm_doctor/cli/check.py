"""`vllm-doctor`: judge this host and install."""

from ..examine import examine
from ..render import text
from ..version import __version__
from .options import Parser
from .output import emit, stdout_kept_clean, wants_colour, width

_EPILOG = """\
other commands:
  snapshot -o FILE   save the facts, to be judged elsewhere with --snapshot
  list               the checks
  describe ID        one check's manual

IDS are check ids or areas, comma-separated, such as gpu.arch,driver.

exit status: 0 fit, 1 unfit, 2 wrong usage or unreadable input,
             3 no verdict (no check failed, but one broke)"""


def run(arguments: list[str]) -> int:
    parser = Parser("", "Says whether vLLM will start on this host, and how to fix it if not.", _EPILOG)
    parser.add_argument("--version", action="version", version=f"vllm-doctor {__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help="show passed and skipped checks too")
    parser.add_format_options("the report")
    parser.add_host_options()
    parser.add_argument(
        "--snapshot", metavar="FILE", action="append", help="judge saved facts, and touch nothing on this host"
    )
    parser.add_argument("--require", metavar="IDS", action="append", help="unfit unless these reach a verdict")
    parser.add_argument(
        "--fail-on", choices=("fail", "warn", "never"), default="fail", help="what makes the host unfit; default: fail"
    )
    options = parser.parse_args(arguments)
    with stdout_kept_clean():
        report = examine(
            from_script=False,
            python=options.python,
            snapshot=options.snapshot,
            only=options.only,
            skip=options.skip,
            require=options.require,
            fail_on=options.fail_on,
            timeout=options.timeout,
        )
    if options.json:
        import json

        emit(json.dumps(report.to_dict(), indent=2))
    elif options.markdown:
        from ..render import markdown

        emit(markdown.render(report, verbose=options.verbose))
    else:
        emit(text.render(report, verbose=options.verbose, colour=wants_colour(), width=width()))
    return report.exit_status
