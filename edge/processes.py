"""Starting another process of this package."""

import sys


def python_command(module: str) -> list[str]:
    """Runs the module's `main`. `-m` would prefer a folder named edge in the working directory."""
    return [sys.executable, "-c", f"import sys; del sys.path[0]; from {module} import main; main()"]
