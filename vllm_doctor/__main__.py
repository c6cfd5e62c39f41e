import contextlib
import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first on the path, where a json.py would run in place of Python's own.
    with contextlib.suppress(OSError):  # It may have been deleted.
        if sys.path[0] == os.getcwd() and not getattr(sys.flags, "safe_path", False):
            sys.path.append(sys.path.pop(0))
    from .cli.main import main

    sys.exit(main())
