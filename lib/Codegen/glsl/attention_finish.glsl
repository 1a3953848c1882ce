// Divides a query's weighted sums by the total of the weights, each of which is relative to `largest`.
void finishSoftmax(int batch, int query, int vector, vec4 sums, float largest, float total) {
  largestScore = largest;
  totalWeight = total;
  bool masked = floatBitsToUint(total) == 0u;
  finish(batch, query, vector, masked ? vec4(ZERO_MASKED_ROWS || KEYS == 0 ? 0.0 : notANumber()) : sums / total);
}
