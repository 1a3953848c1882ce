#include "Outline.h"

#include "ProgramJson.h"
#include "pumice/Report/Wording.h"
#include "pumice/Support/Error.h"
#include "pumice/pumice.hpp"

#include <llvm/Support/MemoryBuffer.h>

namespace pumice::cli {
namespace {

using Document = nlohmann::ordered_json;

constexpr size_t kLongestValueShown = 200;

std::string shown(const Document &value) {
  return value.is_string() ? value.get<std::string>()
                           : value.dump(-1, ' ', false, Document::error_handler_t::replace);
}

std::string sizeShown(const Document &bytes) {
  if (bytes.is_null())
    return "sized at each call";
  return concat(bytesText(bytes.get<uint64_t>()), " (", shown(bytes), ")");
}

class Outliner {
public:
  Outline ofProgram(const Document &program) && {
    outline_.isProgram = true;
    outline_.namesCpuNodes = program.at("format_version") > 1;
    for (const char *field : {"format_version", "compiler_version", "target", "options"})
      add("program", field, shown(program.at(field)));
    add("program", "size", sizeShown(program.at("program_bytes")));
    add("program", "checksum", shown(program.at("checksum")));
    for (const auto &[key, value] : program.at("metadata").items())
      addMetadata(key, shown(value));
    addPorts("state", program.at("state"));
    addPorts("replaceable weight", program.at("replaceable"));
    for (const Document &entryPoint : program.at("entry_points")) {
      enter(shown(entryPoint.at("name")));
      addSignature(entryPoint);
      for (const Document &node : entryPoint.at("cpu_nodes")) {
        add("node", shown(node.at("name")), "cpu", shown(node.at("reason")));
        addCpuNode(node);
      }
      for (const Document &plan : entryPoint.at("plans"))
        addPlan(plan);
      outline_.cpuKernels += entryPoint.at("plans").back().at("cpu_kernels").get<size_t>();
    }
    return std::move(outline_);
  }

  Outline ofReport(const Document &report) && {
    for (const char *field : {"target", "precision"})
      add("program", field, shown(report.at(field)));
    add("program", "size",
        report.at("program_bytes").is_null() ? "none" : sizeShown(report.at("program_bytes")));
    if (!report.contains("entry_points")) {
      addReport(report);
      return std::move(outline_);
    }
    for (const auto &[name, part] : report.at("entry_points").items()) {
      enter(name);
      addReport(part);
    }
    return std::move(outline_);
  }

private:
  void enter(const std::string &entryPoint) {
    scope_ = entryPoint == format::kSoleEntryPoint ? "" : concat(" of ", entryPoint);
  }

  void addReport(const Document &report) {
    add("program", "dispatches", shown(report.at("dispatches")));
    add("program", "partitions", toString(report.at("partitions").size()));
    add("program", "activations", sizeShown(report.at("activation_bytes")));
    addSignature(report);
    for (const Document &size : report.at("sizes"))
      add("size", shown(size.at("name")),
          concat("from ", shown(size.at("min")),
                 size.at("max").is_null() ? "" : concat(" to ", shown(size.at("max")))));
    for (const Document &guard : report.value("guards", Document::array()))
      add("guard", shown(guard.at("condition")), "present");
    for (const Document &node : report.at("nodes")) {
      std::string placement = shown(node.at("placement"));
      add("node", shown(node.at("name")), placement, shown(node.at("reason")));
      if (placement == "cpu" || placement == "unsupported")
        addCpuNode(node);
    }
    for (const Document &tensor : report.at("tensors"))
      add("tensor", concat(shown(tensor.at("name")), " (", shown(tensor.at("role")), ")"),
          concat(shown(tensor.at("dtype")), " ", shown(tensor.at("storage"))),
          shown(tensor.at("reason")));
  }

  void add(const char *kind, const std::string &name, std::string choice, std::string reason = {}) {
    outline_.decisions.push_back({kind, name + scope_, std::move(choice), std::move(reason)});
  }

  void addMetadata(const std::string &key, const std::string &value) {
    uint64_t hash = engine::checksum({std::as_bytes(std::span(value))});
    add("metadata", key,
        value.size() <= kLongestValueShown
            ? value
            : concat(counted(value.size(), "byte"), " of text, with the hash ", hash));
  }

  void addPorts(const char *kind, const Document &ports) {
    for (size_t position = 0; position < ports.size(); ++position) {
      const Document &port = ports[position];
      Document key = port.value("key", Document());
      add(kind, shown(port.at("name")),
          concat(shown(port.at("type")), key.is_null() ? "" : concat(", as '", shown(key), "'"),
                 std::string_view(kind) == "input" ? concat(", at position ", position) : ""));
    }
  }

  void addSignature(const Document &entryPoint) {
    addPorts("input", entryPoint.at("inputs"));
    addPorts("output", entryPoint.at("outputs"));
  }

  void addCpuNode(const Document &node) {
    std::string op = shown(node.at("op")), module = shown(node.at("module"));
    outline_.cpuNodes.push_back(
        {concat(scope_, " ", module, " ", op),
         concat(shown(node.at("name")), scope_, " (", op, module.empty() ? "" : " in ", module,
                "): ", shown(node.at("reason")))});
  }

  void addPlan(const Document &plan) {
    std::string name = shown(plan.at("name"));
    for (const char *field : {"dispatches", "cpu_kernels", "features", "limits"})
      add("plan", concat(name, ", ", field), shown(plan.at(field)));
    for (const Document &guard : plan.at("guards"))
      add("guard", concat(shown(guard), " in the plan ", name), "present");
    for (const auto &[kind, total] : plan.at("memory").items())
      add("plan", concat(name, ", ", kind),
          concat(shown(total.at("count")), ", of ", sizeShown(total.at("bytes")),
                 total.at("sized_at_call") > 0 ? " and more at the call" : ""));
  }

  Outline outline_;
  std::string scope_;
};

} // namespace

Outline readOutline(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    fail(ErrorKind::BadInput, "cannot read '", path, "': ", file.getError().message());
  std::string_view bytes = (*file)->getBuffer();
  try {
    if (bytes.starts_with(std::string_view(format::kMagic.data(), format::kMagic.size())))
      return Outliner().ofProgram(
          describeProgram(engine::ProgramFile(std::as_bytes(std::span(bytes)))));
    Document document = Document::parse(bytes);
    return document.contains("format_version") ? Outliner().ofProgram(document)
                                               : Outliner().ofReport(document);
  } catch (const runtime::Error &error) {
    fail(ErrorKind::BadInput, path, ": ", error.what());
  } catch (const Document::exception &) {
    fail(ErrorKind::BadInput, "'", path, "' is neither a program nor a report. `pumice lower ",
         "--report FILE.json` writes both.");
  }
}

} // namespace pumice::cli
