"""Runs a command on the stand-in: python -m tests.stand_in FOLDER CHIP COMMAND..."""

import os
import sys
from pathlib import Path

from tests.stand_in import StandIn

folder, chip, *command = sys.argv[1:]
os.execvpe(command[0], command, os.environ | StandIn(Path(folder), chip).environment())
