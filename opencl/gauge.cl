/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernels of gauge.c, which computes the same on the host. */

/* 32 chains of x = x * x + c. The map is chaotic, so one wrong bit anywhere
 * changes the result, and fma() rounds alike on every device. */
kernel void churn(global uint *out, uint seeds, uint rounds, float c)
{
    const float16 lanes =
        (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const float first = get_global_id(0) % seeds * 32;
    float16 x = (lanes + first) * 0x1p-12f;
    float16 y = (lanes + first + 16) * 0x1p-12f;

#pragma unroll 8
    for (uint i = 0; i < rounds; i++) {
        x = fma(x, x, (float16)c);
        y = fma(y, y, (float16)c);
    }
    const uint16 bits = as_uint16(x) + as_uint16(y);
    const uint8 eight = bits.lo + bits.hi;
    const uint4 four = eight.lo + eight.hi;
    out[get_global_id(0)] = four.x + four.y + four.z + four.w;
}

uint pattern(uint index, uint key)
{
    return (index + key) * 2654435761u ^ key;
}

kernel void paint(global uint *words, uint key)
{
    words[get_global_id(0)] = pattern(get_global_id(0), key);
}

kernel void inspect(global const uint *words, uint key, global uint *wrong)
{
    if (words[get_global_id(0)] != pattern(get_global_id(0), key))
        atomic_inc(wrong);
}

kernel void copy(global const uint4 *from, global uint4 *to)
{
    to[get_global_id(0)] = from[get_global_id(0)];
}
