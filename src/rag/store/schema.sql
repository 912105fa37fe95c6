CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    location TEXT NOT NULL UNIQUE,
    recipe TEXT, -- JSON that builds it again. A log has none.
    commit_id TEXT,
    cursor TEXT, -- How far a log was read.
    updated TEXT
);

CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL, -- Size and times. While it stays the same, the file is not read again.
    hash TEXT NOT NULL, -- Of the text. Empty for a binary file.
    UNIQUE (source, path)
);

CREATE TABLE contents (file INTEGER PRIMARY KEY REFERENCES files, zlib BLOB NOT NULL);

-- Ids are never used twice, so a vector that comes late cannot land on another chunk.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    file INTEGER NOT NULL REFERENCES files,
    kind TEXT NOT NULL,
    line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    heading TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX chunks_by_file ON chunks (file, kind);

CREATE TABLE symbols (name TEXT NOT NULL, standing INTEGER NOT NULL, chunk INTEGER NOT NULL);
CREATE INDEX symbols_by_name ON symbols (name, standing);
CREATE INDEX symbols_by_chunk ON symbols (chunk);

CREATE TABLE log_lines (
    chunk INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    message TEXT NOT NULL, -- Without its time and process id.
    count INTEGER NOT NULL,
    seen INTEGER NOT NULL, -- Rises with each line. The lowest goes first when the log is full.
    UNIQUE (file, message)
);
CREATE INDEX log_lines_by_age ON log_lines (file, seen);

CREATE VIRTUAL TABLE words USING fts5 (
    heading, path, text, content = '', contentless_delete = 1, tokenize = 'porter unicode61'
);

-- Each has its vectors in the table vectors_<id>. A second one exists only while the model is changed.
CREATE TABLE embeddings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL,
    dimension INTEGER NOT NULL,
    family TEXT NOT NULL,
    fingerprint BLOB NOT NULL, -- The vector of a fixed text, which tells two models of one name apart.
    active INTEGER NOT NULL
);
