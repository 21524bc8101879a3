-- SPDX-License-Identifier: GPL-2.0-or-later

-- One row. The term rises at each start, and leads epochs and generations.
CREATE TABLE broker (term BIGINT NOT NULL);
INSERT INTO broker VALUES (0);

-- Fabrics whose inventory has been read at some time.
CREATE TABLE fabric (name TEXT NOT NULL PRIMARY KEY);

CREATE TABLE host (
    fabric TEXT NOT NULL,
    node TEXT NOT NULL,
    capacity INTEGER NOT NULL,
    PRIMARY KEY (fabric, node)
);

CREATE TABLE device (
    fabric TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    uuid TEXT,
    parent TEXT,
    wiring TEXT NOT NULL
        CHECK (wiring IN ('unplugged', 'attaching', 'plugged', 'leaving')),
    doubts INTEGER NOT NULL, -- fabric calls that may yet take effect
    node TEXT,
    port TEXT,
    address TEXT,            -- on that node, during this boot of it
    boot TEXT,
    dirty INTEGER NOT NULL,
    drain TEXT,              -- each of these three is a reason
    failure TEXT,
    problem TEXT,
    vanished INTEGER NOT NULL,
    ours INTEGER NOT NULL,   -- hotgres attached it, rather than found it there
    since BIGINT NOT NULL,   -- milliseconds since 1970
    used BIGINT NOT NULL,
    enclosure TEXT,
    attributes TEXT,         -- JSON: an object for each source
    bench TEXT,              -- JSON: what hotgres bench has found
    pin TEXT,                -- the node that it must stay on
    PRIMARY KEY (fabric, id)
);

-- A slot that has been granted to a run, until its agent releases it.
CREATE TABLE lease (
    run TEXT NOT NULL,
    node TEXT NOT NULL,
    slot INTEGER NOT NULL,
    job BIGINT NOT NULL,
    uid BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    type TEXT NOT NULL,
    fabric TEXT NOT NULL,
    device TEXT,             -- its id; null once the lease has lost it
    ending INTEGER NOT NULL,
    failure TEXT,
    account TEXT,
    granted BIGINT,          -- milliseconds since 1970
    PRIMARY KEY (run, node, slot)
);

-- A virtual circuit, from before any switch is programmed until its run ends.
CREATE TABLE circuit (
    number INTEGER NOT NULL PRIMARY KEY,
    run TEXT NOT NULL,
    rate BIGINT NOT NULL,          -- bits per second; 0 if none is reserved
    first_device INTEGER NOT NULL, -- indices in the job
    second_device INTEGER NOT NULL,
    path TEXT NOT NULL             -- such as: n1/eth1 sw1/p3 n2
);

-- What has happened, up to history_limit rows.
CREATE TABLE event (
    serial BIGINT NOT NULL PRIMARY KEY,
    time BIGINT NOT NULL,    -- milliseconds since 1970
    action TEXT NOT NULL,
    device TEXT,             -- its name
    type TEXT,
    node TEXT,
    job BIGINT,
    uid BIGINT,              -- the job's user, or else the administrator
    account TEXT,
    began BIGINT,            -- of the lease that a release ends
    reason TEXT
);
