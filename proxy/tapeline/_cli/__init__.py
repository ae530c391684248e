"""The `tapeline` command. Each command imports what it needs when it runs, so that help is quick."""

import gc
import os
import sys
from contextlib import closing, suppress
from pathlib import Path

import click

from tapeline_store._errors import TapelineError

from .. import __version__
from .._project.project import Project
from .._terminal import ERROR_FILE, say
from . import (
    calibrate,
    check,
    conversations,
    counterfactuals,
    demo,
    env,
    explaining,
    files,
    plugin,
    reading,
    reask,
    remote,
    retention,
    serve,
    tools,
    trust,
    ui,
    vault,
    wrappers,
)
from .common import FAILED, store_option


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="tapeline")
@store_option
def cli() -> None:
    """Record an agent's LLM and tool traffic, and replay it in the same order with no network.

    \b
      tapeline record --name booking -- python agent.py
      tapeline replay booking -- python agent.py

    RUN is a name, the start of an id, `last`, or the path of a .tape file.
    """


for command in (
    demo.demo,
    wrappers.record,
    wrappers.replay,
    calibrate.calibrate,
    reading.runs,
    reading.show,
    conversations.conversations,
    conversations.extract,
    explaining.why,
    explaining.diff,
    ui.ui,
    counterfactuals.fork,
    reask.reask,
    counterfactuals.explore,
    check.check,
    trust.trust,
    serve.serve,
    env.env,
    remote.push,
    remote.pull,
    retention.tier,
    retention.gc,
    reading.verify,
    files.import_,
    files.export,
    vault.vault,
    tools.stdio,
    tools.doctor,
    plugin.pytest_plugin,
):
    cli.add_command(command)


def _command_name(words: list[str]) -> str | None:
    """The command that these arguments name, even if click will refuse them."""
    options = (one for one in cli.params if isinstance(one, click.Option) and not one.is_flag)
    take_values = {flag for option in options for flag in option.opts}
    rest = iter(words)
    for word in rest:
        if word in take_values:
            next(rest, None)  # a store may be named like a command
        elif word in cli.commands:
            return word
    return None


def main() -> None:
    # Once glibc has freed a block this large, it keeps smaller ones for reuse (see M_MMAP_THRESHOLD in
    # mallopt(3)). Otherwise each long request's buffers are mapped afresh, which takes half of its time.
    bytes(2 * 2**20)
    # A wrapper's low exit codes are the program's, so its own failures have one that programs do not use.
    failed = FAILED if _command_name(sys.argv[1:]) in ("record", "replay", "fork", "stdio") else 2
    error_file = os.environ.pop(ERROR_FILE, "")

    def fail(cause: str) -> int:
        say(cause)
        if error_file:
            with suppress(OSError):
                Path(error_file).write_text(cause, "utf-8", "backslashreplace")
        return failed

    try:
        with closing(Project()) as project:
            code = cli.main(prog_name="tapeline", standalone_mode=False, obj=project)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = failed
    except TapelineError as error:
        code = fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except MemoryError:
        code = fail("out of memory. docs/limits.md says what is held whole")
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        with suppress(OSError):  # or Python tries the same write again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = failed
    except Exception:
        sys.excepthook(*sys.exc_info())
        code = fail("this is a bug in Tapeline")
    # All is closed by now. Python would still search every object for cycles as it exits, which takes
    # an eighth of a short command's time.
    gc.freeze()
    sys.exit(code)
