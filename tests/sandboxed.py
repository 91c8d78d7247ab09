"""Runs lrplan's command as on another machine: `python sandboxed.py MACHINE USER ARGUMENT...`.

The kernel really refuses the calls that the machine lacks, as Docker's default profile refuses
`unshare`. The user is "root" or "user". Whoever is not root runs the tests as a user anyway.
"""

import errno
import importlib
import os
import pkgutil
import sys

import lrplan.render
import lrplan.tracing
from lrplan.cli import main
from lrplan.tracing.sandbox import _landlock
from lrplan.tracing.sandbox._kernel import call

USER = 54321
LACKS = {"overlay": [], "Landlock": ["unshare"], "none": ["unshare", "landlock_create_ruleset"]}
PR_SET_DUMPABLE = 4
PR_SET_NO_NEW_PRIVS = 38


def become_a_user():
    for package in lrplan.tracing, lrplan.render:  # The user may not be able to read them.
        for module in pkgutil.iter_modules(package.__path__):
            if module.name not in ("_matplotlib", "startup"):
                importlib.import_module(f"{package.__name__}.{module.name}")
    importlib.import_module("lrplan.tracing.sandbox._overlay")
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    call("prctl", PR_SET_DUMPABLE, 1, 0, 0, 0)  # As a process is that the user has started.


if __name__ == "__main__":
    machine, user, *arguments = sys.argv[1:]
    if user == "user" and not os.geteuid():
        become_a_user()
    if LACKS[machine]:
        call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        calls = _landlock._CallFilter()
        for name in LACKS[machine]:
            calls.answer(name, errno.EPERM)
        calls.load()
    sys.exit(main(arguments))
