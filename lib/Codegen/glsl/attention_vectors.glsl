// The two products of attention.glsl in float32, each sum made by the invocation that needs it.

#define Chunk vec4
const int CHUNK = 4;

shared vec4 queries[TILE_QUERIES * DEPTH_PITCH], keys[TILE_KEYS * DEPTH_PITCH];
shared vec4 values[TILE_KEYS * FEATURE_PITCH], weightTile[TILE_QUERIES * TILE_KEYS / 4];

void multiplyKeys() {}

vec4 dotsAt(int line, int vector) {
  vec4 dots = vec4(0.0);
  for (int chunk = 0; chunk < DEPTH_CHUNKS; ++chunk) {
    vec4 query = queries[line * DEPTH_PITCH + chunk];
    [[unroll]] for (int key = 0; key < 4; ++key)
      dots[key] += dot(query, keys[(vector * 4 + key) * DEPTH_PITCH + chunk]);
  }
  return dots;
}

void setWeights(int line, int vector, vec4 weights) { weightTile[line * TILE_KEYS / 4 + vector] = weights; }

void multiplyValues() {}

vec4 weightedAt(int line, int chunk) {
  vec4 sum = vec4(0.0);
  for (int vector = 0; vector < TILE_KEYS / 4; ++vector) {
    vec4 weights = weightTile[line * TILE_KEYS / 4 + vector];
    [[unroll]] for (int key = 0; key < 4; ++key)
      sum += weights[key] * values[(vector * 4 + key) * FEATURE_PITCH + chunk];
  }
  return sum;
}

void finishBlock() { barrier(); }
