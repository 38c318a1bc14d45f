"""The tables, which the first connection makes.

Text is kept as bytes, since a path or a value from a file may hold what `text` cannot. A column
that ends in `_key` holds `key_of` something, as a signed number.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import psycopg

from dicombar.block import Scheme
from dicombar.errors import IndexAccessError

Connection = psycopg.Connection[tuple[Any, ...]]

FORMAT_VERSION = 1
INDEXED_BYTES = 2000
"""How much of a path is in a B-tree, whose entries cannot be as long as paths can."""

# Advisory locks have two numbers. The first says what is locked, and the second which one.
SCHEMA_LOCK, HOST_LOCK, GRAPH_LOCK = range(0x44424100, 0x44424103)

_LEAST_PGVECTOR = [0, 8]  # for iterative scans
_COUNTS = ("files", "frames", "blank_frames", "regions", "blank_regions")
_GROUPS = "folder, modality_key, state, tables"
_TABLES = f"""
CREATE TABLE format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE folders (
    folder bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host bytea NOT NULL,
    path bytea NOT NULL  -- with a slash at its end
);
CREATE UNIQUE INDEX ON folders (host, sha256(path));
CREATE INDEX ON folders (host, substr(path, 1, {INDEXED_BYTES}));
CREATE SEQUENCE file_numbers;
CREATE TABLE files (
    file bigint PRIMARY KEY, folder bigint NOT NULL,
    series_key bigint NOT NULL, patient_key bigint NOT NULL, modality_key bigint NOT NULL,
    path_key bigint NOT NULL,
    frames int NOT NULL, blank_frames int NOT NULL,
    regions int NOT NULL, blank_regions int NOT NULL,
    tables int[] NOT NULL,  -- the numbers of those that hold its barcodes
    term_keys bigint[],
    name bytea NOT NULL,
    stamp bytea NOT NULL, state int NOT NULL, reason bytea NOT NULL, contents bytea NOT NULL,
    unchecked bytea NOT NULL, placed bytea NOT NULL,
    modality bytea NOT NULL, patient bytea NOT NULL,
    study bytea NOT NULL, series bytea NOT NULL, instance bytea NOT NULL,
    frame_of_reference bytea NOT NULL,
    block bytea,
    files int NOT NULL DEFAULT 1,  -- so that one query sums either files or tallies
    UNIQUE (folder, name)
);
CREATE INDEX ON files (path_key);
CREATE INDEX ON files (series_key);
CREATE INDEX ON files USING gin (term_keys) WHERE term_keys NOTNULL;

-- Every search says how many images it covered, and counting files would take longer than it.
CREATE TABLE tallies (
    folder bigint REFERENCES folders ON DELETE CASCADE, modality_key bigint, state int,
    tables int[], {", ".join(f"{each} bigint NOT NULL" for each in _COUNTS)},
    PRIMARY KEY ({_GROUPS})
);
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql SET search_path = dicombar AS $$ BEGIN
    INSERT INTO tallies
    SELECT {_GROUPS}, {", ".join(f"sum({each}) * TG_ARGV[0]::int" for each in _COUNTS)}
    FROM changed GROUP BY {_GROUPS}
    ON CONFLICT ({_GROUPS}) DO UPDATE
    SET {", ".join(f"{each} = tallies.{each} + excluded.{each}" for each in _COUNTS)};
    RETURN NULL;
END $$;
CREATE TRIGGER added AFTER INSERT ON files
    REFERENCING NEW TABLE AS changed EXECUTE FUNCTION tally('1');
CREATE TRIGGER dropped AFTER DELETE ON files
    REFERENCING OLD TABLE AS changed EXECUTE FUNCTION tally('-1');
CREATE TRIGGER changed_to AFTER UPDATE ON files
    REFERENCING NEW TABLE AS changed EXECUTE FUNCTION tally('1');
CREATE TRIGGER changed_from AFTER UPDATE ON files
    REFERENCING OLD TABLE AS changed EXECUTE FUNCTION tally('-1');

CREATE TABLE schemes (
    number int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,  -- of its table, barcodes_1 and so on
    name text NOT NULL, version int NOT NULL, bits int NOT NULL, of_regions boolean NOT NULL,
    UNIQUE (name, version, bits, of_regions)
);
CREATE TABLE mount_points (host bytea NOT NULL, path bytea NOT NULL);
CREATE UNIQUE INDEX ON mount_points (host, sha256(path));
CREATE TABLE sources (
    host bytea NOT NULL, path bytea NOT NULL, owner_key bigint NOT NULL, record text NOT NULL
);
CREATE UNIQUE INDEX ON sources (host, sha256(path));
CREATE INDEX ON sources (host, substr(path, 1, {INDEXED_BYTES}));
CREATE INDEX ON sources (owner_key)
"""
# The keys are repeated from `files`, so that a filtered scan reads one narrow table.
_BARCODES = """
CREATE TABLE {table} (
    file bigint NOT NULL, folder bigint NOT NULL,
    series_key bigint NOT NULL, patient_key bigint NOT NULL, modality_key bigint NOT NULL,
    position int NOT NULL,
    code bit({bits}) NOT NULL,
    PRIMARY KEY (file, position)
);
CREATE INDEX ON {table} (folder)
"""


class Family(NamedTuple):
    """Barcodes that are searched together, and so have a table. Blank ones are left out of it."""

    scheme: Scheme
    of_regions: bool


def table_name(number: int) -> str:
    return f"barcodes_{number}"


def prepare(connection: Connection) -> None:
    """Make the schema if there is none, and put it and pgvector on the connection's path."""
    with connection.transaction():
        if not _version(connection):
            connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", [SCHEMA_LOCK])
        home = _pgvector_schema(connection)
        connection.execute("SELECT set_config('search_path', %s, false)", [f"dicombar, {home}"])
        if (version := _version(connection)) > FORMAT_VERSION:
            raise IndexAccessError("made by a later release", mend="upgrade dicombar")
        if not version:
            if not connection.execute(
                "SELECT FROM pg_namespace WHERE nspname = 'dicombar'"
            ).rowcount:
                connection.execute("CREATE SCHEMA dicombar")
            connection.execute(f"SET LOCAL search_path = dicombar; {_TABLES}")


def read_tables(connection: Connection) -> dict[Family, int]:
    rows = connection.execute("SELECT number, of_regions, name, version, bits FROM schemes")
    return {Family(Scheme(*scheme), of_regions): number for number, of_regions, *scheme in rows}


def ensure_tables(connection: Connection, families: Collection[Family]) -> Mapping[Family, int]:
    """The numbers of these families' tables, among others. Call it before taking any other lock."""
    if (tables := read_tables(connection)).keys() >= set(families):
        return tables
    connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", [SCHEMA_LOCK])
    insert = """INSERT INTO schemes (name, version, bits, of_regions) VALUES (%s, %s, %s, %s)
                RETURNING number"""
    for scheme, of_regions in sorted(set(families) - read_tables(connection).keys()):
        [(number,)] = connection.execute(insert, [*scheme, of_regions])
        connection.execute(_BARCODES.format(table=table_name(number), bits=8 * scheme.size))
    return read_tables(connection)


def _version(connection: Connection) -> int:
    query = "SELECT FROM pg_tables WHERE schemaname = 'dicombar' AND tablename = 'format'"
    if not connection.execute(query).rowcount:
        return 0
    [(version,)] = connection.execute("SELECT version FROM dicombar.format")
    return int(version)


def _pgvector_schema(connection: Connection) -> str:
    query = """SELECT extnamespace::regnamespace::text, extversion FROM pg_extension
               WHERE extname = 'vector'"""
    if not connection.execute(query).rowcount:
        try:
            connection.execute("CREATE EXTENSION vector SCHEMA public")
        except psycopg.DatabaseError as error:
            raise IndexAccessError(
                f"the database lacks pgvector: {error.diag.message_primary}",
                mend="install that on the server, and run CREATE EXTENSION vector as a superuser",
            ) from error
    [(schema, version)] = connection.execute(query)
    if [int(each) for each in version.split(".")[:2]] < _LEAST_PGVECTOR:
        mend = "install 0.8 or later on the server, and run ALTER EXTENSION vector UPDATE"
        raise IndexAccessError(f"the database's pgvector {version} is too old", mend=mend)
    return str(schema)
