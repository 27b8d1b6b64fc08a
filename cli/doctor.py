"""steerline doctor"""

from .console import print_json, results
from .options import Json


def doctor(as_json: Json = False) -> None:
    """What this machine can run, and why not the rest."""
    from ..runtime.doctor import examine
    from ..sim_bridge.simulators import SIMULATORS

    findings = examine({name: kind.obstacle() for name, kind in SIMULATORS.items()})
    if as_json:
        print_json(findings)
        return
    results.print(f"{findings.hardware}, Python {findings.python}\nGPU: {findings.gpu}\n")
    for check in (*findings.engines, *findings.parts):
        state = "no " if check.problem else "yes"
        line = f"{check.name:<18}{state}  {check.version:<11} {check.problem or check.offers}"
        results.print(line.rstrip(), style="yellow" if check.problem else None)
