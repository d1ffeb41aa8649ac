from collections import Counter

from sqlalchemy import text

from triagebot.store.tables import Base


def stored_bytes(database):
    """Of the values in each column, as the driver gives them, with eight for a number."""
    sizes = Counter()
    with database.read() as session:
        for table in Base.metadata.tables:
            for row in session.execute(text(f"SELECT * FROM {table}")).mappings():
                for column, value in row.items():
                    data = value.encode() if isinstance(value, str) else value
                    sizes[f"{table}.{column}"] += len(data) if isinstance(data, bytes) else 8
    return sizes
