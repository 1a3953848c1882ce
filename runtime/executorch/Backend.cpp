// Registers Pumice with ExecuTorch's runtime when this library is loaded.
#include "Errors.h"
#include "Values.h"

#include "pumice/pumice.hpp"

#include <executorch/runtime/backend/interface.h>
#include <string_view>

namespace pumice::delegate {
namespace {

namespace et = executorch::runtime;

pumice_load_options loadOptions(const et::BackendInitContext &context) {
  pumice_load_options options{};
  for (const et::BackendOption &option : context.runtime_specs()) {
    std::string_view key = option.key;
    const char **field = key == "device"           ? &options.device
                         : key == "plan"           ? &options.plan
                         : key == "pipeline_cache" ? &options.pipeline_cache
                                                   : nullptr;
    et::Result<const char *> text = context.get_runtime_spec<const char *>(option.key);
    if (!field || !text.ok())
      throw runtime::Error(PUMICE_ERROR_USAGE, "the option '" + std::string(key) +
                                                   "' is unknown or not text; the backend takes "
                                                   "'device', 'plan' and 'pipeline_cache'");
    *field = *text;
  }
  return options;
}

/// One partition of a method. ExecuTorch keeps its bytes for as long as it lives.
class Delegate {
public:
  Delegate(std::span<const std::byte> bytes, const pumice_load_options &options)
      : program_(bytes, options), instance_(program_), readers_(program_.inputCount()) {}

  /// The arguments are the inputs, then the results.
  void call(et::Span<et::EValue *> arguments) {
    size_t inputs = readers_.size();
    if (arguments.size() != inputs + program_.outputCount())
      throw runtime::Error(PUMICE_ERROR_FILE, "the delegate is called with the wrong number of "
                                              "values; export the model again");
    for (size_t index = 0; index < inputs; ++index)
      instance_.setInput(index, readers_[index].read(*arguments[index], program_.input(index)));
    instance_.run();
    for (size_t index = 0; index < program_.outputCount(); ++index)
      writeResult(instance_.output(index), program_.output(index), *arguments[inputs + index]);
  }

private:
  runtime::Program program_;
  runtime::Instance instance_;
  std::vector<InputReader> readers_;
};

class Backend final : public et::BackendInterface {
public:
  /// Loading says more than `false` could about a missing driver.
  bool is_available() const override { return true; }

  et::Result<et::DelegateHandle *> init(et::BackendInitContext &context, et::FreeableBuffer *bytes,
                                        et::ArrayRef<et::CompileSpec>) const override {
    et::Result<const void *> data = bytes->data_safe();
    if (!data.ok())
      return data.error();
    try {
      return new Delegate({static_cast<const std::byte *>(*data), bytes->size()},
                          loadOptions(context));
    } catch (...) {
      return reportFailure();
    }
  }

  et::Error execute(et::BackendExecutionContext &, et::DelegateHandle *handle,
                    et::Span<et::EValue *> arguments) const override {
    try {
      static_cast<Delegate *>(handle)->call(arguments);
      return et::Error::Ok;
    } catch (...) {
      return reportFailure();
    }
  }

  et::Error set_option(et::BackendOptionContext &, const et::Span<et::BackendOption> &) override {
    ET_LOG(Error, "Pumice: give options when loading, in a LoadBackendOptionsMap");
    return et::Error::NotSupported;
  }

  void destroy(et::DelegateHandle *handle) const override {
    delete static_cast<Delegate *>(handle);
  }
};

// Never destroyed: an application's static module may unload its delegates after this file's
// statics are gone.
[[maybe_unused]] const et::Error kRegistered = et::register_backend({"PumiceBackend", new Backend});

} // namespace
} // namespace pumice::delegate
