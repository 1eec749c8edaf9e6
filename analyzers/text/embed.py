"""Writes a table of embedded.h, and each text as TABLE_NAME.

usage: embed.py OUTPUT TABLE FILE...
"""

import sys
from pathlib import Path

table, texts, rows = sys.argv[2], [], []
for file in map(Path, sorted(sys.argv[3:])):
    name = f"{table}_{file.stem.upper().replace('-', '_')}"
    texts.append(f"const char {name}[] = {{{','.join(map(str, file.read_bytes()))},0}};")
    rows.append(f'{{"{file.stem}", {name}}},')
head = '#include "analyzers/text/embedded.h"'
start = f"const struct embedded {table}[] = {{"
Path(sys.argv[1]).write_text("\n".join([head, *texts, start, *rows, "{0}};"]))
