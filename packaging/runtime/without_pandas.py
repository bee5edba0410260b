"""Takes the place of pandas, which OR-Tools imports for methods that we never call."""


class Index:
    pass


class Series:
    pass


class DataFrame:
    pass
