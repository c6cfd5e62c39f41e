"""glibc's dynamic loader, as far as finding files goes. Nothing is mapped or run."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator

from ..formats.binary import BinaryFile, FormatError
from ..formats.elf_dynamic import Dynamic
from .cache import fingerprint
from .context import Context

_MAX_LIBRARIES = 400


class Loaded:
    """`needs` has null for a library that was not found."""

    def __init__(self, path: str, file: BinaryFile, parent: "Loaded | None") -> None:
        self.path, self.parent = path, parent
        self.dynamic, self.fingerprint = Dynamic(file), fingerprint(file)
        self.needs: dict[str, Loaded | None] = {}

    def _folders(self, search_path: str | None) -> list[str]:
        origin, entries = os.path.dirname(self.path), filter(None, (search_path or "").split(":"))
        folders = (entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", origin) for entry in entries)
        return [*filter(os.path.isdir, folders)]

    @functools.cached_property
    def runpath(self) -> list[str]:
        return self._folders(self.dynamic.runpath)

    @functools.cached_property
    def inherited_rpath(self) -> list[str]:
        own = [] if self.dynamic.runpath else self._folders(self.dynamic.rpath)
        return [*own, *(self.parent.inherited_rpath if self.parent else ())]

    def closure(self) -> list["Loaded"]:
        found, seen = [self], {self}
        for library in found:
            for needed in library.needs.values():
                if needed and needed not in seen:
                    found.append(needed)
                    seen.add(needed)
        return found


class Loader(contextlib.ExitStack):
    """One process's libraries. A name that is loaded already satisfies every later need for it."""

    def __init__(self, context: Context, machine: str, system_folders: list[str]) -> None:
        super().__init__()
        self._machine, self._ld_cache = machine, context.ld_cache
        environ = context.environ
        entries = re.split("[:;]", environ["LD_LIBRARY_PATH"]) if environ.get("LD_LIBRARY_PATH") else []
        self._library_path = [os.path.join(context.cwd, entry) or "." for entry in entries]
        usual = (
            f"/lib/{machine}-linux-gnu",
            f"/usr/lib/{machine}-linux-gnu",
            "/lib64",
            "/usr/lib64",
            "/lib",
            "/usr/lib",
        )
        self._system_folders = [*usual, *system_folders]
        self.by_name: dict[str, Loaded] = {}
        self._by_path: dict[str, Loaded] = {}
        # Files that are there and that we could not read, which leaves the outcome open.
        self.unreadable: list[str] = []

    def load(self, name: str, parent: Loaded | None) -> Loaded | None:
        first = self._find(name, parent)
        queue = [first] if first else []
        for library in queue:
            for needed in library.dynamic.needed:
                if library.needs.get(needed) is None and len(self._by_path) < _MAX_LIBRARIES:
                    library.needs[needed] = found = self._find(needed, library)
                    queue += [found] if found and found not in queue else []
        return first

    def _find(self, name: str, parent: Loaded | None) -> Loaded | None:
        if name in self.by_name:
            return self.by_name[name]
        paths = [name] if "/" in name else self._candidates(name, parent)
        library = next(filter(None, (self._open(path, parent) for path in paths)), None)
        if library:
            self.by_name[name] = library
            self.by_name.setdefault(library.dynamic.soname or name, library)
        return library

    def _candidates(self, name: str, parent: Loaded | None) -> Iterator[str]:
        rpath = parent.inherited_rpath if parent and not parent.dynamic.runpath else []
        yield from (f"{folder}/{name}" for folder in (*rpath, *self._library_path, *(parent.runpath if parent else ())))
        yield from self._ld_cache.paths(name)
        yield from (f"{folder}/{name}" for folder in self._system_folders)

    def _open(self, path: str, parent: Loaded | None) -> Loaded | None:
        if path not in self._by_path:
            try:
                library = Loaded(path, self.enter_context(BinaryFile(path)), parent)
            except (FileNotFoundError, NotADirectoryError):
                return None
            except (OSError, FormatError) as error:
                self.unreadable.append(f"{path} ({getattr(error, 'strerror', error)})")
                return None
            if library.dynamic.machine != self._machine:
                return None
            self._by_path[path] = library
        return self._by_path[path]
