"""Read-only pages over the App's database."""

from triagebot.app.dashboard.routes import dashboard_router

__all__ = ["dashboard_router"]
