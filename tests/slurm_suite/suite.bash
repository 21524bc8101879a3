# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Runs Slurm's own tests in a stock lab and a hotgres lab, and compares them
# check by check. A bats test is named after the test of Slurm's that it runs,
# and says what is known of it, so that a lab in which nothing runs cannot pass.
#
# A run leaves in $RESULTS, as TEST.SIDE.KIND:
#   log      all that the test printed
#   checks   "passed NAME", "failed NAME" or "skipped NAME" for each of its checks
#   verdict  passed, failed or skipped
#   reason   why it did not pass
#   leases   how many devices the broker granted meanwhile

load ../cluster/helpers
load ../cluster/pair

RESULTS=$BATS_FILE_TMPDIR/results
TABLES=$CHECKOUT/docs/slurm-tests.md
export COMMAND_TIMEOUT=600

# prepare KIND: has the lab's controller make ready for "expect" or "python".
prepare() {
    local build configured home=$HOTGRES_LAB/home/suite
    build=$(lab build --stock ${HOTGRES_TEST_SLURM:+--slurm "$HOTGRES_TEST_SLURM"})
    mkdir -p "$home/build" "$RESULTS"
    # Without this directory, the source itself has been configured.
    configured=$build/slurm-build
    [[ ! -d $configured ]] || cp -r "$configured"/{config.h,slurm} "$home/build"
    as root /mnt/checkout/tests/slurm_suite/prepare "$1" "$(slurm_version)"
}

# expect_labs_up GPUS: with so many on each node, unless that is what is up.
expect_labs_up() {
    ! grep -sq "Gres=gpu:a100:$1," "$BATS_FILE_TMPDIR/stock/etc/slurm/slurm.conf" ||
        return 0
    on_both lab_down
    on_both side_up --slurm-tests --accounting --cores \
        --nodes 4 --slots "$1" --pool a100:$((4 * $1)) \
        --slurm-conf GresTypes=gpu,craynetwork \
        --gres-conf 'Name=craynetwork Count=4' \
        --node-conf "n1,n2,n3,n4:Gres=gpu:a100:$1,craynetwork:4" \
        --slurm-conf AccountingStorageTRES=gres/gpu \
        --slurm-conf SchedulerParameters=bf_interval=2,batch_sched_delay=0
    on_both prepare expect
}

python_labs_up() {
    on_both side_up --slurm-tests --accounting --bare --nodes 1 \
        --slurm-conf SlurmdSpoolDir= --slurm-conf SlurmdPidFile=
    on_both lab kill slurmdbd
    side hotgres lab start broker
    on_both prepare python
}

# run_expect TEST STEM: such a test exits with 255 to skip.
run_expect() {
    local verdict=passed
    as root scancel --user=alice
    # Slurm's tests leave out a node that is completing or planned.
    wait_for prints idle as root sinfo --noheader --format=%T
    as alice env -C /home/suite/expect "./$1" </dev/null &>"$2.log" ||
        case $? in 255) verdict=skipped ;; *) verdict=failed ;; esac
    echo $verdict >"$2.verdict"
    sed -En 's/^\[[^]]*\] \w+ +Subtest +([0-9]+) (\w+) +:.*/\2 \1/p' \
        "$2.log" >"$2.checks"
    sed -En -e 's/^  Subtest +[0-9]+ (failed|skipped) +: //p' \
        -e 's/^\[[^]]*\] \w+ +(.*) \((skip|fail)@globals.*/\1/p' \
        "$2.log" >"$2.reason"
}

# run_python TEST STEM
run_python() {
    local verdict=passed
    # Each test drops the database, which slurmdbd cannot be left to create.
    as root mariadb --no-defaults --host=127.0.0.1 \
        -e 'create database if not exists slurm_acct_db'
    as root env -C /home/suite/python python3 -m pytest --auto-config \
        --no-color -rA "tests/$1.py" </dev/null &>"$2.log" || verdict=failed
    sed -En -e 's/^(PASSED|FAILED|SKIPPED) ([^ ]+).*/\L\1 \2/p' \
        -e 's/^ERROR (tests[^ ]+).*/failed \1/p' "$2.log" >"$2.checks"
    if [[ $verdict == passed ]] && grep -q ^skipped "$2.checks"; then
        verdict=skipped
    fi
    echo $verdict >"$2.verdict"
    sed -En 's/^(FAILED|ERROR|SKIPPED) (\[[0-9]+\] )?(tests|lib)[^ ]+ (- )?//p' \
        "$2.log" >"$2.reason"
}

count_leases() {
    [[ $SIDE == hotgres ]] || { echo 0 && return; }
    sed -n 's/.*job [0-9]*: leased on [^:]*://p' "$HOTGRES_LAB/log/broker.log" |
        wc -w
}

run_on_side() {
    local stem=$RESULTS/$1.$SIDE before
    before=$(count_leases)
    if [[ $1 == test_* ]]; then
        run_python "$1" "$stem"
    else
        run_expect "$1" "$stem"
    fi
    echo $(($(count_leases) - before)) >"$stem.leases"
}

# result SIDE KIND: of this bats test.
result() {
    cat "$RESULTS/$BATS_TEST_DESCRIPTION.$1.$2"
}

# Prints the names of the tests that match in the labs' copy of the suite.
slurm_tests() {
    find "$BATS_FILE_TMPDIR/stock/home/suite" -regextype egrep -type f \
        -regex ".*/($1)(\.py)?" -printf '%f\n' | sed 's/\.py$//' | sort -V
}

show_logs() {
    local name
    for name in "${SIDES[@]}"; do
        echo "--- $name: $(result "$name" verdict)"
        result "$name" log | grep -Ev '^\[[^]]*\] (Debug|Trace|Command)|^ \(' |
            tail -n 40
    done
}

# Whatever passes on stock passes on hotgres: the whole, and each check.
assert_as_good_as_stock() {
    [[ $(result stock verdict) != passed ]] || prints passed result hotgres verdict
    prints '' comm -23 <(result stock checks | grep ^passed | sort) \
        <(result hotgres checks | sort)
    side hotgres assert_no_violation
}

# compare pool|own-gres|no-job [EXCUSE]
#
# The first word says where the test's GPUs come from: only "pool" must lease
# some. Stock must pass, or else give a reason that matches the pattern EXCUSE;
# the bats test is then skipped, with that reason.
compare() {
    local name=$BATS_TEST_DESCRIPTION reason
    [[ $(slurm_tests "$name") ]] ||
        skip "Slurm $(slurm_version) has no such test"
    on_both run_on_side "$name"
    echo "$1" >"$RESULTS/$name.kind"
    show_logs
    assert_as_good_as_stock
    if [[ $1 == pool ]]; then
        (($(result hotgres leases) > 0))
    else
        prints 0 result hotgres leases
    fi
    [[ $(result stock verdict) != passed ]] || return 0
    reason=$(result stock reason | head -n 1)
    [[ ${2:-} && $reason =~ $2 ]]
    skip "$(result stock verdict) on stock: $reason"
}

# Prints "passed (9/9)", with the number of checks that passed if it counts any.
table_cell() {
    awk -v verdict="$(<"$1.verdict")" '
        /^passed/ { passed++ }
        END { printf NR ? "%s (%d/%d)" : "%s", verdict, passed, NR }' "$1.checks"
}

table_row() {
    local stem=$RESULTS/$1 note
    case $(<"$stem.kind") in
    pool) note='' ;;
    own-gres) note='Writes its own GRES configuration. ' ;;
    no-job) note='Runs no GPU job. ' ;;
    esac
    if [[ $(<"$stem.hotgres.verdict") != passed ]]; then
        note+=$(sed 's/|/\\|/g' "$stem.hotgres.reason" | paste -sd';' |
            sed 's/;/; /g')
    fi
    echo "| $1 | $(table_cell "$stem.stock") | $(table_cell "$stem.hotgres") |" \
        "$(<"$stem.hotgres.leases") | ${note% } |"
}

# write_table KIND PATTERN: fails unless every test that matches has been run.
# With tests/run --all, their table then replaces the one in the manual.
write_table() {
    local name table=$BATS_TEST_TMPDIR/table version mark
    version=$(slurm_version)
    mark="<!-- $1 ${version%.*} -->"
    [[ $(slurm_tests "$2") ]]
    {
        printf '\n| Test | Stock %s | hotgres | Leases | Notes |\n' "$version"
        echo '|---|---|---|--:|---|'
        for name in $(slurm_tests "$2"); do
            [[ -e $RESULTS/$name.kind ]] || {
                echo "$name has not been run" >&2
                return 1
            }
            table_row "$name"
        done
        echo
    } >"$table"
    [[ ${HOTGRES_TEST_ALL:-} ]] || return 0
    grep -qx "$mark" "$TABLES"
    flock "${TABLES%/*}" sed -i \
        -e "/^$mark$/,/^<!-- end -->$/ { /^<!--/!d }" \
        -e "/^$mark$/r $table" "$TABLES"
}
