"""Writes the table of pages.h. usage: embed_pages.py OUTPUT PAGE..."""

import sys
from pathlib import Path

rows = [
    f'{{"{page.stem}", (const char[]){{{",".join(map(str, page.read_bytes()))},0}}}},'
    for page in map(Path, sorted(sys.argv[2:]))
]
lines = ['#include "analyzers/cli/pages.h"', "const struct page pages[] = {", *rows, "{0}};"]
Path(sys.argv[1]).write_text("\n".join(lines))
