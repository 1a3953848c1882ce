// How fast a GPU does things, for estimates. Times are in cycles, and amounts are for each cycle of
// one compute unit. The values are in the targets' files, and change speed, never results.
#pragma once

namespace pumice {

/// Of the tiles of a product.
struct ProductRates {
  /// Bytes from the caches, from memory when all units want them, and through shared memory.
  double fetch, deviceFetch, shared;
  /// Multiplications, operands' addresses in a matrix and in a window, and finished results.
  double products, addresses, windowAddresses, results;
  /// What a workgroup waits for each slab of terms, barrier and vector of results, and to start.
  double slabLatency, barrier, resultLatency, start;
  /// How much longer a slab takes in a workgroup that has the unit to itself.
  double lone;
};

/// Of subgroups that load their own fragments.
struct FragmentRates {
  /// Bytes from the unit's cache, from the device's, from memory, and through shared memory.
  double fetch, deviceFetch, memory, shared;
  double products;
  /// Operations to find a chunk in a window, and to make one from anything but halves.
  double windowCode, conversionCode;
  /// What a subgroup waits for loads, for a load that it hands on, for an exchange of sums, for the
  /// loads of an epilogue, to start, and for each operation that is run for the first time.
  double latency, stagingLatency, exchange, resultLatency, start, coldCode;
  /// How much longer a subgroup's work takes than its share of a busy unit.
  double lone;
  /// How much longer a loop takes where all the subgroups of a unit wait for the same slab.
  double soleStaging;
};

struct Rates {
  double cyclesPerMicrosecond;
  /// From the end of one dispatch to the start of one that waits for it.
  double dispatch;
  /// Operations on floats, and on halves where the target has `shaderFloat16`.
  double lanes, halfLanes;
  /// What a compute unit holds at a time.
  double unitInvocations, unitRegisters, unitSharedBytes, unitCacheBytes;
  double memoryLatency, memoryBytes, cacheBytes;
  /// The bytes that neighbouring invocations must read side by side to use all of a cache line, and
  /// the steps of a loop whose loads a driver keeps in flight.
  double lineBytes, overlappedSteps;
  double barrier, shuffle, workgroupStart;
  /// What a driver adds to the shared memory of each workgroup.
  double reservedSharedBytes;
  /// Shared memory past this is taken from the cache, which delays a dispatch and each slab.
  double smallSharedBytes, largeSharedDelay, largeSharedMisses;
  /// Factors for matrices that span a workgroup.
  double wideWork, wideLatency, wideEpilogue, wideStart;
  /// Factors for attention whose scores pass through shared memory, for the products of attention
  /// in float32 when they are in one kernel, and for a tile of matrices whose weights must be
  /// decoded.
  double tiledAttention, fusedAttention, decodedWeights;
  /// The columns of a matrix-vector product that can each repeat a norm in the time of a dispatch:
  /// while they wait for weights, and with no time to spare.
  double hiddenNormColumns, busyNormColumns;
  ProductRates matrixProducts, floatProducts;
  FragmentRates fragments;
};

} // namespace pumice
