"""Reading files that a test has just written."""

import textwrap

import lrplan as lp
from lrplan.sources import SourceOptions, read_file


def write(folder, files):
    """Write some files, and give the path of the first."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return folder / next(iter(files))


def read(folder, files, *, select=None, overrides=None, **facts):
    """Write some files, and read the first."""
    request = SourceOptions(select=select, overrides=overrides or {}, facts=lp.Run(**facts))
    return read_file(write(folder, files), request)
