#include "Json.h"

#include "pumice/Report/Formats.h"
#include "pumice/Support/EmbeddedFile.h"
#include "pumice/Support/Error.h"

#include <algorithm>
#include <map>
#include <spirv-tools/libspirv.hpp>

namespace pumice {

std::span<const EmbeddedFile> explorerFiles();

namespace {

std::string_view explorerFile(std::string_view name) {
  auto found = std::ranges::find(explorerFiles(), name, &EmbeddedFile::name);
  invariant(found != explorerFiles().end(), "the explorer has no file ", name);
  return found->text;
}

/// Kernels with one text share its disassembly, which is most of the page.
ShaderListing listShaders(const DeviceWork &device) {
  ShaderListing listing;
  std::map<std::string_view, size_t> positions;
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_3);
  for (const DeviceKernel &kernel : device.kernels) {
    auto [entry, isNew] = positions.try_emplace(kernel.glsl, listing.shaders.size());
    listing.shaderOfKernel.push_back(entry->second);
    if (!isNew)
      continue;
    std::string &disassembly = listing.shaders.emplace_back(kernel.glsl, "").second;
    invariant(tools.Disassemble(kernel.spirv, &disassembly), "kernel ", kernel.name,
              " is not valid SPIR-V");
  }
  return listing;
}

/// JSON has a `<` only within strings, where the escape means the same and cannot end the script.
std::string safeInScript(std::string_view json) {
  std::string safe;
  for (char character : json) {
    if (character == '<')
      safe += "\\u003c";
    else
      safe += character;
  }
  return safe;
}

} // namespace

std::string toHtml(std::span<const NamedReport> reports) {
  std::vector<ShaderListing> listings;
  for (const NamedReport &named : reports)
    listings.push_back(listShaders(named.report.device));
  std::string page;
  std::string_view rest = explorerFile("explorer.html");
  // Each {{name}} stands for a file. What is put in is never scanned again.
  for (size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
    size_t close = rest.find("}}", open);
    std::string_view name = rest.substr(open + 2, close - open - 2);
    page += rest.substr(0, open);
    if (name == "report")
      page += safeInScript(toJson(reports, listings));
    else
      page += explorerFile(name);
    rest.remove_prefix(close + 2);
  }
  return page += rest;
}

} // namespace pumice
