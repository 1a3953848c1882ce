#include "AdbProgram.h"

#include "Call.h"
#include "engine/Program.h"
#include "pumice/Support/Error.h"

#include <nlohmann/json.hpp>

namespace pumice::cli {
namespace {

/// Each call is a process of its own, so the state passes through a file.
class AdbProgram final : public RemoteProgram {
public:
  AdbProgram(const AdbSession &session, std::string device, std::span<const std::byte> bytes,
             const std::optional<std::string> &entryPoint)
      : session_(session), device_(std::move(device)), file_(bytes),
        entryPoint_(*file_.program().entry_points()->Get(
            entryPoint ? engine::entryPointNamed(file_.program(), *entryPoint) : 0)),
        isNamed_(entryPoint.has_value()), signature_(entryPoint_, engine::baselineOf(entryPoint_)),
        name_(concat("program", ++sentCount)) {
    session.push(bytes, name_);
  }

  std::string deviceName() const override {
    return engine::usesGpu(file_.program()) ? session_.target(device_).name : "";
  }

  std::optional<std::string> run(const std::map<size_t, pumice_value> &inputs) override {
    Arrays arrays;
    for (const auto &[index, value] : inputs)
      if (!signature_.inputs()[index].baked)
        arrays.emplace(concat("arr_", index), arrayOf(value));
    session_.push(arrays, "call");
    std::vector<std::string> line = {"run",
                                     name_,
                                     "call",
                                     "--output=results",
                                     "--poison",
                                     "--device",
                                     device_,
                                     concat("--pipeline-cache=", name_, ".cache"),
                                     concat("--save-state=", name_, ".state"),
                                     hasState_ ? concat("--load-state=", name_, ".state")
                                               : concat("--seed=", kSeed)};
    if (isNamed_)
      line.push_back(concat("--entry-point=", engine::text(entryPoint_.name())));
    AdbSession::Outcome outcome = session_.attempt(line);
    // Only the errors of a call begin with its name.
    if (constexpr std::string_view kPrefix = "call: "; outcome.error.starts_with(kPrefix))
      return outcome.error.substr(kPrefix.size());
    outcome.check();
    hasState_ = true;

    results_ = session_.pull("results/call");
    outputs_.clear();
    for (const pumice_port &port : signature_.outputs()) {
      auto found = results_.find(port.name);
      outputs_.push_back(found == results_.end() ? pumice_value{PUMICE_NONE}
                                                 : valueFor(port, found->second).value());
    }
    return std::nullopt;
  }

  std::span<const pumice_port> inputs() const override { return signature_.inputs(); }
  std::span<const pumice_port> outputs() const override { return signature_.outputs(); }
  pumice_value output(size_t index) const override { return outputs_[index]; }

private:
  static inline int sentCount = 0;
  const AdbSession &session_;
  std::string device_;
  engine::ProgramFile file_;
  const fb::EntryPoint &entryPoint_;
  bool isNamed_;
  engine::Signature signature_;
  std::string name_;
  bool hasState_ = false;
  Arrays results_;
  std::vector<pumice_value> outputs_;
};

} // namespace

std::unique_ptr<RemoteProgram> sendProgram(const AdbSession &session, const std::string &device,
                                           std::span<const std::byte> bytes,
                                           const std::optional<std::string> &entryPoint) {
  return std::make_unique<AdbProgram>(session, device, bytes, entryPoint);
}

KernelSeconds profileOverAdb(const AdbSession &session, const std::string &programPath,
                             const std::optional<std::string> &callPath) {
  std::vector<std::string> line = {"bench", "--profile", "--json", "--iterations=5", "program"};
  session.push(programPath, line.back());
  if (callPath)
    session.push(readArrays(*callPath), line.emplace_back("call"));
  const nlohmann::json result =
      nlohmann::json::parse(session.run(line), nullptr, /*allow_exceptions=*/false);
  if (!result.contains("profile"))
    fail(ErrorKind::BadInput, "the device gave no profile. Build pumice-device from this release.");
  KernelSeconds seconds;
  for (const nlohmann::json &row : result["profile"])
    seconds[row.at("kernel")].push_back(row.at("microseconds").get<double>() * 1e-6);
  return seconds;
}

} // namespace pumice::cli
