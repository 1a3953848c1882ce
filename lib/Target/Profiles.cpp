#include "pumice/Target/Profiles.h"

#include "pumice/Support/EmbeddedFile.h"
#include "pumice/Support/Error.h"
#include "pumice/Support/Suggest.h"

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>

namespace pumice {

std::span<const EmbeddedFile> targetProfiles();

std::vector<std::string> builtInTargetNames() {
  std::vector<std::string> names;
  for (const EmbeddedFile &profile : targetProfiles())
    names.emplace_back(llvm::sys::path::stem(profile.name));
  return names;
}

Target findTarget(std::string_view nameOrPath) {
  if (nameOrPath == "native")
    return nativeTarget();
  for (const EmbeddedFile &profile : targetProfiles())
    if (profile.name == concat(nameOrPath, ".json"))
      return parseTarget(profile.text, profile.name);

  auto file = llvm::MemoryBuffer::getFile(nameOrPath);
  if (file)
    return parseTarget((*file)->getBuffer(), nameOrPath);
  if (nameOrPath.find_first_of("./\\") != std::string_view::npos)
    fail(ErrorKind::BadInput, "cannot read the target file ", nameOrPath, ": ",
         file.getError().message(), ".");

  std::vector<std::string> names = builtInTargetNames();
  names.emplace_back("native");
  fail(ErrorKind::Usage, "unknown target '", nameOrPath, "'.", didYouMean(nameOrPath, names),
       " Give one of ", join(names), ", or the path of a target file.");
}

} // namespace pumice
