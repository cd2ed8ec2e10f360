"""Python processes that start in a moment, being forked from one that has imported torch.

That one has imported neither Detectron2 nor our packages, so each process does that for itself.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch", "timm", "cv2", "pandas", "scipy.optimize"])


class Python:
    """Runs a script, or a string of code, as ``python`` would, and keeps all that it prints."""

    def __init__(self, program, *arguments, folder=".", **variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        words, variables = list(map(str, arguments)), {**os.environ, **variables}
        self._process = CONTEXT.Process(
            target=_run, args=(program, words, folder, variables, self._log.name)
        )
        self._process.start()

    @property
    def is_running(self):
        return self._process.is_alive()

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def kill(self):
        self._process.kill()
        self._process.join()

    def finish(self, status=0):
        """Wait for that exit status, and return the output."""
        self._process.join(300)
        self.kill()
        assert self._process.exitcode == status, self.output[-3000:]
        assert "Traceback" not in self.output, self.output
        return self.output


def _run(program, words, folder, variables, log):
    assert not {"detectron2", "graphkd_d2", "read_d2"} & set(sys.modules)
    sys.modules["torch"].set_num_threads(1)
    os.environ.update(variables, OMP_NUM_THREADS="1")
    os.chdir(folder)
    with open(log, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = [str(program), *words]
    if isinstance(program, Path):
        runpy.run_path(str(program), run_name="__main__")
    else:
        exec(program, {})
