# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A real slurmdbd and MariaDB on ctl. The database lives in memory, and lets in
# everybody on that host.

accounting_slurm_conf() {
    local type tres=gres/gpu
    for type in $(distinct "${FABRIC_GPUS[*]} ${LOCAL_GPUS[*]}"); do
        tres+=,gres/${CLASSES[$type]:-gpu}:$type
    done
    ((!SHARDS)) || tres+=,gres/shard
    cat <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=ctl
AccountingStorageTRES=$tres
AccountingStorageEnforce=limits
JobAcctGatherType=jobacct_gather/linux
END
}

accounting_write_config() {
    cat >"$LAB/etc/slurm/mariadb.cnf" <<END
[mariadbd]
datadir=/run/mysqld/data
socket=/run/mysqld/mysqld.sock
bind-address=127.0.0.1
skip-grant-tables
skip-name-resolve
innodb-use-native-aio=0
innodb-log-file-size=16M
innodb-lock-wait-timeout=900
END
    cat >"$LAB/etc/slurm/slurmdbd.conf" <<END
AuthType=auth/munge
DbdHost=ctl
SlurmUser=slurm
PidFile=/run/slurm/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
END
    chmod 600 "$LAB/etc/slurm/slurmdbd.conf"
    on ctl chown slurm: /etc/slurm/slurmdbd.conf
}

accounting_start() {
    accounting_write_config
    on ctl install -d -o mysql -g mysql /run/mysqld
    logged "$LAB/log/mariadb-install.log" on ctl mariadb-install-db \
        --defaults-file=/etc/slurm/mariadb.cnf --user=mysql --skip-test-db \
        --force
    daemon_start mariadb ctl
    # slurmdbd would create it after a failed connect and then reuse that
    # handle, on which recent releases of libmariadb refuse every result.
    on ctl mariadb-admin --no-defaults --host=127.0.0.1 create slurm_acct_db
    daemon_start slurmdbd ctl
    logged "$LAB/log/sacctmgr.log" on ctl sh -ec '
        sacctmgr -i add cluster lab
        sacctmgr -i add account users
        sacctmgr -i add user alice,bob,carol account=users'
}
