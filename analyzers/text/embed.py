"""Writes a table of embedded.h. usage: embed.py OUTPUT TABLE FILE..."""

import sys
from pathlib import Path

rows = [
    f'{{"{file.stem}", (const char[]){{{",".join(map(str, file.read_bytes()))},0}}}},'
    for file in map(Path, sorted(sys.argv[3:]))
]
head = f'#include "analyzers/text/embedded.h"\nconst struct embedded {sys.argv[2]}[] = {{'
Path(sys.argv[1]).write_text("\n".join([head, *rows, "{0}};"]))
