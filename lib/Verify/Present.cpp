// A verification as text and as JSON.
#include "pumice/Report/TextWriter.h"
#include "pumice/Verify/Verify.h"

#include <cstdio>
#include <nlohmann/json.hpp>

namespace pumice {
namespace {

using Style = TextWriter::Style;
using Json = nlohmann::ordered_json;

std::string deviationText(const Deviation &deviation) {
  if (!deviation.mismatch.empty() && deviation.largestError == 0)
    return deviation.mismatch;
  std::array<char, 16> cosine{};
  std::snprintf(cosine.data(), cosine.size(), "%.6f", deviation.cosine);
  return concat("error ", roughly(deviation.largestError), " in ",
                roughly(deviation.largestMagnitude), ", cosine ", cosine.data(),
                deviation.mismatch.empty() ? "" : "; ", deviation.mismatch);
}

void writeCall(TextWriter &out, const CallOutcome &call) {
  out.heading(call.name);
  if (!call.skipped.empty())
    out.styled(Style::Dim, "  skipped  ").line("the model refuses it: ", call.skipped);
  if (!call.failure.empty())
    out.styled(Style::Red, "  FAILS    ").line(call.failure);
  auto write = [&](std::span<const Deviation> deviations, const char *reference) {
    for (const Deviation &deviation : deviations)
      out.styled(deviation.agrees ? Style::Green : Style::Red,
                 deviation.agrees ? "  ok       " : "  DIFFERS  ")
          .line(deviation.name, " against ", reference, ": ", deviationText(deviation));
  };
  write(call.fromCpu, "the CPU");
  write(call.fromExpected, "expected");
  for (const Deviation &deviation : call.fromUnquantized)
    out.styled(Style::Dim, "  cost     ")
        .line(deviation.name, " against unquantized weights: ", deviationText(deviation));
}

void writeCulprit(TextWriter &out, const Culprit &culprit) {
  const SourceNode &node = culprit.node;
  out.line("  kernel ", culprit.kernel, " (", culprit.kernelName, ") computes ",
           join(culprit.kernelNodes));
  out.line("  node ", node.name, " (", node.op, ")",
           node.module.empty() ? "" : concat(" in module ", node.module));
  if (!node.location.empty())
    out.line("  at ", node.location, ": ", node.code);
}

void writeOverflow(TextWriter &out, const Overflow &overflow) {
  out.heading("The first fp16 overflow");
  writeCulprit(out, overflow.culprit);
  out.line("  Its result reaches ", roughly(overflow.magnitude), ", and a half holds 65504.");
  if (std::ranges::count(overflow.modules, "") > 0)
    out.line("  Use --precision fp32, or move that line into a module and name it with "
             "--fp32-module.");
  else
    out.line("  Add --fp32-module ", join(overflow.modules, " --fp32-module "));
}

std::string conclusionOf(const Verification &verification) {
  if (verification.passed())
    return "Every output agrees.";
  if (std::ranges::all_of(verification.calls, &CallOutcome::matchesCpu))
    return "The program agrees with the CPU executor, but not with the expected results. Check "
           "that "
           "they come from this model, in eval mode, on these inputs. If they do, please report "
           "it.";
  if (verification.divergence || verification.overflow)
    return "The program differs from the CPU executor.";
  return "The program differs from the CPU executor, but no one kernel does when its result is "
         "read "
         "back. The cause is rounding that adds up, or a bug in Pumice.";
}

Json jsonOf(const Deviation &deviation) {
  return {{"name", deviation.name},
          {"agrees", deviation.agrees},
          {"max_error", deviation.largestError},
          {"max_magnitude", deviation.largestMagnitude},
          {"cosine", deviation.cosine},
          {"mismatch", deviation.mismatch}};
}

Json jsonOf(const Culprit &culprit) {
  return {{"kernel", culprit.kernel},      {"nodes", culprit.kernelNodes},
          {"node", culprit.node.name},     {"op", culprit.node.op},
          {"module", culprit.node.module}, {"location", culprit.node.location}};
}

Json jsonOf(const CallOutcome &call) {
  Json json = {{"name", call.name},         {"skipped", call.skipped},
               {"failure", call.failure},   {"outputs", Json::array()},
               {"expected", Json::array()}, {"quantization", Json::array()}};
  for (const Deviation &deviation : call.fromCpu)
    json["outputs"].push_back(jsonOf(deviation));
  for (const Deviation &deviation : call.fromExpected)
    json["expected"].push_back(jsonOf(deviation));
  for (const Deviation &deviation : call.fromUnquantized)
    json["quantization"].push_back(jsonOf(deviation));
  return json;
}

} // namespace

std::string toText(const Verification &verification, bool colour) {
  TextWriter out(colour);
  if (verification.device.empty())
    out.line("No node runs on the GPU, so only --expected can show a difference.");
  else
    out.line("On ", verification.device, ".");
  out.line("An output may be off by ", roughly(verification.tolerance),
           " of its largest magnitude.");
  for (const CallOutcome &call : verification.calls)
    writeCall(out, call);
  if (verification.divergence) {
    out.heading("The first kernel that diverges");
    writeCulprit(out, verification.divergence->culprit);
    out.line("  ", deviationText(verification.divergence->deviation));
  }
  if (verification.overflow)
    writeOverflow(out, *verification.overflow);
  out.line();
  out.styled(verification.passed() ? Style::Green : Style::Red, conclusionOf(verification)).line();
  return out.take();
}

std::string toJson(const Verification &verification) {
  Json json = {{"passed", verification.passed()},
               {"device", verification.device},
               {"tolerance", verification.tolerance},
               {"calls", Json::array()},
               {"divergence", nullptr},
               {"overflow", nullptr}};
  for (const CallOutcome &call : verification.calls)
    json["calls"].push_back(jsonOf(call));
  if (verification.divergence) {
    json["divergence"] = jsonOf(verification.divergence->culprit);
    json["divergence"]["deviation"] = jsonOf(verification.divergence->deviation);
  }
  if (verification.overflow) {
    json["overflow"] = jsonOf(verification.overflow->culprit);
    json["overflow"]["magnitude"] = verification.overflow->magnitude;
    json["overflow"]["fp32_modules"] = verification.overflow->modules;
  }
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace pumice
