"""Simulated experiment files, one for each night."""

import numpy as np

from flipwatch.core.model.records import Outcome, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress
from flipwatch.core.model.trace import Trace
from flipwatch.core.store.writer import Writer

FIRST_NIGHT = 1_798_772_400  # 2027-01-01 03:00 UTC
DAY = 86_400


def write_night(
    folder, night, passes, *, digests=(), model="sim-1", arms=("main",), name="support", **design
):
    """`passes` are [case, run], or [arm, case, run]. `digests` maps a case's position to its digest."""
    passes = np.reshape(passes, (len(arms), *np.shape(passes)[-2:]))
    _, cases, runs = passes.shape
    infos = [CaseInfo(f"c{case}", digest=dict(digests).get(case, "first")) for case in range(cases)]
    design = {"created": FIRST_NIGHT + night * DAY, "commit": f"{night * 7919 + 0xABC0000:07x}" * 5} | design
    path = folder / f"{name}-{night:03}.flipwatch"
    described = Design(name, [ArmInfo(arm) for arm in arms], infos, runs, simulated=True, **design)
    writer = Writer.create(path, described, labels=["", model])
    for (arm, case, run), passed in np.ndenumerate(passes):
        writer.add(Trial(arm, case, run + 1, Outcome.PASS if passed else Outcome.SEV3, model=1), Trace())
    writer.set_progress(Progress(runs=runs))
    writer.close()
    return path
