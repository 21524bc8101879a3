# SPDX-License-Identifier: GPL-2.0-or-later
#
# usage: gnuplot -c plot.gp ROWS COUNT UNIT >SVG
count = ARG2 + 0
set terminal svg size 900, 90 + 44 * count font "sans,12" noenhanced background "white"
set datafile separator "\t"
set border 1
set xtics nomirror
set ytics scale 0
set grid xtics
set key above right
set lmargin at screen 0.5
set xlabel ARG3 . " (bar: median, line: up to p99)"
set xrange [0:*]
set yrange [count - 0.4:-0.6]
set offsets 0, graph 0.15, 0, 0
set style fill solid noborder
plot ARG1 using (0):0:(0):4:($0 - 0.36):0:ytic(1) with boxxyerror lc "#1f77b4" title "hotgres", \
    "" using (0):0:(0):8:0:($0 + 0.36) with boxxyerror lc "#bbbbbb" title "baseline", \
    "" using 4:($0 - 0.18):($5 - $4):(0) with vectors nohead lc "black" notitle, \
    "" using 8:($0 + 0.18):($9 - $8):(0) with vectors nohead lc "black" notitle, \
    "" using 9:($0 + 0.18):6 with labels left offset 0.5, 0 font ",10" notitle
