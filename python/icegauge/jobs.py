"""The jobs on a coordinator. Each function needs `server=`."""

import builtins
from typing import Unpack

from ._call import Call
from ._errors import Error
from .options import JobsOptions, SubmitOptions, Table, WatchOptions
from .results import Job, Report, Worker


def submit(table: Table, **options: Unpack[SubmitOptions]) -> str:
    """Starts a scan, and gives its job's id at once, as `scan --detach` does."""
    with Call("scan", options, SubmitOptions, detach=True) as call:
        return call.text(call.subject(table)).strip()


def watch(id: str, **options: Unpack[WatchOptions]) -> Report:
    """Waits for a scan. Ctrl-C ends the waiting, and leaves the job running."""
    with Call("jobs watch", options, WatchOptions) as call:
        job = show(id, **{name: value for name, value in call.options.items() if name != "output"})
        if job.kind not in ("scan", "dry_run", "profile"):
            raise Error(f"the job {id} is a {job.kind}, and has no report of a scan")
        return call.verdict(Report, id, has_page=True)


def show(id: str, **options: Unpack[JobsOptions]) -> Job:
    with Call("jobs show", options, JobsOptions) as call:
        return Job(call.json(id))


def cancel(id: str, **options: Unpack[JobsOptions]) -> Job:
    with Call("jobs cancel", options, JobsOptions) as call:
        return Job(call.json(id))


def list(**options: Unpack[JobsOptions]) -> builtins.list[Job]:
    """Newest first."""
    with Call("jobs list", options, JobsOptions) as call:
        return [Job(job) for job in call.json()]


def workers(**options: Unpack[JobsOptions]) -> builtins.list[Worker]:
    with Call("jobs workers", options, JobsOptions) as call:
        return [Worker(worker) for worker in call.json()]
