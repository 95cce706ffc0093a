"""TorchRL, with its priority trees compiled from the sources in its wheel: its binary loads under one torch only.

The first import takes a C++ compiler and about a minute.
"""

import os
import sys
import sysconfig
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from torch.utils import cpp_extension

os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # where pip put ninja
_sources = Path(find_spec("torchrl").origin).with_name("csrc").glob("*.cpp")
sys.modules["torchrl._torchrl"] = cpp_extension.load("_torchrl", sorted(map(str, _sources)), extra_cflags=["-O3"])
torchrl = import_module("torchrl.data")
