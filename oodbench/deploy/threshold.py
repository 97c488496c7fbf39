from oodbench.stats.rules import by_part, mistakes, rate_of  # noqa: F401
