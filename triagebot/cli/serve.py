"""`triagebot serve`."""

from typing import Annotated

import typer

from repro_runner.records.base import DEFAULT_DEVICE
from triagebot.cli.options import BuildsOption, DeviceOption, WheelsOption


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    poll: Annotated[bool, typer.Option("--poll", help="Ask GitHub for news, so that no public URL is needed.")] = False,
    device: DeviceOption = None,
    builds: BuildsOption = None,
    wheels: WheelsOption = None,
) -> None:
    """Run the GitHub App."""
    from triagebot.app import service
    from triagebot.settings import Settings

    service.serve(
        Settings.load_for_serving(),
        host=host,
        port=port,
        poll=poll,
        device=device or DEFAULT_DEVICE,
        builds=builds or [],
        wheels=wheels,
    )
