"""Finding the binary, running it, and stopping it."""

import functools
import os
import signal
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ._errors import Error

# The binary ends within two seconds of SIGTERM.
_SECONDS_TO_STOP = 5
_running: set[subprocess.Popen[bytes]] = set()


def binary() -> str:
    return os.environ.get("ICEGAUGE_BIN") or _installed()


@functools.cache
def _installed() -> str:
    """Never one from `PATH`, which may be of another version."""
    site = Path(__file__).parent.parent
    lines = [line for record in site.glob("icegauge-*.dist-info/RECORD") for line in record.read_text().splitlines()]
    recorded = [site / file for line in lines if (file := line.rsplit(",", 2)[0]).endswith("/icegauge")]
    # `pip install --target` moves it to the first place after the record is written. An editable install has the last.
    for path in [site / "bin/icegauge", *recorded, Path(sysconfig.get_path("scripts"), "icegauge")]:
        if path.is_file():
            return str(path)
    raise Error("the icegauge binary is not installed with this package; install the wheel, or set ICEGAUGE_BIN")


def run(arguments: Sequence[str], stdin: bytes, variables: Mapping[str, str]) -> tuple[int, bytes, str]:
    """Gives the exit code and the output, and the cause unless the command finished."""
    command, pipe = [binary(), *arguments], subprocess.PIPE
    environment = {**os.environ, **variables, "ICEGAUGE_END_WITH_PARENT": "1"}
    try:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    except OSError as error:
        raise Error(f"{command[0]} could not be started: {error.strerror}") from None
    with process:
        try:
            _running.add(process)
            output, said = _wait(process, stdin)
        except BaseException:
            _stop(process)
            raise
        finally:
            _running.discard(process)
    code = process.returncode
    if code == 128 + signal.SIGINT:
        said.append("it was cancelled")
    elif code < 0:
        said.append(f"it was ended by signal {-code}")
    return code, output, "\n".join(said) or f"it exited with code {code}, and gave no result"


def cancel_all() -> None:
    """Each call in progress then raises `Error`. A signal handler may call it."""
    for process in list(_running):
        process.terminate()


def _wait(process: subprocess.Popen[bytes], stdin: bytes) -> tuple[bytes, list[str]]:
    """Notices, such as that a job waits for a worker, are logged while it runs."""
    logged = 0
    # `communicate` sends no more input once it has timed out, so the input is written first.
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(stdin)
    process.stdin = None
    while True:
        try:
            output, errors = process.communicate(timeout=1)
        except subprocess.TimeoutExpired as so_far:
            logged += _log(_lines(so_far.stderr or b"")[logged:])
        else:
            said = _lines(errors + b"\n")
            if process.returncode in (0, 1):
                _log(said[logged:])
            return output, said


def _lines(errors: bytes) -> list[str]:
    """Those that are whole."""
    return [line.removeprefix("icegauge: ") for line in errors.decode(errors="replace").split("\n")[:-1] if line]


def _log(lines: list[str]) -> int:
    for line in lines:
        import logging

        logging.getLogger("icegauge").warning("%s", line)
    return len(lines)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The binary needs a moment to cancel a cluster's job and remove its files."""
    process.terminate()
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
