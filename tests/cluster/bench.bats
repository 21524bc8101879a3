#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The benchmarks and the trace replay still run, and read and report rightly.
# Nothing here judges a time.

load helpers

setup() {
    export TMPDIR=$BATS_TEST_TMPDIR
    cd "$BATS_TEST_TMPDIR" || return
}

replay() {
    "$CHECKOUT/contrib/replay/hotgres-replay" "$@" 3>&-
}

# check TEXT [OPTION...]: reads it as a trace.
check() {
    printf %b "$1" >trace.csv
    "$READER" "${@:2}" trace.csv
}

build_reader() {
    echo $'submit,duration,gpus,cpus,memory\n0,1,1,1,1' >trace.csv
    replay --check trace.csv >/dev/null
    READER=$(lab build)/contrib/replay/read-trace
}

@test "a trace means the same however it was saved, and a bad one names its fault" {
    local head='submit,duration,gpus,cpus,memory\n' text
    local expected=$'submit,duration,gpus,cpus,memory\n0.000,90.000,1,2.5,2048\n60.000,7200.000,8,96,512'
    build_reader
    for text in "${head}5,90,1,2.5,2048\n65,7200,8,96,512" \
        '\xef\xbb\xbfJobs\r\n\r\nGPUs;CPUs;Submit (min);Run time;Memory (GB)\r\n8;96;1;2 h;0,5\r\n;;;;\r\n1;2,5;0;90;2\r\n' \
        'Name|Submit|Elapsed|NGPUs|NCPUS|ReqMem\n"a|\nb"|2024-02-29T23:59:30|00:01:30|1|2.5|2G\nc|2024-03-01 01:00:30+01:00|0-02:00:00|8|96|512M\n'; do
        prints "$expected" check "$text"
    done
    iconv -t UTF-16 trace.csv >wide.csv
    prints "$expected" "$READER" wide.csv
    prints "$expected" check 'at,duration,gpus,cpus,held_gb\n1/2/24 9:00,90,1,2.5,2\n1/2/24 9:01,"7,200",8,96,.5' \
        --column submit=at --column memory=held_gb --decimal . --time-format '%d/%m/%y %R'

    while IFS='|' read -r text cause; do
        run -1 check "$head$text"
        assert_contains "$output" "$cause"
    done <<'END'
\n0,"7,200",1,1,1|trace.csv:3: duration "7,200" has two readings
0,10:30,1,1,1|is not [DAYS-]HOURS:MINUTES:SECONDS
01/02/2024 09:00,1,1,1,1|give --time-format
45323.4,1,1,1,1|a spreadsheet's days
0,1,-1,1,1|gpus "-1" is negative
0,1,1,1|memory "" is empty
0,1,5,1,1,1|6 cells under 5 headings
|there is no job
END
    run -1 check 'submit,duration,gpus,cpus\n0,1,1,1'
    assert_contains "$output" 'no column is headed memory'
}

@test "the replay plays every job that fits, and a pool gathers what nodes split" {
    # CPUs put the first two jobs on different nodes. Each job lasts for seconds
    # of real time, as one that ends before the broker sees it gets no attach.
    printf '%s\n' submit,duration,gpus,cpus,memory 0,600,1,60,1024 0,600,1,60,1024 \
        1,500,2,1,1024 2,60,5,1,1024 >trace.csv
    run -0 replay --nodes 2 --gpus 2 --seconds 4 --output out trace.csv
    assert_contains "$output" 'leaving out 1 jobs larger than the cluster'
    assert_contains "$output" 'Attaches avoided'
    # Jobs are listed as they end.
    prints '1 1 2' xargs < <(cut -f 1 out/fixed.tsv)
    prints '2 1 1' xargs < <(cut -f 1 out/pooled.tsv)
    grep -qP '^Attaches\t-\t4\t' out/summary.tsv
}

@test "parts of the benchmark run, and merge into the page around its prose" {
    mkdir -p docs/performance
    printf '%s\n' before '<!-- table -->' stale '<!-- end -->' after >docs/performance.md
    printf 'kept\tms\t3\t12\t13\tstock\t3\t10\t11\tratio <= %s\n' 1.15 1.25 \
        >docs/performance/jobs.tsv
    "$CHECKOUT/tests/bench/run" --quick --docs docs cold cycles broker 3>&-
    run -0 cat docs/performance.md
    assert_equal "${lines[0]} ${lines[-1]}" 'before after'
    [[ $output != *stale* ]]
    assert_contains "$output" '| 1.20 x | at most 1.15 x | **no** |'
    assert_contains "$output" '| 1.20 x | at most 1.25 x | yes |'
    assert_contains "$output" 'backgrounded script: '
    assert_contains "$output" 'backfill cycle, pool full'
    assert_contains "$output" 'every agent back'
    grep -q '</svg>' docs/performance/cold.svg
}
