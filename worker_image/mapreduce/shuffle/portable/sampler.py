"""Only the compiled loops are sampled: see native/sampler.c."""


def set_sampling(wanted: bool) -> None:
    pass


def take_sampled() -> tuple[float, float]:
    return 0.0, 0.0
