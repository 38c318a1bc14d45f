"""The shared back end: PostgreSQL with pgvector. It needs the extra `postgres`.

>>> with open_index("postgresql://dicombar@db.example.org/images") as index:
...     index.put(records)
"""

from dicombar.index.postgres.index import PostgresIndex

__all__ = ["PostgresIndex"]
