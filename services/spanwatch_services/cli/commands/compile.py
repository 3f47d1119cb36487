"""`spanwatch compile`."""

from typing import Annotated

import typer

from spanwatch_services.terminal import display


def compile(
    portable: Annotated[
        bool,
        typer.Option("--portable", help="For an image: suit most processors, and write into the package."),
    ] = False,
) -> None:
    """Compile everything now, so that no later command has to.

    Example: spanwatch compile
    """
    from spanwatch.native.portable import compile_portably

    if portable:
        compile_portably()

    from spanwatch.compiling import compile_kernels

    compile_kernels()
    display.note("everything is compiled")
