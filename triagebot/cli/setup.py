"""`triagebot setup`."""

import re
import sys
import webbrowser
from typing import Annotated
from urllib.parse import urlsplit

import typer

from triagebot.errors import BadInput


def setup(
    webhook_url: Annotated[
        str | None, typer.Option("--webhook-url", "--url", help="Where GitHub reaches `serve`. Without it, use --poll.")
    ] = None,
    organization: Annotated[str | None, typer.Option("--org", help="The App's owner, if not your account.")] = None,
    name: Annotated[str | None, typer.Option(help="The App's name, which is unique on GitHub.")] = None,
    runner_repository: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="The private repository whose Macs run the jobs.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The set-up page's port; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the set-up page in a browser.")] = True,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the App of an earlier set-up, and keep other settings.")
    ] = False,
    pull_requests: Annotated[
        bool, typer.Option("--pull-requests", help="Also ask to comment on pull requests and to read CI's wheels.")
    ] = False,
) -> None:
    """Create the GitHub App and write its settings."""
    from triagebot.app.http.registration import Registration, register
    from triagebot.settings import Settings, names_an_app, settings_file

    if names_an_app() and not force:
        raise BadInput(f"{settings_file()} already holds an App's settings; pass --force to replace that App")
    if runner_repository and not re.fullmatch(r"[\w.-]+/[\w.-]+", runner_repository):
        raise BadInput("--runner-repository must have the form OWNER/NAME")
    settings = Settings.load()
    registration = Registration(
        api_url=settings.github_api_url,
        name=name or (f"{organization}-triagebot" if organization else "triagebot"),
        organization=organization,
        webhook_url=webhook_url and _checked(webhook_url),
        runner_repository=runner_repository or settings.runner_repository,
        pull_requests=pull_requests,
    )

    def show(url: str) -> None:
        typer.echo(f"Open {url} to create the App.")
        if browser and sys.stdout.isatty():
            webbrowser.open(url)

    credentials = register(registration, port, show)
    typer.echo(f"Wrote {settings_file()}.")
    typer.echo(f"Install the App at {credentials.html_url}/installations/new")
    if registration.runner_repository:
        typer.echo(f"Install the runners' App on {registration.runner_repository}, by the link on the last page.")
        if pull_requests and not Settings.load().public_url:
            typer.echo("To check pull requests, set TRIAGEBOT_PUBLIC_URL to an address that the Macs can reach.")
    typer.echo(f"Then run: triagebot serve{'' if webhook_url else ' --poll'}")


def _checked(webhook_url: str) -> str:
    if not re.fullmatch(r"https?://[\w.-]+(:\d+)?(/\S*)?", webhook_url):
        raise BadInput("--webhook-url must be an address such as https://bot.example.org/webhook")
    url = urlsplit(webhook_url)
    if url.hostname in ("localhost", "127.0.0.1"):
        raise BadInput("GitHub cannot reach localhost; leave out --webhook-url and use `triagebot serve --poll`")
    return webhook_url if url.path.strip("/") else url._replace(path="/webhook").geturl()
