"""`python -m cubinsize.github prepare|publish`: the steps before and after the uploads."""

import sys

from cubinsize.errors import CubinsizeError, UsageError, make_internal_error
from cubinsize.github import runner

# Lazy, so that a broken dependency is reported: it would exit with 1, which means "over budget".
lazy from cubinsize.github.prepare import run_prepare_step
lazy from cubinsize.github.publish import run_publish_step


def main(arguments: list[str]) -> int:
    try:
        match arguments:
            case ["prepare"]:
                return run_prepare_step()
            case ["publish"]:
                return run_publish_step()
        raise UsageError("usage: python -m cubinsize.github prepare|publish")
    except Exception as error:
        reported = error if isinstance(error, CubinsizeError) else make_internal_error(error)
        runner.annotate("error", str(reported))
        return reported.exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
