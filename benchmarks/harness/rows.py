"""Targets, and the rows of the Markdown tables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .timing import Timing

LOCAL, SERVER, FLIGHT = INTERFACES = ("Local", "Server", "Flight")
BASELINE_COLUMNS = ("icegauge", "Peak MiB", "Baseline", "Its time")

Row = dict[str, str]


@dataclass(frozen=True)
class Target:
    """One of: how many times as fast as the rival, how many times as long at most, seconds, or peak memory."""

    faster: float | None = None
    longer: float | None = None
    seconds: float | None = None
    mib: float | None = None

    def __str__(self) -> str:
        parts = [
            self.faster and f"≥ {self.faster:g}x",
            self.longer and f"≤ {self.longer:g}x as long",
            self.seconds and (f"< {self.seconds:g} s" if self.seconds >= 1 else f"< {self.seconds * 1000:g} ms"),
            self.mib and f"< {self.mib:,.0f} MiB",
        ]
        return ", ".join(part for part in parts if part)

    def is_met(self, ours: Timing, theirs: float | None) -> bool:
        return not (
            (self.faster and theirs and theirs < ours.seconds * self.faster)
            or (self.longer and theirs and ours.seconds > theirs * self.longer)
            or (self.seconds and ours.seconds >= self.seconds)
            or (self.mib and ours.peak_mib and ours.peak_mib >= self.mib)
        )


NO_TARGET = Target()


def seconds(timing: Timing) -> str:
    return f"{timing.seconds:.{3 if timing.seconds < 1 else 2 if timing.seconds < 10 else 1}f} s"


def judged(workload: str, ours: Mapping[str, Timing], theirs: float | None, target: Target) -> Row:
    """The ratio and the peak are those of the first of `ours`. The target holds for all."""
    first = next(iter(ours.values()))
    missed = [name for name, timing in ours.items() if not target.is_met(timing, theirs)]
    verdict = "met" if not missed else "missed" if len(missed) == len(ours) else f"missed by {', '.join(missed)}"
    return {name: seconds(timing) for name, timing in ours.items()} | {
        "Workload": workload,
        "Peak MiB": f"{first.peak_mib:,.0f}" if first.peak_mib else "",
        "Ratio": f"{theirs / first.seconds:.2f}x" if theirs else "",
        "Target": str(target),
        "Result": verdict if str(target) else "",
    }


def against_peers(workload: str, timings: Mapping[str, Timing], target: Target) -> Row:
    """Every run of ours must have found what each peer found. The ratio is to the fastest peer."""
    ours = {name: timing for name, timing in timings.items() if name in INTERFACES}
    peers = {name: timing for name, timing in timings.items() if name not in INTERFACES}
    for interface, timing in ours.items():
        for name, peer in peers.items():
            timing.check(f"icegauge ({interface})", name, peer.figures)
    fastest = min((peer.seconds for peer in peers.values()), default=None)
    return {name: seconds(peer) for name, peer in peers.items()} | judged(workload, ours, fastest, target)


def against_baseline(workload: str, ours: Timing, baseline: str, theirs: Timing | None, target: Target) -> Row:
    """icegauge beside itself. In a table that has peers too, its time is under `Local`."""
    cells = {"Baseline": baseline, "Its time": seconds(theirs)} if theirs else {}
    if theirs and not target.faster:
        cells["Ratio"] = f"{ours.seconds / theirs.seconds:.2f}x as long"
    return judged(workload, {"icegauge": ours, LOCAL: ours}, theirs.seconds if theirs else None, target) | cells


class Markdown:
    """A table that is printed row by row."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = ["Workload", *columns, "Ratio", "Target", "Result"]
        texts = ("Workload", "Baseline", "Target", "Result")
        self._line(self.columns)
        self._line("---" if name in texts else "---:" for name in self.columns)

    def add(self, row: Row) -> None:
        self._line(row.get(name) or "–" for name in self.columns)

    @staticmethod
    def _line(cells: Iterable[str]) -> None:
        print("|", " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells), "|", flush=True)
