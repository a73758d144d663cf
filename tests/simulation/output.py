"""A model of the output folder: which stages are sealed, and whether `_SUCCESS` is there."""


class ModelOutput:
    def __init__(self, can_roll_back):
        self.can_roll_back = can_roll_back
        """Otherwise clean-up finishes a commit that has begun, as it does for `replace` on S3."""
        self.sealed = {}
        """Each step and round whose output a later stage can read, and the stage that made it."""
        self.claimed_by_retry = 0
        self.undone_up_to = -1
        """No seal of this stage, or of an earlier one, has any more effect."""
        self.committing = self.committed = False

    def drop(self, before_stage, kept_rounds):
        for (step, round_), stage in list(self.sealed.items()):
            if stage < before_stage and round_ >= kept_rounds.get(step, 0):
                del self.sealed[step, round_]

    def clean_up(self, stage, retry, keep_sealed):
        if retry < self.claimed_by_retry:
            return
        self.committed |= self.committing and not self.can_roll_back
        self.committing, self.undone_up_to = False, max(self.undone_up_to, stage)
        if not keep_sealed:
            self.sealed.clear()
