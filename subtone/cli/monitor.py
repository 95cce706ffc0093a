"""`subtone monitor`"""

from typing import Annotated

from typer import Argument, Option


def command(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run folders or Redis URLs. Several are overlaid.")],
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Listen here, instead of on loopback.")] = None,
    port: Annotated[int | None, Option(metavar="N", help="Listen on this port.")] = None,
    token: Annotated[
        str | None, Option(metavar="TEXT", envvar="SUBTONE_TOKEN", help="The token that every request must carry.")
    ] = None,
) -> None:
    """Serve the dashboard for live or finished runs, until Ctrl-C."""
    from subtone_cluster.monitor.config import MonitorConfig
    from subtone_cluster.monitor.dashboard.serving import serve_runs

    serve_runs(runs, MonitorConfig(host=host, port=port, token=token), lambda line: print(line, flush=True))
