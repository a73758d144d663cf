"""Which of its finished steps a job may keep when it is planned again."""

from mapreduce.output.output_folder import KEPT, SEALED, OutputFolder
from mapreduce.protocol.plan import JobPlan
from mapreduce.protocol.work import PlanJob, StaleStep
from mapreduce.spec.steps import Step, round_steps
from mapreduce.usercode.fingerprint import difference


def drop_stale_steps(work: PlanJob, plan: JobPlan, output: OutputFolder) -> StaleStep | None:
    """The first step that must run again, or the first of its loop.

    What it and later steps left is removed.
    """
    if work.stage == 0:
        return None
    # Later stages are those of a job that has gone on without this attempt.
    lists = [listed for listed in output.stage_lists() if listed.stage < work.stage]
    latest = {(listed.step, listed.round): listed for listed in lists}
    stale = None
    for step, rounds in enumerate(work.finished_rounds):
        listed = latest.get((step, rounds - 1))
        reason: str | None = "its output is gone"
        if sealed := listed and output.sealed(listed):
            reason = difference(sealed.fingerprint, plan.fingerprints[step], output=False)
        if reason:
            steps = list(map(Step.model_validate, plan.steps))
            stale = StaleStep(round_steps(steps, step)[0], reason)
            break
    kept = dict(enumerate(work.finished_rounds[: stale.step if stale else None]))
    # The latest first, so that a step that is half removed is seen to be gone.
    for listed in reversed(lists):
        if listed.round >= kept.get(listed.step, 0):
            names = [listed._replace(state=state).name for state in (KEPT, SEALED)]
            output.store.remove(output.workspace, names)
            output.committer.undo(output.stage_folder(listed.stage), output.is_committed)
    return stale
