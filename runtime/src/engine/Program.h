#pragma once

#include "engine/HostLayout.h"
#include "engine/PlanChoice.h"
#include "engine/Weights.h"
#include "gpu/GpuPlan.h"
#include "program/HostStores.h"
#include "program/NamedTensors.h"
#include "program/Signature.h"

namespace pumice::engine {

struct LoadOptions {
  std::string device;
  std::string pipelineCache;
  pumice_vulkan_context vulkan{};
  std::string plan;
  uint32_t submissionMicroseconds = 0;
};

/// An entry point, with the plan that was chosen for it.
struct EntryPoint {
  EntryPoint(const fb::Program &program, const fb::EntryPoint &tables, const Device *device,
             std::string_view wantedPlan)
      : tables(tables), choice(program, tables, device, wantedPlan), signature(tables, plan()),
        hostLayout(tables, plan()) {}

  const char *name() const { return text(tables.name()); }
  const fb::Plan &plan() const { return choice.plan(); }

  const fb::EntryPoint &tables;
  PlanChoice choice;
  Signature signature;
  HostLayout hostLayout;
  /// There whenever the program has a device.
  std::optional<GpuPlan> gpu;
};

/// A loaded program. Only its replaceable weights change, so its instances share it across threads.
struct Program {
  /// `source` is what a ProgramFile is made from.
  template <class Source>
  Program(const Source &source, const LoadOptions &options) : file(source), hostStores(file) {
    load(options);
  }

  const fb::Program &tables() const { return file.program(); }
  /// By store, those that are loaded.
  std::map<uint32_t, const Buffer *> weightBuffers() const;
  pumice_memory memory() const;

  /// Closed once the program is loaded.
  ProgramFile file;
  HostStores hostStores;
  NamedTensors states{tables().states(), "state",
                      "Its model keeps none, or its format is older than names for state."};
  NamedTensors replaceable{tables().replaceable(), "replaceable weight",
                           "Name some with --replaceable when lowering the model."};
  mutable WeightsLock weightsLock;
  /// The names of the weights that a failure left half set. Guarded by `weightsLock`.
  mutable std::set<std::string> halfSetWeights;
  /// Null for a program that runs wholly on the CPU, unless a device was asked for.
  std::shared_ptr<const Device> device;
  std::deque<EntryPoint> entryPoints;

private:
  void load(const LoadOptions &options);
};

/// The position of an entry point. Refuses an unknown name, listing the known ones.
uint32_t entryPointNamed(const fb::Program &program, std::string_view name);

} // namespace pumice::engine
