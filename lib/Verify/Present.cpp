// A verification as text and as JSON.
#include "pumice/Report/TextWriter.h"
#include "pumice/Verify/Verify.h"

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace pumice {
namespace {

using Style = TextWriter::Style;
using Json = nlohmann::ordered_json;

std::string deviationText(const Deviation &deviation) {
  if (!deviation.mismatch.empty() && deviation.largestError == 0)
    return deviation.mismatch;
  if (!deviation.excuse.empty() && deviation.largestError == 0)
    return deviation.excuse;
  std::string remark = deviation.mismatch + deviation.excuse;
  std::array<char, 16> cosine{};
  std::snprintf(cosine.data(), cosine.size(), "%.6f", deviation.cosine);
  return concat("error ", roughly(deviation.largestError), " in ",
                roughly(deviation.largestMagnitude), ", cosine ", cosine.data(),
                remark.empty() ? "" : "; ", remark);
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
    out.styled(deviation.agrees ? Style::Dim : Style::Red,
               deviation.agrees ? "  cost     " : "  COSTLY   ")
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

void writeDiagnosis(TextWriter &out, const Verification &verification) {
  if (verification.divergence) {
    out.heading("The first kernel that diverges");
    writeCulprit(out, verification.divergence->culprit);
    out.line("  ", deviationText(verification.divergence->deviation));
  }
  if (verification.overflow)
    writeOverflow(out, *verification.overflow);
}

std::string costText(const Verification &verification, double cost) {
  auto percent = [](double share) { return concat(roughly(share * 100), "%"); };
  std::string text =
      concat("The program computes rightly with its quantized weights. Quantizing ",
             std::isinf(cost) ? "changes a shape, or which elements are finite"
                              : concat("changes an output by up to ", percent(cost)));
  if (!verification.quantizationLimit)
    return text + "; --max-quantization-error would limit that.";
  if (verification.passed())
    return concat(text, ", within the limit of ", percent(*verification.quantizationLimit), ".");
  return concat(text, ", past the limit of ", percent(*verification.quantizationLimit),
                ". Try a smaller --group-size, --int8-module or --no-quantize-module.");
}

std::string differenceText(const Verification &verification) {
  if (verification.divergence || verification.overflow)
    return "The program differs from the CPU executor.";
  if (std::ranges::any_of(verification.calls,
                          [](const auto &call) { return !call.failure.empty(); }))
    return "The program fails on a call that the CPU executor answers.";
  if (!verification.programPath.empty())
    return "The program differs from the CPU executor, but no kernel of a fresh lowering does. "
           "Check that the file was lowered from these very weights.";
  return "The program differs from the CPU executor, but no one kernel does when its result is "
         "read back. The cause is rounding that adds up, or a bug in Pumice.";
}

std::string conclusionOf(const Verification &verification) {
  if (!std::ranges::all_of(verification.calls, &CallOutcome::matchesCpu))
    return differenceText(verification);
  if (!std::ranges::all_of(verification.calls, &CallOutcome::matchesExpected))
    return "The program agrees with the CPU executor, but not with the expected results. Check "
           "that they come from this model, in eval mode, on these inputs. A Python branch on a "
           "size of 1 is lost in an export. If neither is the cause, please report it.";
  std::optional<double> cost;
  for (const CallOutcome &call : verification.calls)
    for (const Deviation &deviation : call.fromUnquantized)
      cost = std::max(cost.value_or(0), deviation.share);
  return cost ? costText(verification, *cost) : "Every output agrees.";
}

Json jsonOf(const Deviation &deviation) {
  return {{"name", deviation.name},
          {"agrees", deviation.agrees},
          {"max_error", deviation.largestError},
          {"max_magnitude", deviation.largestMagnitude},
          {"cosine", deviation.cosine},
          {"share", deviation.share},
          {"mismatch", deviation.mismatch},
          {"excuse", deviation.excuse}};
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
  if (verification.device.empty() && verification.programPath.empty())
    out.line("No node runs on the GPU, so only --expected can show a difference.");
  else
    out.line(verification.programPath.empty() ? "On " : concat(verification.programPath, " on "),
             verification.device.empty() ? "the CPU" : verification.device, ".");
  out.line("An output may be off by ", roughly(verification.tolerance),
           " of its largest magnitude.");
  writeNarrowing(out, verification.narrowing);
  for (const CallOutcome &call : verification.calls)
    writeCall(out, call);
  writeDiagnosis(out, verification);
  out.line();
  out.styled(verification.passed() ? Style::Green : Style::Red, conclusionOf(verification)).line();
  return out.take();
}

std::string toJson(const Verification &verification) {
  TextWriter diagnosis(false);
  writeDiagnosis(diagnosis, verification);
  TextWriter guards(false);
  writeNarrowing(guards, verification.narrowing);
  Json json = {{"passed", verification.passed()},
               {"conclusion", conclusionOf(verification)},
               {"diagnosis", diagnosis.take()},
               {"guards", guards.take()},
               {"refused_share", verification.narrowing.refusedShare},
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
