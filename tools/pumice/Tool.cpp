#include "Command.h"

#include "pumice/Support/Error.h"
#include "pumice/pumice.hpp"

#include <cstdio>

namespace pumice::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kExitUnsupported = 3;

int report(const char *message, int status) {
  std::fprintf(stderr, "pumice: error: %s\n", message);
  return status;
}

int reportBug(const char *message) {
  std::fprintf(stderr, "pumice: internal error: %s\nThis is a bug in Pumice. Please report it.\n",
               message);
  return kExitFailure;
}

} // namespace

int runTool(const CommandInfo &tool, int argc, char **argv) {
  try {
    std::unique_ptr<Command> command = parseCommandLine(tool, argc, argv);
    int status = command ? command->run() : 0;
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return report("cannot write to standard output", kExitFailure);
    return status;
  } catch (const Error &error) {
    switch (error.kind()) {
    case ErrorKind::BadInput:
      return report(error.what(), kExitFailure);
    case ErrorKind::Usage:
      return report(error.what(), kExitUsage);
    case ErrorKind::Unsupported:
      return report(error.what(), kExitUnsupported);
    case ErrorKind::Internal:
      break;
    }
    return reportBug(error.what());
  } catch (const runtime::Error &error) {
    if (error.status() == PUMICE_ERROR_INTERNAL)
      return reportBug(error.what());
    return report(error.what(), error.status() == PUMICE_ERROR_USAGE ? kExitUsage : kExitFailure);
  } catch (const std::bad_alloc &) {
    return report("out of memory", kExitFailure);
  } catch (const std::exception &error) {
    return reportBug(error.what());
  }
}

} // namespace pumice::cli
