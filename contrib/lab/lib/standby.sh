# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A second broker on ctl2, and PostgreSQL on db. The database lets in every host
# of the lab, and outlives its processes but not the machine.

standby_settings() {
    printf 'broker.%s\n' standby=ctl2 database_file=/etc/hotgres/database
}

standby_start_database() {
    local data=/var/lib/postgresql
    echo host=db user=hotgres dbname=postgres sslmode=disable \
        >"$LAB/etc/hotgres/database"
    # shellcheck disable=SC2016 # for the inner shell
    logged "$LAB/log/initdb.log" on db sh -ec '
        for dir in /usr/lib/postgresql/*/bin; do :; done
        ln -s "$dir" /run/postgres-bin
        install -d -o postgres -g postgres "$0"
        setpriv --reuid=postgres --regid=postgres --clear-groups \
            /run/postgres-bin/initdb --no-sync --auth=trust --username=hotgres "$0"
        echo host all all samenet trust >>"$0/pg_hba.conf"' "$data"
    daemon_start postgres db
}

# After the broker on ctl, which is therefore the one that acts.
standby_start() {
    daemon_start munged ctl2
    grep -q '^standby' "$LAB/etc/hotgres/hotgres.conf" || return 0
    await "the broker on ctl" host_listens ctl 6830
    daemon_start broker ctl2
}
