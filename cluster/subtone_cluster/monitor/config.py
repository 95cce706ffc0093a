from dataclasses import dataclass


@dataclass(frozen=True)
class MonitorConfig:
    dashboard: bool = True
    """Serve the dashboard while the run is live."""
