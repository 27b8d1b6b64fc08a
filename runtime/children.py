"""Starting Python in a process of its own, with nothing imported from the user's folder."""

import sys

# `-m` and `-c` put the working folder first on the path, where a random.py would replace Python's.
SAFE_PATH_CODE = "import sys; sys.path[:] = filter(None, sys.path)"
# The same for libraries that write their own command line. Python heeds it from 3.11.
SAFE_PATH_ENVIRONMENT = {"PYTHONSAFEPATH": "1"}


def module_command(module: str, *arguments: str) -> list[str]:
    """What `python -m` does."""
    code = f"{SAFE_PATH_CODE}; import runpy; runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-c", code, *arguments]
