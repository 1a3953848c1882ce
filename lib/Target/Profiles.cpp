#include "pumice/Target/Profiles.h"

#include "pumice/Support/EmbeddedFile.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace pumice {

std::span<const EmbeddedFile> targetProfiles();

std::vector<std::string> builtInTargetNames() {
  std::vector<std::string> names;
  for (const EmbeddedFile &profile : targetProfiles())
    names.emplace_back(std::filesystem::path(profile.name).stem().string());
  return names;
}

Target findTarget(std::string_view nameOrPath) {
  for (const EmbeddedFile &profile : targetProfiles())
    if (profile.name == concat(nameOrPath, ".json"))
      return parseTarget(profile.text, profile.name);

  if (std::ifstream file{std::filesystem::path(nameOrPath), std::ios::binary}) {
    std::ostringstream text;
    text << file.rdbuf();
    return parseTarget(text.str(), nameOrPath);
  }
  if (nameOrPath.find_first_of("./\\") != std::string_view::npos)
    fail(ErrorKind::BadInput, "cannot read the target file ", nameOrPath, ": ",
         std::generic_category().message(errno), ".");

  std::vector<std::string> names = builtInTargetNames();
  names.emplace_back("native");
  fail(ErrorKind::Usage, "unknown target '", nameOrPath, "'.", didYouMean(nameOrPath, names),
       " Give one of ", join(names), ", or the path of a target file.");
}

} // namespace pumice
