"""Alembic's entry point. `Database.migrate` supplies the connection and the transaction."""

from alembic import context

from triagebot.store import signatures  # noqa: F401  (its table joins Base.metadata)
from triagebot.store.tables import Base

context.configure(context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True)
context.run_migrations()
