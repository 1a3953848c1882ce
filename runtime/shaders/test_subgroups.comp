#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
// Uses subgroups as the kernels do. SelfTest.cpp knows the answer.

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint SIZE = 1;
layout(binding = 0) readonly buffer Given { float given[]; };
layout(binding = 1) writeonly buffer Answer { vec4 answer[]; };

void main() {
  uint at = gl_WorkGroupID.x * gl_WorkGroupSize.x + gl_SubgroupID * SIZE + gl_SubgroupInvocationID;
  float value = given[at], sum = value;
  for (uint distance = 1; distance < SIZE; distance *= 2)
    sum += subgroupShuffleXor(sum, distance);
  float next = subgroupShuffle(value, (gl_SubgroupInvocationID + 1) % SIZE);
  answer[at] = vec4(sum, next, subgroupAdd(value), subgroupMax(value));
}
