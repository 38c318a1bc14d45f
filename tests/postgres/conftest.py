from tests.postgres.fixtures import own_postgres_server, postgres_server, postgres_url  # noqa: F401
