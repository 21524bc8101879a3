/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One step of Stormer's method for some of the bodies, each of which is a
 * position and a mass. The track has all n bodies at each time in turn. */
kernel void advance(global float4 *track, uint n, uint time, uint first,
                    uint count, float step_squared, float softening_squared)
{
    local float4 tile[64];
    global float4 *now = track + (size_t)time * n;
    const uint lane = get_local_id(0);
    const uint i = first + min((uint)get_global_id(0), count - 1);
    const float4 self = now[i];
    float3 pull = 0;

    for (uint base = 0; base < n; base += 64) {
        float3 sum = 0;

        tile[lane] = base + lane < n ? now[base + lane] : (float4)0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint j = 0; j < 64; j++) {
            const float3 way = tile[j].xyz - self.xyz;
            const float near = rsqrt(dot(way, way) + softening_squared);

            sum += way * (tile[j].w * near * near * near);
        }
        pull += sum;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (get_global_id(0) < count)
        (now + n)[i] = (float4)(2 * self.xyz - (now - n)[i].xyz +
                                    pull * step_squared,
                                self.w);
}
