"""The targets for speed, which are set for an H100, and how a workload's times are judged."""

import math
import re
from dataclasses import dataclass

from gpu_check.report import Verdict

# Each contender's seconds for a call, or what went wrong with it.
Results = dict[str, float | str]

# The backward pass of a subscript always sorts, so it is deterministic without being asked.
DETERMINISTIC = ("torch.autograd", "torch.index_add.deterministic")
FEW_DISTINCT, MANY_POSITIONS = 16, 1_000_000


@dataclass(frozen=True)
class Target:
    lead: float  # The time of the fastest of `peers` over indexjit's must reach this.
    peers: tuple[str, ...]
    description: str  # Of the peers.


def target_of(workload: str) -> Target | None:
    if workload == "gather/wide-rows":
        return Target(lead=0.85, peers=("copy",), description="a device copy")
    if not (row := re.fullmatch(r"backward/(all|\d+)-of-([\dx]+)", workload)):
        return None
    few = row[1] != "all" and int(row[1]) <= FEW_DISTINCT
    many = math.prod(map(int, row[2].split("x"))) >= MANY_POSITIONS
    lead = 10 if few and many else 1
    return Target(lead=lead, peers=DETERMINISTIC, description="PyTorch's deterministic path")


def seconds_of(results: Results) -> dict[str, float]:
    return {name: result for name, result in results.items() if not isinstance(result, str)}


def judge(target: Target, results: Results) -> tuple[Verdict, str]:
    """A peer without a time might have been the fastest, so then a target is never met."""
    seconds = seconds_of(results)
    rivals = [seconds[peer] for peer in target.peers if peer in seconds]
    absent = ", ".join(name for name in ("indexjit", *target.peers) if name not in seconds)
    if rivals and "indexjit" in seconds:
        lead = min(rivals) / seconds["indexjit"]
        remark = f"{lead:.3f} times the speed of {target.description}, wanted {target.lead}"
        if lead < target.lead:
            return Verdict.MISSED, remark
        if not absent:
            return Verdict.PASSED, remark
    return Verdict.NOT_TESTED, f"{absent} could not be timed"
