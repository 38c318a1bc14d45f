-- A queue in format 1. Object 1 is not tagged, 2 is not forwarded, 3 never got its name.
BEGIN;
CREATE TABLE objects (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    instance TEXT NOT NULL,
    path TEXT NOT NULL,  -- relative to the store
    stage INTEGER NOT NULL DEFAULT 0,
    conflicted INTEGER NOT NULL DEFAULT 0,
    digest BLOB,  -- of a deleted object, so that a later conflict is still noticed
    warning TEXT,  -- from a destination
    untagged TEXT  -- why
);
CREATE INDEX objects_by_instance ON objects (instance);
CREATE INDEX unfinished_objects ON objects (stage) WHERE stage < 2;
CREATE INDEX untagged_objects ON objects (stage, untagged) WHERE untagged NOTNULL;
CREATE TABLE deliveries (  -- those not yet made
    number INTEGER NOT NULL REFERENCES objects ON DELETE CASCADE,
    destination TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due REAL NOT NULL DEFAULT 0,
    failure TEXT,  -- why it was given up
    PRIMARY KEY (number, destination)
) WITHOUT ROWID;
CREATE INDEX waiting_deliveries ON deliveries (destination, number) WHERE failure IS NULL;
PRAGMA user_version = 1;
COMMIT;
INSERT INTO objects (instance, path, stage) VALUES
    ('1.2.3.4.1', '1.2.3.1/1.2.3.2/1.dcm', 0),
    ('1.2.3.4.2', '1.2.3.1/1.2.3.2/2.dcm', 2),
    ('1.2.3.4.3', '1.2.3.1/1.2.3.2/3.dcm', 0);
INSERT INTO deliveries (number, destination) SELECT number, 'DESTINATION' FROM objects;
