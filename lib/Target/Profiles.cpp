#include "pumice/Target/Profiles.h"

#include "Fields.h"
#include "pumice/Support/EmbeddedFile.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace pumice {

std::span<const EmbeddedFile> targetProfiles();
std::span<const EmbeddedFile> planProfiles();

static std::vector<std::string> stemsOf(std::span<const EmbeddedFile> profiles) {
  std::vector<std::string> names;
  for (const EmbeddedFile &profile : profiles)
    names.emplace_back(std::filesystem::path(profile.name).stem().string());
  return names;
}

std::vector<std::string> builtInTargetNames() { return stemsOf(targetProfiles()); }
std::vector<std::string> planNames() { return stemsOf(planProfiles()); }

Target parseTarget(std::string_view json, std::string_view origin) {
  return parseOver(findTarget("generic"), json, origin);
}

Target targetOfPlan(const Target &target, std::string_view plan) {
  std::span<const EmbeddedFile> profiles = planProfiles();
  const EmbeddedFile &profile =
      *std::ranges::find(profiles, concat(plan, ".json"), &EmbeddedFile::name);
  Target result = parseOver(target, profile.text, profile.name);
  result.name = target.name;
  result.features.insert(target.features.begin(), target.features.end());
  std::map<std::string_view, int64_t> promised;
  forEachLimit(target, [&]<class Field>(std::string_view name, const Field &field, FieldRange) {
    if constexpr (std::same_as<Field, int64_t>)
      promised[name] = field;
  });
  forEachLimit(result, [&]<class Field>(std::string_view name, Field &field, FieldRange) {
    if constexpr (std::same_as<Field, int64_t>)
      field = std::max(field, promised[name]);
  });
  return result;
}

Target findTarget(std::string_view nameOrPath) {
  for (const EmbeddedFile &profile : targetProfiles())
    if (profile.name == concat(nameOrPath, ".json"))
      return parseOver({}, profile.text, profile.name);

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
