"""Gathers the notices of statically linked libraries. usage: notices.py FOLDER ARCHIVE..."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

FIELDS = "${Package} ${Version} ${source:Package}=${source:Version}"
INTRODUCTION = """\
The cutrace command has the libraries below linked into it. Each one's copyright and licence are in
the file of that name in this folder, beside the licences that those files refer to.

GLib, elfutils and libiberty are under the GNU Lesser General Public License. You may change them,
and link cutrace with your changed copies.

Their source is in the archive cutrace-VERSION-sources.tar, which is offered wherever this build is.
It has cutrace's own source too. They are also the Debian source packages named below, which
`apt-get source PACKAGE=VERSION` fetches.

To link again, build the changed library as a static one, install it under PREFIX, and build
cutrace's source with:

    cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

library, version, source package:

"""


def query(*arguments: str) -> str:
    if not shutil.which("dpkg-query"):
        raise SystemExit("dpkg-query is not here to say where the linked libraries came from")
    done = subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"no package has a notice for {arguments[-1]}")
    return done.stdout


def main(folder: Path, archives: list[str]) -> None:
    owners = {query("--search", archive).rpartition(": ")[0] for archive in archives}
    rows = sorted(query("--show", f"--showformat={FIELDS}", owner) for owner in owners)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for package in (row.split()[0] for row in rows):
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.exists():
            raise SystemExit(f"{notice} is missing")
        shutil.copy(notice, folder / package)
        for text in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text()):
            shutil.copy(text, folder)
    # The LGPL 3 consists of additions to the GPL 3.
    shutil.copy("/usr/share/common-licenses/GPL-3", folder)
    (folder / "NOTICE").write_text(INTRODUCTION + "".join(f"    {row}\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
