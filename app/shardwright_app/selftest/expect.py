"""How a check fails. Unlike `assert`, it holds under `python -O`."""


class WrongAnswerError(Exception):
    """The part ran, and did not give the known answer."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswerError(f"{what} is {found!r}, but should be {wanted!r}")
