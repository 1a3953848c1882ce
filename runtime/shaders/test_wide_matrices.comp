#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = 128) in;
#define SCOPE gl_ScopeWorkgroup
#include "matrix_product.glsl"
