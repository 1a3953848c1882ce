#version 450
// Reads a picture that only a sampler can decode, such as a camera's YCbCr, into RGBA bytes.

layout(local_size_x = 64) in;
layout(binding = 0) uniform sampler2D picture;
layout(binding = 1) writeonly buffer To { uint texels[]; };
layout(push_constant) uniform Launch { uvec2 size; };

void main() {
  uvec2 at = gl_GlobalInvocationID.xy;
  if (at.x < size.x)
    texels[at.y * size.x + at.x] = packUnorm4x8(textureLod(picture, (vec2(at) + 0.5) / vec2(size), 0.0));
}
