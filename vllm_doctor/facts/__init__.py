"""The shape of each built-in fact, and so of a snapshot file.

Saved snapshots must keep opening: add fields with a default, and never rename, retype or remove one.
"""

from .cluster import *
from .companions import *
from .driver import *
from .host import *
from .install import *
from .launch import *
from .memory import *
from .model import *
from .process import *
from .rehearsal import *
from .toolchain import *
