"""Shell globs, with {a,b} alternatives."""

import fnmatch
import re
from functools import cache


@cache
def pattern(*globs: str) -> re.Pattern[str]:
    expanded, pending = [], list(globs)
    while pending:
        glob = pending.pop()
        if brace := re.search(r"\{([^{}]*)\}", glob):
            pending += [glob.replace(brace[0], part, 1) for part in brace[1].split(",")]
        else:
            expanded.append(fnmatch.translate(glob))
    return re.compile("|".join(expanded) or "(?!)")
